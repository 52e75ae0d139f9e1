//! One seed's run: processes that write, read and free, through faults, kills and power cuts.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, select};
use parking_lot::Mutex;
use tine_store::backend::{Folder, LogShape};
use tine_store::{Error, Grace, Result, Store};

use crate::bucket::{FaultyBucket, Objects};
use crate::disk::{FaultyDisk, Platter, SyncOf};
use crate::live::Sender;
use crate::model::{Contents, Model, Write};
use crate::runtime::block_on;
use crate::world::{Event, MILLISECOND, Process, World};
use crate::writes;

/// Small, so that a short run crosses many checkpoints and folders.
const SHAPE: LogShape = LogShape {
    commits_per_checkpoint: 2,
    commits_per_folder: 5,
};

const POWER_CUTS: usize = 3;

#[derive(Clone, Copy)]
enum Role {
    Writer,
    LiveWriter,
    Reader,
    Compactor,
}

enum Medium {
    Disk(Arc<Mutex<Platter>>, Option<SyncOf>),
    Bucket(Objects),
}

pub struct Run {
    pub world: Arc<World>,
    pub model: Mutex<Model>,
    medium: Medium,
    grace: Grace,
}

/// Panics if a promise is broken. Returns how often each thing happened.
pub fn simulate(seed: u64, ignored: Option<SyncOf>) -> BTreeMap<Event, u64> {
    let world = World::new(seed);
    let period = || Duration::from_millis([0, 30, 300][world.below(3) as usize]);
    let run = Run {
        grace: Grace {
            readers: period(),
            writers: period() * 3,
        },
        medium: match ignored.is_none() && world.one_in(3) {
            true => Medium::Bucket(Objects::default()),
            false => Medium::Disk(Arc::new(Mutex::new(Platter::new())), ignored),
        },
        model: Mutex::default(),
        world: Arc::clone(&world),
    };
    run.until_power_cut(writes::set_up(&run.calm_store()));
    // Long runs reach merges and trimming; short ones try more beginnings.
    let longest = if seed.is_multiple_of(8) { 1500 } else { 400 };
    for _ in 0..POWER_CUTS {
        use Role::*;
        let roles = [
            Writer, Writer, LiveWriter, LiveWriter, Reader, Compactor, Compactor,
        ];
        run.until_power_cut(async {
            let processes = join_all(roles.map(|role| run.keep_alive(role)));
            select(processes, pin!(world.sleep_up_to(longest))).await;
        });
    }
    run.until_power_cut(run.free_everything());
    world.events()
}

impl Run {
    fn until_power_cut(&self, work: impl Future<Output = ()>) {
        block_on(&self.world, work);
        self.world.note(Event::PowerCut);
        if let Medium::Disk(platter, _) = &self.medium {
            platter.lock().cut_power(&self.world);
        }
        block_on(&self.world, self.audit());
    }

    fn store(&self, process: &Process) -> Store {
        let process = process.clone();
        match &self.medium {
            Medium::Bucket(objects) => {
                let objects = Arc::clone(objects);
                Store::on_backend(FaultyBucket { process, objects }, SHAPE)
            }
            Medium::Disk(platter, ignored) => {
                let disk = FaultyDisk {
                    process,
                    platter: Arc::clone(platter),
                    ignored: *ignored,
                };
                Store::on_backend(Folder::new(disk, "/data/store".into()), SHAPE)
            }
        }
    }

    fn calm_store(&self) -> Store {
        self.store(&Process::new(&self.world, true, 0))
    }

    /// Opens the store afresh, and looks at all of it while everyone else stands still.
    async fn audit(&self) {
        let (store, promises) = (self.calm_store(), self.model.lock().promises());
        let audit = async {
            let snapshot = store.snapshot().await.unwrap();
            let contents = Contents::read(&store, &snapshot).await.unwrap();
            self.model.lock().audit(&promises, &snapshot, contents);
        };
        tokio::task::coop::unconstrained(audit).await;
        self.world.note(Event::Audited);
    }

