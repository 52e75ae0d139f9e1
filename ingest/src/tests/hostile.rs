//! Sources that claim or expand to far more than they hold are refused, or cut short, quickly.

use std::io::Write;

use tine_schema::Table;

use super::proto::{bytes, message, number};
use super::{jfr, load, perf, perfetto, profiles, roomy, tables, try_load};
use crate::Options;
use crate::builder::Budget;

#[track_caller]
fn assert_refused(source: impl AsRef<[u8]>, cause: &str) {
    let budget = Budget {
        record: 4 << 20,
        ..roomy()
    };
    let error = try_load(source.as_ref(), budget, &Options::default())
        .map(|feed| feed.description)
        .unwrap_err()
        .to_string();
    assert!(error.contains(cause) && error.contains("help:"), "{error}");
}

fn overwritten(mut source: Vec<u8>, offset: usize, with: &[u8]) -> Vec<u8> {
    source[offset..offset + with.len()].copy_from_slice(with);
    source
}

#[test]
fn false_lengths() {
    let huge_record = [&[0x0a][..], &[0xff; 8], &[0x3f, 0x40, 0x01]].concat();
    assert_refused(
        [perfetto::sample(), huge_record].concat(),
        "claims more than",
    );
    assert_refused(
        [perfetto::sample(), b"not a packet".into()].concat(),
        "head -c",
    );
    assert_refused(
        overwritten(jfr::sample(), 24, &[0x7f; 8]),
        "lacks its metadata",
    );
    assert_refused(
        overwritten(perf::sample(), 32, &[0x7f; 8]),
        "does not describe the events",
    );
    assert_refused(
        overwritten(perf::sample(), 286, &[0; 2]),
        "shorter than its header",
    );
    let parquet = tables::parquet();
    assert_refused(
        overwritten(parquet.clone(), parquet.len() - 8, &[0x7f; 4]),
        "as Parquet",
    );
    assert_refused(
        [
            profiles::pprof(["samples", "cpu"]),
            vec![0x32, 0xff, 0xff, 0x7f],
        ]
        .concat(),
        "cut short",
    );
}

#[test]
fn bombs() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(format!("ts,x\n1,{}", "1".repeat(9 << 20)).as_bytes())
        .unwrap();
    assert_refused(gzip.finish().unwrap(), "a record takes more than");
    let blank = zstd::encode_all(&vec![b' '; 80 << 20][..], 1).unwrap();
    assert_refused(
        [
            zstd::encode_all(&b"PERFILE2"[..], 1).unwrap(),
            blank.clone(),
        ]
        .concat(),
        "expands to over",
    );
    assert_refused(
        perfetto::compressed(&vec![0; 5 << 20]),
        "expands to more than",
    );
    assert_refused(perf::pipe(&perf::record(81, 0, &blank)), "expands to over");
}

#[test]
fn references_to_something_large() {
    let text = message(
        12,
        [message(29, [number(1, 1), bytes(2, vec![b'x'; 1 << 17])])],
    );
    let event = message(
        1,
        [
            number(8, 1),
            message(
                11,
                [number(9, 3), message(4, [bytes(10, "k"), number(17, 1)])],
            ),
        ],
    );
    let mut recorded = [event.clone(), message(1, [text])].concat();
    recorded.extend(event.repeat(5000));
    assert_refused(recorded, "expands to over");
}

#[test]
fn deep_nesting() {
    let annotation = (0..2000).fold(number(4, 1), |inner, _| bytes(12, inner));
    let event = message(
        11,
        [number(9, 3), message(4, [bytes(10, "deep"), annotation])],
    );
    let feed = load(message(1, [number(8, 1), event]));
    assert_eq!(
        (feed.rows(Table::Events).len(), feed.anomalies()),
        (1, vec![("cut_value", 1)])
    );

    let groups = b"\x35\x00\x18\x01a\x15\x02\x00".repeat(1 << 18);
    let footer = [&b"\x15\x02\x19\xfc\x80\x80\x10"[..], &groups].concat();
    let size = (footer.len() as u32).to_le_bytes();
    assert_refused(
        [&b"PAR1"[..], &footer, &size, b"PAR1"].concat(),
        "too large or deep",
    );

    let value = r#"{"arrayValue":{"values":["#.repeat(20_000);
    assert_refused(
        format!(r#"{{"resourceSpans":[{{"resource":{{"attributes":[{{"value":{value}"#),
        "no whole record",
    );
    assert_refused(
        format!(r#"{{"nodes":[{{"callFrame":{{"x":{}"#, "[".repeat(100_000)),
        "not a whole CPU profile",
    );
    let feed = load(format!(
        "{{\"ts\":1,\"x\":1}}\n{}\n",
        "{\"a\":".repeat(100_000)
    ));
    assert_eq!(feed.anomalies(), [("malformed_record", 1)]);
    let cycle = load(profiles::CPUPROFILE.replace(r#""url":""}}"#, r#""url":""},"children":[2]}"#));
    assert_eq!(cycle.rows(Table::Stacks).len(), 3);
}
