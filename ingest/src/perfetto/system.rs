//! What Perfetto's probes say of the system: processes, their memory, sampled stacks and logs.

use super::Trace;
use super::clocks::REALTIME;
use super::sequence::Sequence;
use crate::anomaly::Oddity;
use crate::builder::Head;
use crate::directory::{Directory, Track, short_name};
use crate::recorder::Recorder;
use crate::wire;

pub fn process_tree(directory: &mut Directory, tree: &[u8]) -> Option<()> {
    for process in wire::repeated(tree, 1) {
        let pid = wire::pick(process.bytes, [1])?[0].int();
        directory.name_thread(pid, b"", Some(pid));
        if let Some(program) = wire::repeated(process.bytes, 3)
            .next()
            .filter(|program| !program.bytes.is_empty())
        {
            directory
                .processes
                .insert(pid, short_name(program.bytes).into());
        }
    }
    for thread in wire::repeated(tree, 2) {
        let [tid, name, pid] = wire::pick(thread.bytes, [1, 2, 3])?;
        directory.name_thread(tid.int(), name.bytes, Some(pid.int()));
    }
    Some(())
}

pub fn information(directory: &mut Directory, information: &[u8]) -> Option<()> {
    let [kernel, build, version] = wire::pick(information, [1, 2, 4])?;
    let [release, machine] = wire::pick(kernel.bytes, [3, 4])?;
    for (key, value) in [
        ("os_release", release),
        ("architecture", machine),
        ("android_build", build),
        ("perfetto_version", version),
    ] {
        if !value.bytes.is_empty() {
            directory
                .properties
                .insert(key.into(), short_name(value.bytes).into());
        }
    }
    Some(())
}

pub fn process_statistics(
    recorder: &mut Recorder,
    statistics: &[u8],
    ts: i64,
    position: u64,
) -> Option<()> {
    const FROM_FIELD_2: [&str; 9] = [
        "vm_size_kb",
        "vm_rss_kb",
        "rss_anon_kb",
        "rss_file_kb",
        "rss_shmem_kb",
        "vm_swap_kb",
        "vm_locked_kb",
        "vm_hwm_kb",
        "oom_score_adj",
    ];
    for process in wire::repeated(statistics, 1) {
        let pid = Some(wire::pick(process.bytes, [1])?[0].int());
        for (number, value) in wire::fields(process.bytes).flatten() {
            if let Some(name) = FROM_FIELD_2
                .get((number as usize).wrapping_sub(2))
                .map(|name| name.as_bytes())
            {
                let head = recorder.head(
                    Track::Named {
                        kind: "counter",
                        name,
                        pid,
                    },
                    name,
                    ts,
                    position,
                );
                recorder.sample(head, value.int() as f64);
            }
        }
    }
    Some(())
}

pub fn sampled_stack(
    recorder: &mut Recorder,
    sequence: &mut Sequence,
    sample: &[u8],
    ts: i64,
    position: u64,
) -> Option<()> {
    let [pid, tid, callstack, lost] = wire::pick(sample, [2, 3, 4, 17])?;
    if lost.bits > 0 {
        recorder.note(Oddity::LOST_EVENTS, position);
    }
    if callstack.bits > 0 {
        recorder
            .directory
            .name_thread(tid.int(), b"", Some(pid.int()));
        let head = Head::on(recorder.track(Track::Thread(tid.int())), ts, position);
        match sequence.stack(recorder, callstack.bits) {
            Some(frames) => recorder.stack(head, b"cpu", 1, frames),
            None => recorder.note(Oddity::UNDEFINED_REFERENCE, position),
        }
    }
    Some(())
}

impl Trace<'_> {
    pub(super) fn android_log(&mut self, log: &[u8], position: u64) -> Option<()> {
        for entry in wire::repeated(log, 1) {
            let [pid, tid, time, tag, priority, message] =
                wire::pick(entry.bytes, [2, 3, 5, 6, 7, 8])?;
            let position = position + wire::offset(log, entry.bytes);
            let Some(ts) = self.clocks.related(REALTIME, time.int()) else {
                return self.skip(Oddity::UNKNOWN_CLOCK, position);
            };
            self.recorder
                .directory
                .name_thread(tid.int(), b"", Some(pid.int()));
            let head = self
                .recorder
                .head(Track::Thread(tid.int()), tag.bytes, ts, position);
            let category = self.recorder.category(b"log");
            self.args.clear();
            self.args.key("priority").integer(priority.bits);
            self.args.key("message").text(message.bytes);
            self.recorder
                .event(Head { category, ..head }, self.args.finish());
        }
        Some(())
    }
}
