//! Ctrl-C, and other requests to stop.

use crate::failure::{Failure, Result};

/// Gives up on `work` at Ctrl-C.
pub async fn interruptible<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        result = work => result,
        Ok(()) = tokio::signal::ctrl_c() => Err(Failure::Interrupted),
    }
}

/// Ends the process at `SIGTERM`, as would happen anyway, but leaves no temporary store behind.
pub fn tidy_when_terminated() -> Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::spawn(async move {
            if terminate.recv().await.is_some() {
                crate::global::remove_temporary_store();
                std::process::exit(128 + SignalKind::terminate().as_raw_value());
            }
        });
    }
    Ok(())
}

/// Listens from now on. The function returns once that many signals to stop have come.
#[cfg(unix)]
pub fn stop_signal() -> Result<impl AsyncFnOnce(usize)> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move |count| {
        for _ in 0..count {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        }
    })
}

#[cfg(windows)]
pub fn stop_signal() -> Result<impl AsyncFnOnce(usize)> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move |count| {
        for _ in 0..count {
            interrupt.recv().await;
        }
    })
}
