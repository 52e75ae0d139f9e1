//! Seeded traces of each live format.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Begins and ends in time order, one to a line, among events and counters.
pub fn calls(seed: u64, count: usize) -> String {
    let mut random = StdRng::seed_from_u64(seed);
    let (mut depths, mut text) = ([0; 3], String::from("[\n"));
    for ts in 0..count {
        let (tid, name) = (random.random_range(0..3), random.random_range(0..5));
        let rest = match random.random_range(0..8) {
            0 => r#""ph":"i","name":"tick","args":{"é":"}{"}"#.into(),
            1 => format!(r#""ph":"C","name":"load","args":{{"v":{name}}}"#),
            2..5 if depths[tid] > 0 => {
                depths[tid] -= 1;
                r#""ph":"E""#.into()
            }
            _ => {
                depths[tid] += 1;
                format!(r#""ph":"B","name":"f{name}","args":{{"at":{ts}}}"#)
            }
        };
        text += &format!("{{{rest},\"pid\":1,\"tid\":{tid},\"ts\":{ts}}},\n");
    }
    text
}

/// Every phase, in no order of time, with what is told only at the end.
pub fn jumble(seed: u64, count: usize) -> String {
    let mut random = StdRng::seed_from_u64(seed);
    let record = |_| {
        let phase = char::from(b"XXXBEbenistfCPM"[random.random_range(0..15)]);
        let [tid, id, ts, dur] = [4, 3, 60, 20].map(|most| random.random_range(0..most));
        let name = if phase == 'M' {
            "thread_name".into()
        } else {
            format!("n{id}")
        };
        format!(
            r#"{{"ph":"{phase}","name":"{name}","cat":"c","pid":1,"tid":{tid},"id":{id},"ts":{ts},"dur":{dur},"sf":{id},"args":{{"name":{dur}}}}}"#
        )
    };
    let frames = r#"{"0":{"name":"main"},"1":{"name":"a","parent":0},"2":{"name":"b","parent":1}}"#;
    let records = Vec::from_iter((0..count).map(record)).join(",");
    format!(r#"{{"traceEvents":[{records}],"stackFrames":{frames},"baseTimeNanoseconds":5000}}"#)
}

/// Three threads that take turns on a CPU, and wake each other.
pub fn ftrace(seed: u64, count: usize) -> String {
    let mut random = StdRng::seed_from_u64(seed);
    let (mut on, mut text) = (1, String::from("# tracer: nop\n"));
    for step in 0..count {
        let other = (on + random.random_range(0..2)) % 3 + 1;
        text += &format!("t{on}-{on} [000] .... 1.{step:06}: ");
        if random.random_bool(0.3) {
            text += &format!("sched_waking: comm=t{other} pid={other} prio=120 target_cpu=000\n");
            continue;
        }
        let state = ["R", "S", "D"][random.random_range(0..3)];
        text += &format!(
            "sched_switch: prev_comm=t{on} prev_pid={on} prev_prio=120 prev_state={state} ==> next_comm=t{other} next_pid={other} next_prio=120\n"
        );
        on = other;
    }
    text
}

pub const CSV_HEADER: &str = "time_ms,load\n";

pub fn csv_rows(rows: std::ops::Range<usize>) -> String {
    rows.map(|row| format!("{row},{}\n", 1000 + row)).collect()
}

pub fn example(path: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn tuningfork() -> Vec<u8> {
    zstd::decode_all(&example("cli/demo/metronome.trace.zst")[..]).unwrap()
}

/// Traces of three spans, each in a request of its own, children first.
pub fn otlp(traces: usize) -> String {
    let span = |index: usize| {
        let (trace, depth) = (index / 3 + 1, 2 - index % 3);
        let (start, end) = (100 * trace + depth, 100 * trace + 50 - depth);
        let ids = format!(
            r#""traceId":"{trace:032x}","spanId":"{:016x}","parentSpanId":"{depth:016x}""#,
            depth + 1
        );
        format!(
            r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{{{ids},"name":"d{depth}","startTimeUnixNano":"{start}","endTimeUnixNano":"{end}"}}]}}]}}]}}"#
        ) + "\n"
    };
    (0..3 * traces).map(span).collect()
}
