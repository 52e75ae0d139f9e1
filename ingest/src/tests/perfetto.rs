use std::io::Write;

use tine_schema::Table;

use super::load;
use super::proto::{bytes, message, number, packed};

fn packet<const N: usize>(parts: [Vec<u8>; N]) -> Vec<u8> {
    message(1, [number(10, 1), parts.concat()])
}

fn event<const N: usize>(step: u64, kind: u64, parts: [Vec<u8>; N]) -> Vec<u8> {
    packet([
        number(8, step),
        number(13, 2),
        message(11, [number(9, kind), parts.concat()]),
    ])
}

fn entry(kind: u64, id: u64, text: &str) -> Vec<u8> {
    message(kind, [number(1, id), bytes(2, text)])
}

/// Clears the state, and starts a clock of microsecond steps at the monotonic clock's `start`.
fn restart(start: u64, first_name: &str) -> Vec<u8> {
    let clocks = [
        message(1, [number(1, 3), number(2, start)]),
        message(
            1,
            [number(1, 64), number(2, 7), number(3, 1), number(4, 1000)],
        ),
    ];
    let defaults = message(
        59,
        [number(58, 64), message(11, [number(11, 1), number(31, 3)])],
    );
    let interned = message(
        12,
        [
            entry(2, 1, first_name),
            entry(1, 1, "gfx"),
            entry(3, 1, "size"),
        ],
    );
    packet([number(13, 1), message(6, clocks), defaults, interned])
}

pub fn compressed(packets: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(packets).unwrap();
    message(1, [bytes(50, encoder.finish().unwrap())])
}

/// The boot clock is 1,000 ns ahead of the monotonic one.
pub fn sample() -> Vec<u8> {
    let clock = |id, time| message(1, [number(1, id), number(2, time)]);
    let declared = message(
        7,
        [
            bytes(1, "depth"),
            bytes(2, ".perfetto.protos.TrackEvent"),
            number(3, 1000),
            number(5, 17),
        ],
    );
    let annotations = [
        message(4, [number(1, 1), number(4, -5_i64 as u64)]),
        message(
            4,
            [
                bytes(10, "tree"),
                message(
                    11,
                    [
                        bytes(10, "list"),
                        message(12, [number(2, 1)]),
                        message(12, [bytes(6, "é")]),
                    ],
                ),
            ],
        ),
    ];
    let switches = [
        bytes(5, "main"),
        bytes(5, "other"),
        packed(1, [500, 20_000]),
        packed(2, [0, 2]),
        packed(3, [11, 12]),
        packed(6, [0, 1]),
    ];
    let wakings = [
        packed(7, [20_000]),
        packed(8, [12]),
        packed(9, [2]),
        packed(10, [120]),
        packed(11, [1]),
    ];
    let marker = message(
        2,
        [
            number(1, 3000),
            number(2, 11),
            message(3, [bytes(2, "C|10|queue|4\n")]),
        ],
    );
    [
        packet([message(
            6,
            [
                clock(6, 1000),
                clock(3, 0),
                clock(1, 1_700_000_000_000_000_000),
            ],
        )]),
        packet([bytes(33, "org.chromium.trace_metadata")]),
        packet([message(2, [message(1, [number(1, 10), bytes(3, "app")])])]),
        packet([message(
            60,
            [number(1, 1), message(4, [number(1, 10), number(2, 11)])],
        )]),
        packet([message(60, [number(1, 2), number(5, 1), bytes(2, "jobs")])]),
        packet([message(
            60,
            [
                number(1, 3),
                number(5, 1),
                message(8, [number(1, 1), number(4, 10), number(5, 1)]),
            ],
        )]),
        restart(0, "frame"),
        event(
            1,
            1,
            [
                number(10, 1),
                number(3, 1),
                packed(36, [9]),
                number(12, 2),
                annotations.concat(),
                number(1000, 3),
            ],
        ),
        // A time on another clock does not move the sequence's own.
        packet([
            number(8, 4000),
            number(58, 3),
            message(11, [number(9, 3), bytes(23, "tick")]),
        ]),
        compressed(&event(5, 2, [number(12, 3)])),
        restart(10_000, "job"),
        event(1, 1, [number(10, 1), number(11, 2), packed(42, [9])]),
        event(2, 2, [number(11, 2)]),
        event(1, 4, [number(11, 4), number(30, 8)]),
        packet([message(60, [number(1, 4), bytes(2, "late"), bytes(8, "")])]),
        packet([number(42, 1)]),
        event(1, 3, [number(10, 1)]),
        message(
            1,
            [message(
                1,
                [
                    number(1, 2),
                    marker,
                    message(4, [switches.concat(), wakings.concat()]),
                ],
            )],
        ),
        packet([message(72, [message(1, [message(1, [declared])])])]),
    ]
    .concat()
}

#[test]
fn track_events_follow_their_sequences_state_and_clocks() {
    let feed = load(sample());
    assert_eq!(feed.anomalies(), [("lost_events", 2)]);
    assert_eq!(
        feed.select(Table::Intervals, "thread ts dur name category args"),
        [
            r#"main 2000 5000 frame gfx {"size":-5,"tree":{"list":[true,"é"]},"depth":-2}"#,
            "jobs 12000 2000 job - -"
        ]
    );
    assert_eq!(feed.flows(), ["frame>job"]);
    assert_eq!(
        feed.select(Table::Events, "ts name"),
        ["5000 tick", "20000 sched_waking"]
    );
    assert_eq!(
        feed.select(Table::Samples, "ts name value"),
        [
            "2000 thread_time 20.0",
            "7000 thread_time 50.0",
            "15000 late 8.0",
            "3000 queue 4.0"
        ]
    );
    let about = &feed.description;
    assert_eq!(
        (about.clock.as_deref(), about.wall_offset),
        (Some("boottime"), Some(1_700_000_000_000_000_000 - 1000))
    );
    let jobs = about
        .feedlets
        .iter()
        .find(|feedlet| feedlet.name == "jobs")
        .unwrap();
    assert_eq!(
        (jobs.process.as_deref(), jobs.pid, jobs.tid),
        (Some("app"), Some(10), Some(11))
    );
}

#[test]
fn compact_switches_tell_who_left_and_who_woke() {
    assert_eq!(
        load(sample()).select(Table::States, "thread ts state cpu waker"),
        ["main 500 running 2 -", "other 20000 runnable - main"]
    );
}

#[test]
fn a_cut_trace_keeps_its_whole_packets() {
    let whole = sample();
    let feed = load(&whole[..whole.len() - 3]);
    assert_eq!(feed.anomalies(), [("lost_events", 2), ("truncated", 1)]);
    assert!(feed.select(Table::Intervals, "args")[0].ends_with(r#""field_1000":3}"#));
}
