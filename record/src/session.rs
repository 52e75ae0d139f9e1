//! The loop that looks at every thread, and what it records of each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::process::ExitStatus;
use std::time::{Duration, UNIX_EPOCH};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::ClockId;
use tine_ingest::{Change, Head, Oddity, Recorder, Track};
use tine_schema::State;

use crate::command::Running;
use crate::family::{Family, lineage, threads_of};
use crate::pace::Pace;
use crate::sampler::{PERIOD, Sampler};
use crate::stacks::Stacks;
use crate::thread::{Stat, Text, Thread, numbers};
use crate::timeline::{Counters, Timeline};
use crate::waits::by_kernel_function;
use crate::{Error, Subject, now};

/// Between looks, on average.
const INTERVAL: Duration = Duration::from_millis(10);
/// With many threads the looks get rarer, so as to take one part in this many of a CPU.
const CPU_SHARE: u32 = 50;
const LONGEST_INTERVAL: Duration = Duration::from_millis(100);
const MEMORY_INTERVAL: i64 = 100_000_000;
/// Each commit costs CPU time that the program may want.
const COMMIT_INTERVAL: i64 = 500_000_000;

const NO_SAMPLES: &str = "stacks on the CPU are not recorded";
const ALLOW_SAMPLES: &str = "allow them for your own processes with sudo sysctl \
    kernel.perf_event_paranoid=2, or record as root, or in a container with --cap-add PERFMON";
const NO_CALLS: &str = "the kernel does not show where this process is blocked, so its waits have \
    no stacks, and their kinds are rough\n  help: record it as its own user with sudo \
    sysctl kernel.yama.ptrace_scope=0, or as root, or in a container with --cap-add SYS_PTRACE";

struct Watched {
    pid: i32,
    files: Thread,
    timeline: Timeline,
    schedule: Option<[i64; 3]>,
    stat: Stat,
    blocked: Option<State>,
    yields: i64,
}

struct Process {
    memory: Option<File>,
    /// Its virtual and resident size, as last recorded.
    sizes: [i64; 2],
    image: (i64, i64),
}

struct Session<'r, 'a> {
    recorder: &'r mut Recorder<'a>,
    warn: &'r dyn Fn(&str),
    warned: BTreeSet<String>,
    /// Orders records of equal time.
    position: u64,
    family: Family,
    threads: BTreeMap<i32, Watched>,
    processes: BTreeMap<i32, Process>,
    stacks: Stacks,
    pace: Pace,
    text: Text,
}

pub fn run(
    recorder: &mut Recorder,
    subject: Subject,
    is_stopped: &dyn Fn() -> bool,
    warn: &dyn Fn(&str),
) -> Result<Option<ExitStatus>, Error> {
    let started = now();
    let directory = &mut recorder.directory;
    directory.clock = Some("monotonic".into());
    directory.wall_offset = (UNIX_EPOCH.elapsed().ok()).map(|it| it.as_nanos() as i64 - started);
    let (pid, command, sampler) = match subject {
        Subject::Command(words) => {
            let sampler = Sampler::of(&[0]);
            let command = Running::start(&words)?;
            allow_many_files();
            (command.pid(), Some(command), sampler)
        }
        Subject::Process(id) => {
            let (pid, _) = lineage(id).ok_or(Error::NoProcess(id))?;
            allow_many_files();
            let threads = Family::of(pid).look(&mut Text::default());
            let sampler = Sampler::of(&Vec::from_iter(threads.iter().map(|it| it.1)));
            (pid, None, sampler)
        }
    };
    directory.properties.insert("pid".into(), pid.into());
    let sampler = sampler.inspect_err(|cause| match cause.kind() {
        ErrorKind::PermissionDenied => {
            warn(&format!("{NO_SAMPLES}: {cause}\n  help: {ALLOW_SAMPLES}"))
        }
        _ => warn(&format!("{NO_SAMPLES}: {cause}")),
    });
    let mut sampler = sampler.ok().filter(|sampler| !sampler.is_empty());
    if sampler.is_some() {
        directory
            .properties
            .insert("sample_period".into(), PERIOD.into());
    }
    let mut session = Session {
        recorder,
        warn,
        warned: BTreeSet::new(),
        position: 0,
        family: Family::of(pid),
        threads: BTreeMap::new(),
        processes: BTreeMap::new(),
        stacks: Stacks::default(),
        pace: Pace::new(started),
        text: Text::default(),
    };
    let since = command.is_some().then_some(started);
    let watched = session.watch(pid, since, sampler.as_mut(), is_stopped);
    drop(sampler);
    let status = command.and_then(Running::wait);
    if let Some(code) = status.and_then(|status| status.code()) {
        recorder
            .directory
            .properties
            .insert("exit_status".into(), code.into());
    }
    watched.map(|()| status)
}

/// Each thread takes a few. The command has been started by now, and keeps the usual limit.
fn allow_many_files() {
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, most, most).ok();
    }
}

fn own_cpu_time() -> Duration {
    let time = ClockId::CLOCK_THREAD_CPUTIME_ID.now();
    time.map(Duration::from).unwrap_or_default()
}

