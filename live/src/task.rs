//! The task that owns a feed's writer: commits what its lines send, and merges meanwhile.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use crate::merge::Merged;
use crate::{Delivery, Error, Result, Writer};

/// Between commits that nobody waits for. Shorter shows rows sooner, in smaller files.
const PACE: Duration = Duration::from_millis(150);
/// How often an idle feed looks whether its retention has anything to drop.
const TICK: Duration = Duration::from_secs(1);
/// How long a feed that receives stays ready after its last sender has gone.
const LINGER: Duration = Duration::from_secs(60);
/// How often it frees the files that commits have let go.
const TIDY: Duration = Duration::from_secs(60);
/// After a merge has failed.
const MERGE_RETRY: Duration = Duration::from_secs(10);
/// So small a merge is done before senders hear back, so that brief processes do their share.
const QUICK_MERGE_RECORDS: u64 = 64 << 10;
/// With more segments than this, commits wait for merges.
const MOST_SEGMENTS: usize = 64;

/// A line's first error. Nothing of it is committed afterwards, so its rows never have a gap.
pub(crate) type Failure = Arc<Mutex<Option<Error>>>;

pub(crate) enum Message {
    /// With its share of the queue.
    Deliver(Delivery, Failure, OwnedSemaphorePermit),
    /// Answers once all before it is committed or has failed.
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Task {
    writer: Writer,
    messages: mpsc::UnboundedReceiver<Message>,
    merge: Option<JoinHandle<Result<Merged>>>,
    next_merge: Instant,
    next_tidy: Instant,
}

impl Task {
    pub fn new(writer: Writer, messages: mpsc::UnboundedReceiver<Message>) -> Self {
        Self {
            writer,
            messages,
            merge: None,
            next_merge: Instant::now(),
            next_tidy: Instant::now() + TIDY,
        }
    }

    /// Runs until every line has gone. `own` is a line's end that keeps it a while longer.
    pub async fn run(mut self, mut own: Option<mpsc::UnboundedSender<Message>>) -> Writer {
        let mut last_commit = Instant::now();
        loop {
            let first = tokio::select! {
                message = self.messages.recv() => match message {
                    Some(message) => message,
                    None => break,
                },
                Some(merged) = async { Some(self.merge.as_mut()?.await) } => {
                    self.merge = None;
                    self.land(merged.map_err(Error::from).flatten()).await;
                    self.keep_up().await;
                    continue;
                }
                () = tokio::time::sleep(TICK) => {
                    if self.writer.state.is_some() {
                        self.writer.commit(&[]).await.ok();
                    }
                    let expires = self.writer.may_expire();
                    own.take_if(|_| !expires && last_commit.elapsed() > LINGER);
                    self.keep_up().await;
                    continue;
                }
            };
            let mut batch = vec![first];
            while !matches!(batch.last(), Some(Message::Flush(_))) {
                tokio::select! {
                    Some(message) = self.messages.recv() => batch.push(message),
                    () = sleep_until(last_commit + PACE) => break,
                }
            }
            batch.extend(std::iter::from_fn(|| self.messages.try_recv().ok()));
            last_commit = Instant::now();
            self.commit(batch).await;
        }
        if let Some(merge) = self.merge.take() {
            self.land(merge.await.map_err(Error::from).flatten()).await;
        }
        self.writer
    }

    async fn commit(&mut self, batch: Vec<Message>) {
        let (mut deliveries, mut senders, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        for message in batch {
            match message {
                Message::Deliver(_, failure, _) if failure.lock().is_some() => {}
                Message::Deliver(delivery, failure, room) => {
                    deliveries.push(delivery);
                    senders.push((failure, room));
                }
                Message::Flush(answer) => waiting.push(answer),
            }
        }
        if !deliveries.is_empty() {
            let outcomes = self.writer.commit(&deliveries).await;
            let outcomes = outcomes.unwrap_or_else(|error| vec![Err(error); deliveries.len()]);
            for ((failure, _), outcome) in senders.into_iter().zip(outcomes) {
                if let Err(error) = outcome {
                    failure.lock().get_or_insert(error);
                }
            }
            drop(deliveries);
            self.keep_up().await;
        }
        waiting.into_iter().for_each(|answer| _ = answer.send(()));
    }

    /// A merge that fails loses nothing, and what made it fail will show in a commit.
    async fn land(&mut self, merged: Result<Merged>) {
        if async { self.writer.land(&merged?).await }.await.is_err() {
            self.next_merge = Instant::now() + MERGE_RETRY;
        }
    }

    async fn keep_up(&mut self) {
        let segments = self.writer.state.as_ref().map(|it| it.live.segments.len());
        let is_behind = segments > Some(MOST_SEGMENTS);
        if let Some(merge) = self.merge.take_if(|_| is_behind) {
            self.land(merge.await.map_err(Error::from).flatten()).await;
        }
        while self.merge.is_none()
            && Instant::now() >= self.next_merge
            && let Some((merge, records)) = self.writer.next_merge()
        {
            if records <= QUICK_MERGE_RECORDS || is_behind {
                self.land(merge.await).await;
            } else {
                self.merge = Some(tokio::spawn(merge));
            }
        }
        if Instant::now() >= self.next_tidy && !self.writer.store.is_staged() {
            self.next_tidy = Instant::now() + TIDY;
            let store = Arc::clone(&self.writer.store);
            tokio::spawn(async move { store.tidy().await.ok() });
        }
    }
}

impl Writer {
    /// Whether rows will be dropped just because time passes.
    fn may_expire(&self) -> bool {
        self.state.as_ref().is_some_and(|state| {
            state.live.retention.age.is_some()
                && state.live.segments.iter().any(|it| it.records > 0)
        })
    }
}
