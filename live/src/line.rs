//! How a source's updates reach its feed's task.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tine_ingest::Options;
use tine_store::Store;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::tail::Notes;
use crate::task::{Failure, Message, Task};
use crate::{Delivery, Error, Origin, Result, Target, Writer};

/// What a feed holds of uncommitted records. Past it senders wait, and so do their sources.
const QUEUE_BYTES: u32 = 16 << 20;
/// Bounds the number of small deliveries too.
const DELIVERY_BYTES: usize = 1024;

/// One source's way into a feed. What it sends is committed in order, up to its first failure.
#[derive(Clone)]
pub struct Line {
    messages: mpsc::UnboundedSender<Message>,
    room: Arc<Semaphore>,
    failure: Failure,
    runtime: Handle,
}

impl Line {
    fn new(messages: mpsc::UnboundedSender<Message>, room: Arc<Semaphore>) -> Self {
        Self {
            messages,
            room,
            failure: Failure::default(),
            runtime: Handle::current(),
        }
    }

    /// Starts a task for the writer, which gives it back once the line has gone.
    pub(crate) fn to(writer: Writer, lingers: bool) -> (Self, JoinHandle<Writer>) {
        let (sender, messages) = mpsc::unbounded_channel();
        let task = Task::new(writer, messages).run(lingers.then(|| sender.clone()));
        let room = Arc::new(Semaphore::new(QUEUE_BYTES as usize));
        (Self::new(sender, room), tokio::spawn(task))
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.failure.lock().clone().map_or(Ok(()), Err)
    }

    fn post(&self, message: Message) -> Result<()> {
        (self.messages.send(message)).map_err(|_| Error::Stopped("its task has ended".into()))
    }

    /// Waits while the feed is behind. The delivery is not durable yet.
    pub async fn send(&self, delivery: Delivery) -> Result<()> {
        let parcels = delivery.updates.iter().map(|update| update.parcel.bytes());
        let bytes = (parcels.sum::<usize>() + DELIVERY_BYTES).min(QUEUE_BYTES as usize);
        let room = Arc::clone(&self.room)
            .acquire_many_owned(bytes as u32)
            .await;
        let room = room.expect("the queue is never closed");
        self.check()?;
        self.post(Message::Deliver(delivery, Arc::clone(&self.failure), room))
    }

    pub(crate) fn send_blocking(&self, delivery: Delivery) -> Result<()> {
        self.runtime.block_on(self.send(delivery))
    }

    /// What a reader, on a thread of its own, sends with.
    pub fn sender(&self, origin: Origin) -> tine_ingest::live::OnUpdate {
        let line = self.clone();
        Arc::new(move |update| {
            Ok(line.send_blocking(Delivery {
                updates: vec![update],
                origin: origin.clone(),
            })?)
        })
    }

    /// Returning means that all that was sent is durable.
    pub async fn flush(&self) -> Result<()> {
        let (answer, answered) = oneshot::channel();
        self.post(Message::Flush(answer))?;
        answered
            .await
            .map_err(|it| Error::Stopped(it.to_string()))?;
        self.check()
    }
}

/// The feeds that a process is receiving for. All senders to a feed share its commits.
#[derive(Default)]
pub struct Inbox(Mutex<HashMap<String, Queue>>);

/// The way to a feed's task while that runs, and the room in its queue.
type Queue = (mpsc::WeakUnboundedSender<Message>, Arc<Semaphore>);

impl Inbox {
    /// The feed is made by its first rows, if there is none.
    pub fn line(&self, store: &Arc<Store>, target: Target, options: Options) -> Line {
        let mut feeds = self.0.lock();
        if let Some((sender, room)) = feeds.get(&target.name)
            && let Some(sender) = sender.upgrade().filter(|sender| !sender.is_closed())
        {
            return Line::new(sender, Arc::clone(room));
        }
        feeds.retain(|_, (sender, _)| sender.strong_count() > 0);
        let name = target.name.clone();
        let (line, _) = Line::to(Writer::new(Arc::clone(store), target, options), true);
        feeds.insert(name, (line.messages.downgrade(), Arc::clone(&line.room)));
        line
    }

    /// How much of the request with this key the feed has.
    pub async fn taken_of(store: &Store, feed: &str, request: u64) -> Result<u64> {
        let snapshot = store.snapshot().await?;
        let live = snapshot.feeds.get(feed).and_then(|it| it.live.as_ref());
        let Some(last) = live.and_then(|live| live.segments.last()) else {
            return Ok(0);
        };
        Ok(Notes::of(&*store.manifest_at(&last.manifest).await?)?.taken_of(request))
    }
}