impl Session<'_, '_> {
    /// `born_since` is `None` if the subject was running before.
    fn watch(
        &mut self,
        pid: i32,
        mut born_since: Option<i64>,
        mut sampler: Option<&mut Sampler>,
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<(), Error> {
        let (mut next_memory, mut next_commit, mut phase) = (0, 0, 0.0);
        let mut usual_cost = Duration::ZERO;
        loop {
            let (started, looked) = (own_cpu_time(), now());
            for (pid, tid) in self.family.look(&mut self.text) {
                self.add(pid, tid, born_since);
            }
            born_since = born_since.or(Some(looked));
            let mut threads = std::mem::take(&mut self.threads);
            threads.retain(|&tid, thread| self.look(tid, thread));
            self.threads = threads;
            let cost = own_cpu_time() - started;
            // One dear look, as when a binary's symbols are read, changes little.
            usual_cost = (7 * usual_cost + cost.min(4 * usual_cost + INTERVAL / CPU_SHARE)) / 8;
            if let Some(sampler) = &mut sampler {
                self.take_samples(sampler);
                sampler.switch(self.pace.samples_at(now()));
            }
            if looked >= next_memory {
                next_memory = looked + MEMORY_INTERVAL;
                self.measure_memory();
            }
            let is_over = is_stopped() || !self.is_alive(pid);
            if is_over || looked >= next_commit {
                next_commit = looked + COMMIT_INTERVAL;
                self.mark_time();
                self.recorder.publish(self.position + 1)?;
                self.position += 1;
            }
            if is_over {
                return Ok(());
            }
            // The golden ratio spreads the looks evenly over any period that the program has.
            phase = (phase + 0.618_033_988_75) % 1.0;
            let interval = (CPU_SHARE * usual_cost).clamp(INTERVAL, LONGEST_INTERVAL);
            std::thread::sleep(interval.mul_f64(0.5 + phase));
        }
    }

    /// A thread that has not been found yet may be all that is left of it.
    fn is_alive(&mut self, pid: i32) -> bool {
        let is_running =
            |tid| Thread::open(pid, tid).is_ok_and(|it| it.stat(&mut self.text).is_some());
        self.threads.values().any(|thread| thread.pid == pid)
            || threads_of(pid).into_iter().any(is_running)
    }

    /// Moves the feed's end on, even if every thread is as it was.
    fn mark_time(&mut self) {
        let states = self.threads.iter().filter_map(|(&tid, thread)| {
            Some((thread.timeline.cursor, tid, thread.timeline.state?))
        });
        if let Some((ts, tid, state)) = states.max_by_key(|it| it.0) {
            let head = self.head(tid, ts);
            (self.recorder).change(head, Change::Confirm { state, cpu: None });
        }
    }

    fn warn_once(&mut self, warning: &str) {
        if self.warned.insert(warning.into()) {
            (self.warn)(warning);
        }
    }

    fn head(&mut self, tid: i32, ts: i64) -> Head {
        self.position += 1;
        Head::on(
            self.recorder.track(Track::Thread(tid.into())),
            ts,
            self.position,
        )
    }

    fn add(&mut self, pid: i32, tid: i32, born_since: Option<i64>) {
        if self.threads.contains_key(&tid) {
            return;
        }
        let files = match Thread::open(pid, tid) {
            Ok(files) => files,
            Err(cause) if cause.raw_os_error() == Some(libc::EMFILE) => {
                self.recorder.note(Oddity::LOST_EVENTS, self.position);
                return self.warn_once("some threads are not recorded\n  help: raise ulimit -Hn");
            }
            Err(_) => return,
        };
        let Some(stat) = files.stat(&mut self.text) else {
            return;
        };
        let counters = Counters::of(files.schedule(&mut self.text), &stat);
        let timeline = match born_since {
            Some(since) => {
                let born = since.max(now() - counters.run - counters.queued);
                Timeline::new(born, Counters::default())
            }
            None => Timeline::new(now(), counters),
        };
        self.processes.entry(pid).or_insert_with(|| Process {
            memory: File::open(format!("/proc/{pid}/statm")).ok(),
            sizes: [0; 2],
            image: stat.image,
        });
        let thread = Watched {
            pid,
            timeline,
            schedule: None,
            stat: Stat::default(),
            blocked: None,
            yields: files.yields(),
            files,
        };
        self.threads.insert(tid, thread);
    }

    /// Says whether the thread is still there.
    fn look(&mut self, tid: i32, thread: &mut Watched) -> bool {
        let schedule = thread.files.schedule(&mut self.text);
        if let (Some([ran, _, had]), Some([run, _, count])) = (thread.schedule, schedule) {
            self.pace.turns.count += count - had;
            self.pace.turns.run += run - ran;
        }
        let mut frames = Vec::new();
        // One that has not had the CPU is where it was.
        if schedule.is_none() || schedule != thread.schedule || thread.blocked.is_none() {
            let Some(stat) = thread.files.stat(&mut self.text) else {
                let end = (thread.timeline.cursor + now()) / 2;
                let head = self.head(tid, end);
                self.recorder.change(head, Change::Leave);
                return false;
            };
            self.note_identity(tid, thread, &stat);
            (thread.schedule, thread.stat) = (schedule, stat);
            thread.blocked = self.wait_of(thread, &mut frames);
        }
        let counters = Counters::of(schedule, &thread.stat);
        let has_yielded =
            || std::mem::replace(&mut thread.yields, thread.files.yields()) != thread.yields;
        let enter = |ts, state: State| {
            let (head, cpu) = (self.head(tid, ts), Some(thread.stat.cpu));
            let cpu = cpu.filter(|_| state.is_running());
            self.recorder.change(head, Change::Become { state, cpu });
        };
        let since = (thread.timeline).advance(now(), counters, thread.blocked, has_yielded, enter);
        if !frames.is_empty() {
            let head = self.head(tid, since);
            self.recorder.stack(head, b"wait", 1, &frames);
        }
        true
    }

    fn note_identity(&mut self, tid: i32, thread: &Watched, stat: &Stat) {
        if stat.name != thread.stat.name {
            let pid = Some(thread.pid.into());
            (self.recorder.directory).name_thread(tid.into(), &stat.name, pid);
        }
        // An ending process has no memory, and its last samples still need their names.
        if let Some(process) = self.processes.get_mut(&thread.pid)
            && stat.image.0 != 0
            && std::mem::replace(&mut process.image, stat.image) != stat.image
        {
            self.stacks.forget(thread.pid);
        }
    }

    /// What the thread is blocked in, if anything, and with which stack.
    fn wait_of(&mut self, thread: &Watched, frames: &mut Vec<u32>) -> Option<State> {
        let letter = Some(thread.stat.state).filter(|&letter| letter != b'R')?;
        let by_kernel = || by_kernel_function(letter, &thread.files.kernel_function());
        let call = match thread.files.call(&mut self.text) {
            Ok(call) => Some(call?),
            Err(cause) => self.refused(&cause),
        };
        if let Some(call) = call {
            let found = self.stacks.of_blocked(self.recorder, thread.pid, &call);
            let found = found.map_or_else(|cause| self.refused(&cause), Some);
            // If it has moved on meanwhile, the copy is of no one stack.
            let is_still = thread.files.schedule(&mut self.text) == thread.schedule;
            *frames = found.filter(|_| is_still).unwrap_or_default();
        }
        let names = frames
            .iter()
            .map(|&it| self.recorder.directory.frame_name(it));
        Some(
            match (letter, call.map(|call| call.state(&Vec::from_iter(names)))) {
                (b'T' | b't', _) => State::Stopped,
                (b'D', Some(State::Io)) | (_, None) => by_kernel(),
                (_, Some(state)) => state,
            },
        )
    }

    fn refused<T>(&mut self, cause: &io::Error) -> Option<T> {
        if cause.kind() == ErrorKind::PermissionDenied {
            self.warn_once(NO_CALLS);
        }
        None
    }

    fn take_samples(&mut self, sampler: &mut Sampler) {
        let lost = sampler.drain(|sample| {
            // Switching the sampler on also starts the event that the command inherited from this thread.
            if sample.pid as u32 == std::process::id() {
                return;
            }
            // All else that is sampled descends from the subject, so this finds orphans too.
            if !self.threads.contains_key(&sample.tid) {
                self.family.processes.insert(sample.pid);
                (self.recorder.directory).name_thread(
                    sample.tid.into(),
                    b"",
                    Some(sample.pid.into()),
                );
            }
            let mut frames = self.stacks.of_sample(self.recorder, &sample);
            if frames.is_empty() {
                frames.push(self.recorder.directory.frame(b"[unknown]"));
            }
            let head = self.head(sample.tid, sample.ts);
            self.recorder.stack(head, b"cpu", self.pace.weight, &frames);
        });
        if lost > 0 {
            (self.recorder.anomalies()).note_many(Oddity::LOST_EVENTS, lost, self.position);
        }
    }

    /// Also lets go of the processes that have ended.
    fn measure_memory(&mut self) {
        let alive = BTreeSet::from_iter(self.threads.values().map(|thread| thread.pid));
        self.stacks.keep_only(|pid| alive.contains(&pid));
        for (pid, _) in self.processes.extract_if(.., |pid, _| !alive.contains(pid)) {
            self.family.processes.remove(&pid);
        }
        for (&pid, process) in &mut self.processes {
            let pages = process
                .memory
                .as_ref()
                .and_then(|file| self.text.read(file));
            let sizes = numbers(pages.unwrap_or_default()).zip(&mut process.sizes);
            for ((pages, known), name) in sizes.zip([&b"virtual memory"[..], b"resident memory"]) {
                if pages > 0 && std::mem::replace(known, pages) != pages {
                    let (kind, pid) = ("counter", Some(pid.into()));
                    let head = self
                        .recorder
                        .head(Track::Named { kind, name, pid }, name, now(), 0);
                    self.recorder
                        .sample(head, (pages as u64 * procfs::page_size()) as f64);
                }
            }
        }
    }
}
