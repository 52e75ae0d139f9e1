//! Writes feeds while their programs run.
//!
//! A source's reader sends [`Update`](tine_ingest::live::Update)s down a [`Line`]. The feed's
//! task gathers what its lines have sent, and a [`Writer`] commits that as a segment. Segments are
//! merged as they come, and closing builds the feed that the same bytes give as a file.
//! [`follow`] and [`produce`] do all this for one source, and an [`Inbox`] for any number.
//! `docs/live.md` has the design.

mod close;
mod error;
mod line;
mod merge;
mod produce;
mod source;
mod tail;
mod target;
mod task;
mod writer;

pub use close::Closed;
pub use error::{Error, Result};
pub use line::{Inbox, Line};
pub use produce::{Produced, Stop, produce, replay};
pub use source::{Notice, Source, follow};
pub use tail::{Delivery, Origin};
pub use target::{Existing, Target};
pub use tine_store::live::Retention;
pub use writer::Writer;

/// Nanoseconds since 1970.
fn now() -> i64 {
    let since = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    since.as_nanos() as i64
}

/// As `spawn_blocking`, on a thread that ends with the work. A thread of the pool would keep some
/// of a build's memory while it idles, and in time every one of them would.
fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> tokio::task::JoinHandle<T> {
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || {
        let own = std::thread::spawn(move || {
            let _entered = runtime.enter();
            work()
        });
        own.join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