    /// Runs a process, and another each time that one is killed.
    async fn keep_alive(&self, role: Role) {
        let mut sender = Sender::default();
        loop {
            // Only the readers' grace depends on clocks, so a seed without it has wrong ones.
            let skew = if self.grace.readers.is_zero() { 400 } else { 0 };
            let lag = (self.world.below(2 * skew + 1) - skew) * MILLISECOND;
            let process = Process::new(&self.world, false, lag);
            let store = Arc::new(self.store(&process));
            let life = async {
                let mut writer = None;
                loop {
                    let went_well = match role {
                        Role::Writer => self.write(&store).await.is_ok(),
                        Role::LiveWriter => sender.send(self, &store, &mut writer).await,
                        Role::Reader => self.read(&store).await.is_ok(),
                        Role::Compactor => self.compact(&store).await.is_ok(),
                    };
                    if !went_well {
                        self.audit().await;
                    }
                    self.world.sleep_up_to(20).await;
                }
            };
            select(pin!(life), pin!(self.world.sleep_up_to(1500))).await;
            process.kill();
            self.world.note(Event::Killed);
            self.audit().await;
        }
    }

    /// Until the result is dropped, readers' grace counts from now at the latest.
    pub fn begin(&self, write: Write) -> UnderWay<'_> {
        let mut model = self.model.lock();
        let number = model.writes.len();
        model.writes.push(write);
        model.under_way.insert(number, self.world.now());
        UnderWay { run: self, number }
    }

    async fn write(&self, store: &Store) -> Result<()> {
        let name = || format!("feed {}", self.world.below(3));
        let write = match self.world.below(10) {
            0..3 => Write::Ingest(name()),
            3 => Write::Drop(name()),
            4 => Write::Rename(name(), name()),
            5..7 => Write::Insert,
            7..9 => Write::Run,
            _ => Write::Merge,
        };
        let under_way = self.begin(write.clone());
        let outcome = writes::perform(store, under_way.number, write).await;
        let mut model = self.model.lock();
        let (event, list) = match &outcome {
            Ok(true) => (Some(Event::Acknowledged), Some(&mut model.acknowledged)),
            Ok(false) => (None, Some(&mut model.refused)),
            Err(Error::Abandoned { .. }) => (Some(Event::Abandoned), Some(&mut model.refused)),
            Err(Error::Overtaken { .. }) => (Some(Event::Overtaken), None),
            Err(error @ Error::Damaged { .. }) => panic!("{error}"),
            Err(_) => (None, None),
        };
        list.map(|list| list.insert(under_way.number));
        event.inspect(|&event| self.world.note(event));
        outcome.map(drop)
    }

    /// A query: it takes a snapshot, and reads it later.
    async fn read(&self, store: &Store) -> Result<()> {
        let (promises, since) = {
            let model = self.model.lock();
            let earliest = model.under_way.values().copied().min();
            (model.promises(), earliest.unwrap_or(self.world.now()))
        };
        let snapshot = store
            .snapshot()
            .await
            .inspect_err(|it| assert!(!it.is_damage(), "{it}"))?;
        self.world.sleep_up_to(100).await;
        match Contents::read(store, &snapshot).await {
            Ok(contents) => self.model.lock().audit(&promises, &snapshot, contents),
            Err(Error::Missing { .. })
                if self.world.now() - since >= self.grace.readers.as_nanos() as i64 => {}
            Err(error) if error.is_damage() => panic!("a query lost its snapshot: {error}"),
            Err(error) => return Err(error),
        }
        if store.snapshot().await?.version > snapshot.version {
            self.world.note(Event::ReadOldSnapshot);
        }
        Ok(())
    }

    async fn compact(&self, store: &Store) -> Result<()> {
        self.world.sleep_up_to(100).await;
        match self.world.below(6) {
            0 => {
                let checked = store.check(&[], |_, _| ()).await?;
                assert!(checked.damage.is_empty(), "{:?}", checked.damage);
            }
            1 | 2 => store.tidy_after(self.grace.readers).await?,
            _ => {
                let freed = store.free(self.grace).await?;
                (0..freed.freed.files).for_each(|_| self.world.note(Event::Freed));
                (0..freed.commits_trimmed).for_each(|_| self.world.note(Event::Trimmed));
            }
        }
        Ok(())
    }

    /// Whatever the faults left can be freed, and what remains is sound.
    async fn free_everything(&self) {
        let store = self.store(&Process::new(&self.world, true, -10_000 * MILLISECOND));
        let freed = store.free(self.grace).await.unwrap();
        assert_eq!(
            (freed.kept_for_readers.files, freed.kept_for_writers.files),
            (0, 0)
        );
        assert_eq!(store.free(self.grace).await.unwrap().freed.files, 0);
        let checked = store.check(&[], |_, _| ()).await.unwrap();
        assert!(checked.damage.is_empty(), "{:?}", checked.damage);
    }
}

pub struct UnderWay<'a> {
    run: &'a Run,
    pub number: usize,
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.run.model.lock().under_way.remove(&self.number);
    }
}
