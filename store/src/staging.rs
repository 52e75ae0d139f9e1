//! Holds commits back, so that several statements land as one commit or not at all.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Change, Snapshot};

pub(crate) struct Staging {
    base: Arc<Snapshot>,
    /// The base with the changes applied, and the changes.
    staged: Mutex<(Arc<Snapshot>, Vec<Change>)>,
}

impl Staging {
    pub fn new(base: Arc<Snapshot>) -> Self {
        Self {
            staged: Mutex::new((Arc::clone(&base), Vec::new())),
            base,
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.staged.lock().0)
    }

    pub fn commit<E>(
        &self,
        decide: impl FnOnce(&Snapshot) -> Result<Vec<Change>, E>,
    ) -> Result<(), E> {
        let (snapshot, held) = &mut *self.staged.lock();
        let changes = decide(snapshot)?;
        held.extend(changes.iter().cloned());
        Arc::make_mut(snapshot).apply(changes);
        Ok(())
    }

    /// Rows can be added to a table that others have added to. Any other change needs its object
    /// to be as it was.
    pub fn changes_for(&self, latest: &Snapshot) -> Result<Vec<Change>, String> {
        let (base, changes) = (&*self.base, self.staged.lock().1.clone());
        let identity = |snapshot: &Snapshot, name| snapshot.tables.get(name).map(|table| table.id);
        let is_changed = |feed: &str| base.feeds.get(feed) != latest.feeds.get(feed);
        let relation = |name| {
            (base.views.get(name) != latest.views.get(name)
                || base.tables.get(name) != latest.tables.get(name))
            .then_some(name)
        };
        let function =
            |name| (base.functions.get(name) != latest.functions.get(name)).then_some(name);
        let schedule =
            |name| (base.schedules.get(name) != latest.schedules.get(name)).then_some(name);
        let disputed = changes.iter().find_map(|change| match change {
            Change::PutFeed(entry) => is_changed(&entry.name).then_some(&entry.name),
            Change::DropFeed(name) => is_changed(name).then_some(name),
            Change::PutView(view) => relation(&view.name),
            Change::PutTable(table) => relation(&table.name),
            Change::DropView(name) | Change::DropTable(name) => relation(name),
            Change::AddRows { table, .. } => {
                (identity(base, table) != identity(latest, table)).then_some(table)
            }
            Change::PutFunction(entry) => function(&entry.name),
            Change::DropFunction(name) => function(name),
            Change::PutSchedule(entry) => schedule(&entry.name),
            Change::DropSchedule(name) => schedule(name),
            Change::RaiseHorizon(_) => None,
        });
        disputed.cloned().map_or(Ok(changes), Err)
    }
}
