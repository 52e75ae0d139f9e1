//! Damaged sources never panic, and read the same under any budget.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;
use tine_schema::Table;

use super::{
    cramped, jfr, kernel, load, otlp, perf, perfetto, profiles, roomy, seeded, tables, try_load,
    tuningfork,
};
use crate::Options;
use crate::builder::Budget;

const CHROME: &str = r#"{"before":{"a":[1,"]"]},"traceEvents":[
{"ph":"M","name":"thread_name","pid":1,"tid":2,"args":{"name":"main"}},
{"ph":"X","name":"é\u00e9\ud83c\udfb5","cat":"c","pid":1,"tid":2,"ts":1.5,"dur":9e1,"args":{"a":[{"ph":"i","ts":1}, null]}},
{"ph":"B","name":"b","pid":1,"tid":2,"ts":"3","bind_id":1,"flow_out":true,"args":{"k":1,"l":"\\"}},
{"ph":"s","name":"f","id":7,"pid":1,"tid":2,"ts":4}, {"ph":"E","pid":1,"tid":2,"ts":5,"args":{"k":inf}},
{"ph":"f","name":"f","id":7,"pid":1,"tid":3,"ts":6},
{"ph":"X","name":"x","pid":1,"tid":3,"ts":9223372036854775,"dur":0,"bind_id":1,"flow_in":true},
{"ph":"b","name":"a","id2":{"local":"0x1"},"ts":-9223372036854775},{"ph":"e","name":"a","id2":{"local":"0x1"},"ts":8},
{"ph":"C","name":"c","ts":9,"args":{"x":1,"y":"2.5"}},{"ph":"i","name":"i","ts":9},{"ph":"P","sf":2,"ts":9},
],"stackFrames":{"1":{"name":"main"},"2":{"name":"f","parent":"1"}},"samples":[{"sf":1,"ts":2}],"baseTimeNanoseconds":5}"#;

const INSERTS: &[&[u8]] = &[
    b"",
    b"{",
    b"}",
    b"[",
    b"]",
    b"\"",
    b"\\",
    b",",
    b":",
    b"-",
    b".",
    b"e",
    b"9",
    b"99999999999",
    b"\\u",
    b" ",
    b"\0",
    b"\xff",
    b"\x7f\xff\xff\xff",
    b"\x80\0\0\0",
    b"\0\0\0\x05",
    b"\n",
    b"\x01",
    b"\x7f",
    b"\x80",
    b"\xff\xff\xff\xff\xff\xff\xff\x7f",
];

/// Replaces a few short stretches, and perhaps cuts off the end.
fn damaged(original: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let edits = prop::collection::vec(
        (
            any::<Index>(),
            prop::option::of(0..5_usize),
            select(INSERTS),
        ),
        0..4,
    );
    (edits, prop::option::weighted(0.2, any::<Index>())).prop_map(move |(edits, cut)| {
        let mut bytes = original.clone();
        for (place, length, insert) in edits {
            // Binary formats survive an edit best if it moves nothing.
            let (start, length) = (place.index(bytes.len()), length.unwrap_or(insert.len()));
            bytes.splice(
                start..bytes.len().min(start + length),
                insert.iter().copied(),
            );
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        bytes
    })
}

fn check(bytes: &[u8], budget: Budget) {
    let [plain, cramped] = [roomy(), budget].map(|budget| {
        try_load(bytes, budget, &Options::default()).map_err(|error| error.is_not_a_trace())
    });
    assert_eq!(plain, cramped, "{}", bytes.escape_ascii());
    let Ok(feed) = plain else { return };
    for table in [Table::Intervals, Table::Events] {
        for args in feed
            .select(table, "args")
            .iter()
            .filter(|args| *args != "-")
        {
            serde_json::from_str::<&serde_json::value::RawValue>(args).unwrap();
        }
    }
}

fn other_formats() -> impl Strategy<Value = Vec<u8>> {
    let texts = [
        kernel::FTRACE,
        perf::SCRIPT,
        perf::STAT,
        otlp::JSON,
        profiles::CPUPROFILE,
        tables::CSV,
        tables::JSON_LINES,
    ];
    let binaries = [
        perfetto::sample(),
        perf::sample(),
        perf::compressed_sample(),
        otlp::protobuf(),
        profiles::pprof(["samples", "cpu"]),
        tables::parquet(),
    ];
    select([&texts.map(Vec::from)[..], &binaries].concat()).prop_flat_map(damaged)
}

fn json_value() -> impl Strategy<Value = Value> {
    let text = || prop::collection::vec(any::<char>(), 0..12).prop_map(String::from_iter);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn damaged_chrome(bytes in damaged(CHROME.into()), budget in cramped()) {
        check(&bytes, budget);
    }

    #[test]
    fn damaged_tuningfork(bytes in damaged(tuningfork::sample()), budget in cramped()) {
        check(&bytes, budget);
    }

    #[test]
    fn valid_arguments_are_only_compacted(value in json_value()) {
        let feed = load(format!(r#"[{{"ph":"i","ts":0,"args":[ {value:#} ]}}]"#));
        prop_assert_eq!(feed.select(Table::Events, "args"), [format!("[{value}]")]);
        prop_assert_eq!(feed.anomalies(), []);
    }

    #[test]
    fn times_round_to_the_nearest_nanosecond(digits in any::<u64>(), shift in 0..64_u32, decimals in 0..20_u32) {
        let (digits, scale) = (u128::from(digits >> shift), 10_u128.pow(decimals));
        let nearest = i64::try_from((digits * 2000 + scale) / (2 * scale)).map(|ts| ts.to_string());
        let plain = format!("{}.{:0width$}", digits / scale, digits % scale, width = decimals as usize);
        for spelling in [format!("\"{plain}\""), plain, format!("{digits}e-{decimals}")] {
            let feed = load(format!(r#"[{{"ph":"i","ts":{spelling}}}]"#));
            prop_assert_eq!(feed.select(Table::Events, "ts"), Vec::from_iter(nearest.clone()));
        }
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn damaged_other_formats(bytes in other_formats(), budget in cramped()) {
        check(&bytes, budget);
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn damaged_jfr(bytes in damaged(jfr::sample())) {
        check(&bytes, Budget { threads: 2, chunk: 999, unsorted: 9999, resident: 0, ..roomy() });
    }
}
