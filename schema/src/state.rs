//! The thirteen states of a thread, in four groups.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// On a CPU, where the source cannot tell in which mode.
    Running,
    User,
    System,
    Trap,
    Runnable,
    Io,
    PageFault,
    Condition,
    Lock,
    Semaphore,
    KernelLock,
    Sleep,
    Stopped,
}

impl State {
    /// In the order of their numbers.
    pub const ALL: [Self; 13] = [
        Self::Running,
        Self::User,
        Self::System,
        Self::Trap,
        Self::Runnable,
        Self::Io,
        Self::PageFault,
        Self::Condition,
        Self::Lock,
        Self::Semaphore,
        Self::KernelLock,
        Self::Sleep,
        Self::Stopped,
    ];

    pub const GROUPS: [&str; 4] = ["running", "waiting", "blocked", "sleeping"];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::User => "user",
            Self::System => "system",
            Self::Trap => "trap",
            Self::Runnable => "runnable",
            Self::Io => "io",
            Self::PageFault => "page_fault",
            Self::Condition => "condition",
            Self::Lock => "lock",
            Self::Semaphore => "semaphore",
            Self::KernelLock => "kernel_lock",
            Self::Sleep => "sleep",
            Self::Stopped => "stopped",
        }
    }

    /// An index into [`Self::GROUPS`].
    pub fn group(self) -> usize {
        match self {
            Self::Running | Self::User | Self::System | Self::Trap => 0,
            Self::Runnable | Self::Io | Self::PageFault | Self::Condition => 1,
            Self::Lock | Self::Semaphore | Self::KernelLock => 2,
            Self::Sleep | Self::Stopped => 3,
        }
    }

    pub fn is_running(self) -> bool {
        self.group() == 0
    }
}
