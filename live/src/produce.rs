//! The life of a feed that has one source: claimed, written, and closed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tine_ingest::Options;

use crate::close::Ending;
use crate::source::Place;
use crate::{Closed, Error, Line, Origin, Result, Writer};

/// How often a wait looks whether it is to stop.
pub(crate) const POLL: Duration = Duration::from_millis(20);

/// Asks a source to end as soon as it has given what it has.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn ask(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_asked(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Says whether all of the time has passed with no stop.
    pub(crate) fn sleep(&self, time: Duration) -> bool {
        let started = Instant::now();
        while let Some(left) = time.checked_sub(started.elapsed())
            && !self.is_asked()
        {
            std::thread::sleep(left.min(POLL));
        }
        !self.is_asked()
    }
}

/// A source that fails still leaves a feed of what it gave, if it gave anything.
pub struct Produced<T, E = Error> {
    pub feed: Option<Closed>,
    pub outcome: Result<T, E>,
}

pub(crate) struct Session {
    pub line: Line,
    pub claim: u64,
    /// Where the feed's last follower had got to.
    pub place: Option<Place>,
    pub ending: Ending,
}

/// `work` runs on a thread of its own. If a commit fails, `stop` is asked, and the feed stays live.
pub(crate) async fn run<T: Send + 'static, E: Send + 'static>(
    mut writer: Writer,
    stop: &Stop,
    work: impl FnOnce(&mut Session) -> Result<T, E> + Send + 'static,
) -> Result<Produced<T, E>> {
    let place = writer.take_claim().await?;
    let claim = writer.claim;
    let (line, task) = Line::to(writer, false);
    let mut session = Session {
        line: line.clone(),
        claim,
        place,
        ending: Ending::default(),
    };
    let mut working = tokio::task::spawn_blocking(move || (work(&mut session), session.ending));
    let (outcome, ending) = loop {
        tokio::select! {
            worked = &mut working => break worked?,
            () = tokio::time::sleep(5 * POLL) => line.check().unwrap_or_else(|_| stop.ask()),
        }
    };
    line.flush().await?;
    drop(line);
    let mut writer = task.await?;
    let feed = match writer.drop_if_empty(outcome.is_err()).await? || ending.is_unopened {
        true => None,
        false => Some(writer.close_with(ending).await?),
    };
    Ok(Produced { feed, outcome })
}

/// Makes a feed of what `work` sends from a thread of its own, and closes it afterwards.
pub async fn produce<T: Send + 'static, E: Send + 'static>(
    writer: Writer,
    stop: &Stop,
    work: impl FnOnce(&Options, tine_ingest::live::OnUpdate) -> Result<T, E> + Send + 'static,
) -> Result<Produced<T, E>> {
    let options = writer.options.clone();
    let send = |session: &Session| session.line.sender(Origin::Follower(session.claim, None));
    run(writer, stop, move |session| work(&options, send(session))).await
}

/// Plays a trace at `speed` times its own pace.
pub async fn replay(
    writer: Writer,
    source: tine_ingest::Source,
    speed: f64,
    stop: &Stop,
) -> Result<Produced<()>> {
    let (options, own_stop) = (writer.options.clone(), stop.clone());
    let play = move |session: &mut Session| {
        let send = session.line.sender(Origin::Follower(session.claim, None));
        let mut started = None;
        let wait_until = |due: Duration| {
            let played = started.get_or_insert_with(Instant::now).elapsed();
            own_stop.sleep(due.saturating_sub(played))
        };
        session.ending.read = tine_ingest::live::replay(source, &options, speed, wait_until, send)?;
        Ok::<_, Error>(())
    };
    run(writer, stop, play).await
}
