//! Reads one thread's files in `/proc`, which are kept open.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use crate::timeline::Counters;
use crate::waits::Call;

/// A buffer for small files.
pub struct Text(Box<[u8; 1024]>);

impl Default for Text {
    fn default() -> Self {
        Self(Box::new([0; 1024]))
    }
}

impl Text {
    fn try_read(&mut self, file: &File) -> io::Result<&[u8]> {
        file.read_at(&mut self.0[..], 0)
            .map(|count| &self.0[..count])
    }

    pub fn read(&mut self, file: &File) -> Option<&[u8]> {
        self.try_read(file).ok()
    }
}

pub fn numbers(text: &[u8]) -> impl Iterator<Item = i64> {
    let words = str::from_utf8(text)
        .unwrap_or_default()
        .split_ascii_whitespace();
    words.map(|word| word.parse().unwrap_or(0))
}

/// The number on the line of a `status` that starts with `name`.
pub fn field(status: &[u8], name: &str) -> Option<i64> {
    let mut lines = status.split(|&byte| byte == b'\n');
    numbers(lines.find_map(|line| line.strip_prefix(name.as_bytes()))?).next()
}

pub struct Thread {
    folder: String,
    stat: File,
    schedstat: Option<File>,
    syscall: Option<File>,
}

/// What its `stat` says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stat {
    pub name: Vec<u8>,
    /// The kernel's letter.
    pub state: u8,
    /// In nanoseconds, but as coarse as the kernel's ticks.
    pub user: i64,
    pub system: i64,
    /// Where its code and stack start, which changes when it runs another program.
    pub image: (i64, i64),
    pub cpu: u16,
}

impl Stat {
    fn parse(text: &[u8], tick: i64) -> Option<Self> {
        let open = text.iter().position(|&byte| byte == b'(')?;
        let close = text.iter().rposition(|&byte| byte == b')')?;
        // As proc(5) numbers them, from the state, which is the third.
        let fields: Vec<_> = numbers(text.get(close + 2..)?).take(37).collect();
        let field = |number: usize| fields.get(number - 3).copied();
        Some(Self {
            name: text.get(open + 1..close)?.into(),
            state: *text.get(close + 2)?,
            user: field(14)? * tick,
            system: field(15)? * tick,
            image: (field(26)?, field(28)?),
            cpu: field(39)? as u16,
        })
    }
}

impl Thread {
    pub fn open(pid: i32, tid: i32) -> io::Result<Self> {
        let folder = format!("/proc/{pid}/task/{tid}");
        let open = |name| File::open(format!("{folder}/{name}"));
        Ok(Self {
            stat: open("stat")?,
            schedstat: open("schedstat").ok(),
            syscall: open("syscall").ok(),
            folder,
        })
    }

    /// The nanoseconds that it has run and waited for a CPU, and how many turns it has had.
    pub fn schedule(&self, text: &mut Text) -> Option<[i64; 3]> {
        let mut numbers = numbers(text.read(self.schedstat.as_ref()?)?);
        // A kernel that does not count says zeros.
        Some([numbers.next()?, numbers.next()?, numbers.next()?]).filter(|it| it[2] > 0)
    }

    /// `None` once it has ended.
    pub fn stat(&self, text: &mut Text) -> Option<Stat> {
        let tick = 1_000_000_000 / procfs::ticks_per_second() as i64;
        let stat = Stat::parse(text.read(&self.stat)?, tick)?;
        Some(stat).filter(|stat| !b"ZXx".contains(&stat.state))
    }

    /// The system call that it is blocked in, or `None` if it runs.
    pub fn call(&self, text: &mut Text) -> io::Result<Option<Call>> {
        let file = self.syscall.as_ref().ok_or(ErrorKind::PermissionDenied)?;
        text.try_read(file).map(Call::parse)
    }

    /// The kernel's function that it is blocked in.
    pub fn kernel_function(&self) -> String {
        fs::read_to_string(format!("{}/wchan", self.folder)).unwrap_or_default()
    }

    /// How often it has given up the CPU of its own accord.
    pub fn yields(&self) -> i64 {
        let status = fs::read(format!("{}/status", self.folder)).unwrap_or_default();
        field(&status, "voluntary_ctxt_switches:").unwrap_or(0)
    }
}

impl Counters {
    pub fn of(schedule: Option<[i64; 3]>, stat: &Stat) -> Self {
        let [run, queued, _] = schedule.unwrap_or([stat.user + stat.system, 0, 0]);
        Self {
            run,
            queued,
            system: stat.system,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_brackets_and_spaces() {
        let fields: Vec<_> = (4..=52).map(|number| number.to_string()).collect();
        let text = format!("7 (a) R (b) S {}\n", fields.join(" "));
        let expected = Stat {
            name: b"a) R (b".into(),
            state: b'S',
            user: 140,
            system: 150,
            image: (26, 28),
            cpu: 39,
        };
        assert_eq!(Stat::parse(text.as_bytes(), 10), Some(expected));
    }
}
