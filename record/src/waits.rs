//! Says what a blocked thread is waiting for.
//!
//! Its system call mostly tells. A futex may be a lock, a condition or a semaphore, which the
//! functions above it tell apart. Where the call may not be read, the kernel's function must do.

use tine_schema::State;

/// How many of the innermost frames can be those of a library's lock.
const LIBRARY_FRAMES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// Negative if it is blocked outside any call.
    number: i64,
    arguments: [u64; 3],
    pub stack_pointer: u64,
    pub address: u64,
}

#[cfg(target_arch = "x86_64")]
mod older {
    pub const PAUSE: i64 = libc::SYS_pause;
    pub const POLL: i64 = libc::SYS_poll;
    pub const SELECT: i64 = libc::SYS_select;
    pub const VFORK: i64 = libc::SYS_vfork;
}

/// Newer architectures lack these calls.
#[cfg(not(target_arch = "x86_64"))]
mod older {
    pub const PAUSE: i64 = -2;
    pub const POLL: i64 = -3;
    pub const SELECT: i64 = -4;
    pub const VFORK: i64 = -5;
}

impl Call {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(text).ok()?.split_ascii_whitespace();
        let number = words.next()?.parse().ok()?;
        let values = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let values: Vec<_> = values.collect::<Option<_>>()?;
        let (arguments, &[stack_pointer, address]) = values.split_last_chunk()?;
        Some(Self {
            number,
            arguments: arguments.first_chunk().copied().unwrap_or_default(),
            stack_pointer,
            address,
        })
    }

    /// `frames` are innermost first.
    pub fn state(&self, frames: &[&str]) -> State {
        let [first, second, third] = self.arguments;
        match self.number {
            -1 => State::PageFault,
            libc::SYS_futex => {
                by_frames(frames).unwrap_or(match (second as i32 & 0x7f, third as u32) {
                    (libc::FUTEX_LOCK_PI | libc::FUTEX_LOCK_PI2, _) => State::Lock,
                    // What the common mutexes hold while a thread waits for them.
                    (libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET, 2) => State::Lock,
                    _ => State::Condition,
                })
            }
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_restart_syscall => {
                State::Sleep
            }
            older::PAUSE | libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait => State::Sleep,
            // With no files to watch.
            older::SELECT | libc::SYS_pselect6 if first == 0 => State::Sleep,
            older::POLL | libc::SYS_ppoll if second == 0 => State::Sleep,
            libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_futex_waitv => State::Condition,
            older::VFORK | libc::SYS_clone | libc::SYS_clone3 => State::Condition,
            libc::SYS_flock | libc::SYS_fcntl => State::Lock,
            libc::SYS_semop | libc::SYS_semtimedop => State::Semaphore,
            libc::SYS_mmap
            | libc::SYS_munmap
            | libc::SYS_mprotect
            | libc::SYS_brk
            | libc::SYS_madvise => State::KernelLock,
            _ => State::Io,
        }
    }
}

/// The first sign that any frame shows holds. Runtimes build their locks of conditions and
/// semaphores, and those of mutexes.
fn by_frames(frames: &[&str]) -> Option<State> {
    const SIGNS: [(State, &[&str]); 5] = [
        (
            State::Condition,
            &["ThreadHandle_join", "pthread_join", "pthread_clockjoin"],
        ),
        (
            State::Lock,
            &[
                "take_gil",
                "PyThread_acquire_lock",
                "PyMutex_Lock",
                "ObjectMonitor::Enter",
                "ObjectMonitor::enter",
            ],
        ),
        (
            State::Condition,
            &[
                "pthread_cond_",
                "pthread_barrier",
                "Condvar",
                "condition_variable",
                "thread::park",
            ],
        ),
        (
            State::Semaphore,
            &["sem_wait", "sem_timedwait", "sem_clockwait"],
        ),
        (
            State::Lock,
            &[
                "pthread_mutex_",
                "pthread_rwlock_",
                "lll_lock",
                "Mutex",
                "RwLock",
            ],
        ),
    ];
    let frames = &frames[..frames.len().min(LIBRARY_FRAMES)];
    let shows = |sign: &&str| frames.iter().any(|frame| frame.contains(sign));
    SIGNS
        .iter()
        .find(|it| it.1.iter().any(shows))
        .map(|it| it.0)
}

/// By the kernel's letter for the state, and the function that it waits in.
pub fn by_kernel_function(letter: u8, function: &str) -> State {
    let has = |parts: &[&str]| parts.iter().any(|part| function.contains(part));
    match letter {
        b'D' => tine_ingest::state_of_wait_in(function.as_bytes()).unwrap_or(State::Io),
        _ if has(&["futex", "lock"]) && !has(&["clock", "block"]) => State::Lock,
        _ if has(&["do_wait"]) => State::Condition,
        _ if has(&[
            "poll", "select", "pipe", "sk_", "unix_", "inet_", "woken", "read",
        ]) =>
        {
            State::Io
        }
        _ => State::Sleep,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(number: i64, arguments: &str, frames: &[&str]) -> State {
        let text = format!("{number} {arguments} 0x0 0x0 0x0 0x7ffc 0x7f00\n");
        Call::parse(text.as_bytes()).unwrap().state(frames)
    }

    #[test]
    fn a_wait_is_told_by_its_call_and_its_frames() {
        let futex = |value, frames| state(libc::SYS_futex, &format!("0x1 0x189 {value}"), frames);
        assert_eq!(futex("0x2", &[]), State::Lock);
        assert_eq!(futex("0x0", &[]), State::Condition);
        assert_eq!(
            futex("0x2", &["syscall", "std::sync::Condvar::wait"]),
            State::Condition
        );
        assert_eq!(
            futex("0x0", &["__new_sem_wait_slow64", "second"]),
            State::Semaphore
        );
        assert_eq!(
            futex("0x0", &["pthread_cond_timedwait", "take_gil"]),
            State::Lock
        );
        assert_eq!(state(libc::SYS_ppoll, "0x0 0x0 0x5", &[]), State::Sleep);
        assert_eq!(state(libc::SYS_ppoll, "0x9 0x1 0x5", &[]), State::Io);
        assert_eq!(
            Call::parse(b"-1 0x1 0x2\n").unwrap().state(&[]),
            State::PageFault
        );
        assert_eq!(Call::parse(b"running\n"), None);
    }
}
