//! TuningFork feeds, written here byte by byte.

use tine_schema::Table;

use super::{load, roomy, try_load};
use crate::Options;

fn ints(values: &[i32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_be_bytes())
        .collect()
}

fn text(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&ints(&[bytes.as_ref().len() as i32]), bytes.as_ref()].concat()
}

fn chunk(kind: i32, pieces: &[Vec<u8>]) -> Vec<u8> {
    let body = pieces.concat();
    [
        0xdead_beef_cafe_babe_u64.to_be_bytes().into(),
        ints(&[body.len() as i32, kind]),
        body,
    ]
    .concat()
}

fn event(ticks: i64, kind: i32) -> Vec<u8> {
    [ticks.to_be_bytes().into(), ints(&[kind])].concat()
}

fn definition(id: i32, name: &str, counts: &[i32], attributes: &[&str]) -> Vec<u8> {
    let attributes = attributes
        .iter()
        .flat_map(|name| [text(name), text("")].concat());
    [
        ints(&[id]),
        text(name),
        text(""),
        ints(counts),
        attributes.collect(),
    ]
    .concat()
}

/// Its tick frequency comes late, its last definition lacks two counts, and a chunk is lost.
pub fn sample() -> Vec<u8> {
    let types = [
        ints(&[4]),
        definition(1, "Interval Start: Work", &[0; 4], &[]),
        definition(3, "Point: Load", &[0, 0, 1, 0], &["value"]),
        definition(4, "Order", &[1, 0, 1, 1], &["count", "ratio", "note"]),
        definition(2, "Interval Stop: Work", &[0; 2], &[]),
    ];
    let order = [
        event(7, 4),
        ints(&[-3]),
        f64::NAN.to_be_bytes().into(),
        text(b"\xed\xa0\xbc\xed\xbe\xb5\""),
    ];
    [
        [&crate::tuningfork::MAGIC[..], &ints(&[1, 4, 0])].concat(),
        chunk(3, &[text("org.example"), ints(&[1])]),
        chunk(2, &[ints(&[2, 1, 9, 3, 9]), text("name"), text("main")]),
        chunk(4, &types),
        chunk(
            5,
            &[
                ints(&[9, 0]),
                event(5, 1),
                event(6, 3),
                2.5_f64.to_be_bytes().into(),
                order.concat(),
            ],
        ),
        chunk(
            1,
            &[
                ints(&[2]),
                text("Tick Frequency"),
                text("1000000"),
                text("environment.KEY"),
                text("secret"),
            ],
        ),
        chunk(5, &[ints(&[9, 2]), event(8, 2), event(9, 1), event(12, 2)]),
    ]
    .concat()
}

#[test]
fn prefixes_choose_the_table() {
    let feed = load(sample());
    assert_eq!(
        feed.select(Table::Intervals, "name ts dur"),
        ["Work 5000 3000", "Work 9000 3000"]
    );
    assert_eq!(
        feed.select(Table::Samples, "name ts value"),
        ["Load 6000 2.5"]
    );
    assert_eq!(
        feed.select(Table::Events, "name args"),
        [r#"Order {"count":-3,"ratio":"NaN","note":"🎵\""}"#]
    );
    assert_eq!(feed.anomalies(), [("lost_chunks", 1)]);
    assert_eq!(feed.description.type_space, "org.example");
    assert_eq!(feed.description.feedlets[0].name, "main");
    assert_eq!(
        feed.description.event_types[2].attributes[1].sql_type,
        "double precision"
    );
}

#[test]
fn the_environment_is_kept_only_on_request() {
    for keep_environment in [false, true] {
        let feed = try_load(
            &sample(),
            roomy(),
            &Options {
                keep_environment,
                ..Options::default()
            },
        )
        .unwrap();
        assert_eq!(
            feed.description.properties.contains_key("environment.KEY"),
            keep_environment
        );
    }
}

#[test]
fn a_cut_chunk_keeps_its_whole_events() {
    let bytes = sample();
    let feed = load(&bytes[..bytes.len() - 1]);
    assert_eq!(
        feed.select(Table::Intervals, "ts unfinished"),
        ["5000 false", "9000 true"]
    );
    assert!(feed.anomalies().contains(&("truncated", 1)));
}

#[test]
fn reading_resumes_after_damage() {
    let unknown_type = chunk(5, &[ints(&[9, 3]), event(20, 77), event(21, 1)]);
    let undeclared = chunk(5, &[ints(&[4, 0]), event(30, 1), event(31, 2)]);
    let feed = load(
        [
            sample(),
            unknown_type,
            b"\xde junk \xde\xad".into(),
            undeclared,
        ]
        .concat(),
    );
    assert_eq!(
        feed.select(Table::Intervals, "feedlet ts"),
        ["0 5000", "0 9000", "1 30000"]
    );
    assert_eq!(
        feed.anomalies(),
        [
            ("lost_chunks", 1),
            ("malformed_chunk", 2),
            ("undeclared_feedlet", 1)
        ]
    );
}
