//! Runs a command as if nothing stood between it and its caller.

use std::ffi::{OsString, c_int, c_void};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, raise, sigaction};
use nix::unistd::Pid;

use crate::Error;

const PASSED_ON: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

static CHILD: AtomicI32 = AtomicI32::new(0);
/// A signal that came before the child had a pid.
static EARLY: AtomicI32 = AtomicI32::new(0);

extern "C" fn pass_on(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel gives a handler that was set with SA_SIGINFO a valid `info`.
    let is_from_terminal = unsafe { (*info).si_code } == libc::SI_KERNEL;
    // The terminal signals the child itself, but tells only a session's leader that it has gone.
    if !is_from_terminal || signal == libc::SIGHUP || CHILD.load(SeqCst) == 0 {
        EARLY.store(signal, SeqCst);
        deliver();
    }
}

fn deliver() {
    if let child @ 1.. = CHILD.load(SeqCst)
        && let Ok(signal) = Signal::try_from(EARLY.swap(0, SeqCst))
    {
        kill(Pid::from_raw(child), signal).ok();
    }
}

fn set_handler(signal: Signal, handler: SigHandler) -> Option<SigHandler> {
    let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: `pass_on` uses only atomics and `kill`, and the other handlers are those there were.
    let before = unsafe { sigaction(signal, &action) };
    before.ok().map(|before| before.handler())
}

pub struct Running {
    child: Child,
    handlers: Vec<(Signal, SigHandler)>,
}

impl Running {
    pub fn start(words: &[OsString]) -> Result<Self, Error> {
        let mut handlers = Vec::new();
        for signal in PASSED_ON {
            match set_handler(signal, SigHandler::SigAction(pass_on)) {
                // As under nohup. The child inherits that.
                Some(SigHandler::SigIgn) => drop(set_handler(signal, SigHandler::SigIgn)),
                before => handlers.extend(before.map(|before| (signal, before))),
            }
        }
        let child = Command::new(&words[0]).args(&words[1..]).spawn();
        let child = child.map_err(|cause| Error::Run {
            program: words[0].to_string_lossy().into(),
            cause,
        })?;
        CHILD.store(child.id() as i32, SeqCst);
        deliver();
        Ok(Self { child, handlers })
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    /// Once it has ended, signals are this process's own again.
    pub fn wait(mut self) -> Option<ExitStatus> {
        let status = self.child.wait().ok();
        CHILD.store(0, SeqCst);
        for (signal, handler) in self.handlers {
            set_handler(signal, handler);
        }
        status
    }
}

/// Ends this process as the command ended.
pub fn exit_as(status: ExitStatus) -> ! {
    if let Some(Ok(signal)) = status.signal().map(Signal::try_from) {
        // The core to look at is the command's.
        setrlimit(Resource::RLIMIT_CORE, 0, 0).ok();
        set_handler(signal, SigHandler::SigDfl);
        raise(signal).ok();
    }
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}
