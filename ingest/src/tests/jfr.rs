//! `bank-g1.jfr.zst` is OpenJDK 17's recording of four threads that contend, park and sleep.

use tine_schema::Table;

use super::{Feed, load};

pub fn sample() -> Vec<u8> {
    zstd::decode_all(&include_bytes!("bank-g1.jfr.zst")[..]).unwrap()
}

fn total(feed: &Feed, table: Table, (column, value): (&str, &str)) -> (usize, i64) {
    let rows = feed.rows(table).iter().filter(|row| row[column] == value);
    rows.fold((0, 0), |(count, sum), row| {
        (count + 1, sum + row["dur"].parse::<i64>().unwrap())
    })
}

fn change_header(bytes: &mut [u8], offset: usize, change: impl Fn(i64) -> i64) {
    let field: &mut [u8; 8] = (&mut bytes[offset..offset + 8]).try_into().unwrap();
    *field = change(i64::from_be_bytes(*field)).to_be_bytes();
}

#[test]
fn waits_are_intervals_states_and_stacks() {
    let feed = load(sample());
    assert_eq!(feed.anomalies(), []);
    let sleeps = total(&feed, Table::Intervals, ("name", "jdk.ThreadSleep"));
    assert_eq!(sleeps.0, 400);
    assert_eq!(total(&feed, Table::States, ("state", "sleep")), sleeps);
    let stacks = feed.select(Table::Stacks, "kind leaf");
    assert_eq!(
        stacks
            .iter()
            .filter(|stack| *stack == "wait java.lang.Thread.sleep")
            .count(),
        400
    );
    assert!(
        feed.rows(Table::States)
            .iter()
            .any(|row| row["state"] == "lock" && row["waker"] != "-")
    );
    assert!(
        feed.select(Table::Intervals, "name category")
            .contains(&"jdk.ThreadSleep Java Application".into())
    );
    assert!(
        feed.select(Table::Samples, "name")
            .contains(&"jdk.GCHeapSummary heapUsed".into())
    );
    let transfer = feed
        .description
        .event_types
        .iter()
        .find(|kind| kind.name == "demo.Transfer")
        .unwrap();
    let attributes: Vec<_> = transfer
        .attributes
        .iter()
        .map(|attribute| &*attribute.name)
        .collect();
    assert_eq!(attributes, ["memo", "amount", "large", "fee"]);
}

#[test]
fn each_chunk_has_its_own_clock() {
    let mut faster = sample();
    change_header(&mut faster, 32, |start| start + 60_000_000_000);
    change_header(&mut faster, 56, |rate| rate * 3);
    let pauses = |feed: &Feed| total(feed, Table::Intervals, ("name", "jdk.GCPhasePause"));
    let ((count, dur), both) = (pauses(&load(sample())), load([sample(), faster].concat()));
    assert_eq!(pauses(&both).0, 2 * count);
    assert!((pauses(&both).1 - (dur + dur / 3)).abs() <= count as i64);
    let longest = both
        .select(Table::States, "dur")
        .iter()
        .map(|dur| dur.parse::<i64>().unwrap())
        .max();
    assert!(
        longest < Some(5_000_000_000),
        "no state spans the minute between the chunks"
    );
}

#[test]
fn a_cut_file_keeps_its_whole_chunks() {
    let whole = sample();
    let feed = load([&whole, &whole[..1000]].concat());
    assert_eq!(feed.anomalies(), [("truncated", 1)]);
    assert_eq!(feed.tables, load(whole).tables);
}
