//! Formats, clocks and exports through the real program. The readers' own tests are in `ingest`.

mod round_trip;

use crate::support::{Tine, files_in, in_checkout};

const SPANS: &str = r#"{"resourceSpans":[{"scopeSpans":[{"spans":[
{"traceId":"01","spanId":"01","name":"request","startTimeUnixNano":"1790000000000000001","endTimeUnixNano":"1790000000000000900"},
{"traceId":"01","spanId":"02","parentSpanId":"01","name":"left","startTimeUnixNano":"1790000000000000100","endTimeUnixNano":"1790000000000000500"},
{"traceId":"01","spanId":"03","parentSpanId":"01","name":"right","startTimeUnixNano":"1790000000000000300","endTimeUnixNano":"1790000000000000950",
 "links":[{"traceId":"01","spanId":"02"}]}]}]}]}"#;

/// ```text
///        0    10   20   30   40   50
/// main   [------------------------- … never ends
/// first  [---------)
/// early  [----)
/// send             [--)
/// work                  [----)         on another thread
/// late                       [----)
/// ```
const CALLS: &str = r#"[
{"ph":"B","name":"main","pid":1,"tid":1,"ts":0},
{"ph":"X","name":"first","pid":1,"tid":1,"ts":0,"dur":20,"bind_id":1,"flow_out":true},
{"ph":"X","name":"early","pid":1,"tid":1,"ts":0,"dur":10,"bind_id":2,"flow_out":true},
{"ph":"X","name":"send","pid":1,"tid":1,"ts":20,"dur":5.001,"args":{"to":"é"}},
{"ph":"X","name":"work","pid":1,"tid":2,"ts":30,"dur":10,"bind_id":1,"flow_in":true},
{"ph":"X","name":"late","pid":1,"tid":1,"ts":40,"dur":10,"bind_id":2,"flow_in":true},
{"ph":"C","name":"heap","pid":1,"ts":1,"args":{"used":1}},
{"ph":"C","name":"heap","pid":1,"ts":5,"args":{"used":2}},
{"ph":"C","name":"heap","pid":1,"ts":35,"args":{"used":"NaN"}},
{"ph":"C","name":"heap","pid":1,"ts":40,"args":{"used":4}},
{"ph":"i","name":"tick","pid":1,"tid":1,"ts":10}]"#;

fn with(files: &[(&str, &str)]) -> Tine {
    let tine = Tine::new();
    for (name, text) in files {
        tine.write(name, text);
        tine.ok(&["ingest", name]);
    }
    tine
}

#[test]
fn a_window_keeps_what_meets_it() {
    let tine = with(&[("calls.json", CALLS)]);
    tine.ok(&[
        "export",
        "calls",
        "--from",
        "10000",
        "--to",
        "+40us",
        "-o",
        "cut.json.gz",
    ]);
    tine.ok(&["ingest", "--strict", "cut.json.gz"]);
    assert_eq!(
        tine.rows("SELECT name, ts, dur, depth, unfinished, args->>'to' FROM intervals WHERE feed = 'cut' ORDER BY ts, depth"),
        ["main,0,50000,0,true,", "first,0,20000,1,false,", "send,20000,5001,1,false,é", "work,30000,10000,0,false,"]
    );
    assert_eq!(
        tine.rows("SELECT name, ts, value FROM samples WHERE feed = 'cut' ORDER BY ts"),
        ["heap used,5000,2", "heap used,35000,NaN"]
    );
    assert_eq!(
        tine.rows("SELECT name FROM events WHERE feed = 'cut'"),
        ["tick"]
    );
    assert_eq!(
        tine.rows("SELECT a.name, b.name FROM flows f JOIN intervals a ON a.feed = f.feed AND a.id = from_id JOIN intervals b ON b.feed = f.feed AND b.id = to_id WHERE f.feed = 'cut'"),
        ["first,work"]
    );
    assert!(
        tine.error(&["export", "calls", "--from", "1s", "-o", "cut.json"])
            .contains("runs from ts 0 to 50000")
    );
    assert!(
        tine.error(&["export", "cals", "-o", "cut.json"])
            .contains("calls")
    );
    assert!(!tine.path("cut.json").exists());
}

#[test]
fn an_export_reads_back_equal() {
    let tine = with(&[("calls.json", CALLS), ("spans.json", SPANS)]);
    let recording = in_checkout("ingest/src/tests/bank-g1.jfr.zst");
    tine.ok(&["ingest", recording.to_str().unwrap()]);
    tine.ok(&["sql", "ALTER FEED spans SHIFT '5ms'"]);
    for feed in ["calls", "spans", "bank-g1"] {
        tine.ok(&["export", feed, "-o", "copy.json"]);
        tine.ok(&["ingest", "--strict", "--replace", "copy.json"]);
        round_trip::assert_equal(&tine, feed, "copy", feed);
    }
}

#[test]
fn viewers_get_small_times_and_threads_on_which_intervals_nest() {
    let tine = Tine::new();
    tine.write("spans.json", SPANS);
    let trace: serde_json::Value =
        serde_json::from_str(&tine.ok(&["export", "spans.json", "-o", "-"])).unwrap();
    let slices: Vec<_> = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|record| record["ph"] == "X")
        .collect();
    assert_eq!(
        slices
            .iter()
            .map(|slice| slice["ts"].as_f64().unwrap())
            .collect::<Vec<_>>(),
        [0.001, 0.1, 0.3]
    );
    assert!(slices[0]["tid"] == slices[1]["tid"] && slices[1]["tid"] != slices[2]["tid"]);
}

#[test]
fn ranks_from_a_folder_join_on_the_wall_clock() {
    let tine = Tine::new();
    for rank in 0..64_i64 {
        // Each counts from another second, and all are in the same step at the same moment.
        let (base, ts) = (
            1_790_000_000_000_000_000 + rank * 1_000_000_000,
            (64 - rank) * 1_000_000,
        );
        let step =
            format!(r#"{{"ph":"X","name":"step","pid":1,"tid":1,"ts":{ts}.{rank:03},"dur":100}}"#);
        let trace = format!(
            r#"{{"schemaVersion":1,"traceName":"t","traceEvents":[{step}],"baseTimeNanoseconds":{base}}}"#
        );
        tine.write(format!("run/rank{rank}/trace.json"), trace);
    }
    tine.write("run/notes.csv", "rank,host\n0,a\n1,b\n");
    tine.ok(&["ingest", "run"]);
    assert_eq!(
        tine.rows(
            "SELECT count(*), count(DISTINCT feed_group), max(start_ts) - min(start_ts) FROM feeds"
        ),
        ["64,1,63"]
    );
    assert_eq!(
        tine.rows("SELECT min(ts), count(*) FROM intervals WHERE feed = 'rank7/trace'"),
        ["1790000064000000007,1"]
    );
}

#[test]
fn feeds_on_other_clocks_are_apart_until_they_are_synchronised() {
    let kernel = |wall_ms: i64| {
        let line = |time: &str, text: &str| {
            format!("app-1 [000] .... {time}: tracing_mark_write: {text}\n")
        };
        line(
            "5.000000",
            &format!("trace_event_clock_sync: realtime_ts={wall_ms}"),
        ) + &line("5.000000", "B|1|draw")
            + &line("5.000001", "E")
    };
    let profile = r#"{"nodes":[{"id":1,"callFrame":{"functionName":"f"}}],"startTime":5000000,"samples":[1],"timeDeltas":[1]}"#;
    let tine = with(&[
        ("kernel.txt", &kernel(1_790_000_000_000)),
        ("other-boot.txt", &kernel(1_780_000_000_000)),
        ("node.cpuprofile", profile),
        ("spans.json", SPANS),
        ("own.csv", "ts,x\n5000000000,1\n"),
    ]);
    let groups =
        "SELECT string_agg(feed, ' ' ORDER BY feed) FROM feeds GROUP BY feed_group ORDER BY 1";
    assert_eq!(
        tine.rows(groups),
        ["kernel node", "other-boot", "own", "spans"]
    );
    // The profile has no tie to the wall clock but that of its group.
    tine.ok(&["sql", "ALTER FEED spans SYNC TO node"]);
    assert_eq!(
        tine.rows(groups),
        ["kernel node spans", "other-boot", "own"]
    );
    assert_eq!(
        tine.rows("SELECT ts FROM intervals WHERE name = 'request'"),
        ["5000000001"]
    );
    assert!(
        tine.error(&["sql", "ALTER FEED own SYNC TO kernel"])
            .contains("no tie to the wall clock")
    );
}

#[test]
fn a_table_is_refused_until_an_option_settles_it() {
    let tine = Tine::new();
    tine.write("runs.csv", b"host;dur\xe9e;when\nalpha;1,5;7\nbeta;2;7\n");
    assert!(
        tine.error(&["ingest", "runs.csv"])
            .contains("--time-column")
    );
    assert!(
        tine.error(&["ingest", "runs.csv", "--time-column", "when"])
            .contains("--time-unit")
    );
    let summary = tine.ok(&[
        "ingest",
        "runs.csv",
        "--time-column",
        "when",
        "--time-unit",
        "ms",
        "--encoding",
        "windows-1252",
    ]);
    assert!(
        summary.contains(r#"column "when", read as ms"#),
        "{summary}"
    );
    assert_eq!(
        tine.rows("SELECT thread, name, ts, value FROM samples ORDER BY 1"),
        ["alpha,durée,7000000,1.5", "beta,durée,7000000,2"]
    );
}

#[test]
fn tines_own_tables_read_back_from_any_kind_of_file() {
    let tine = with(&[("calls.json", CALLS)]);
    let rows = |feed: &str| {
        tine.rows(&format!("SELECT ts, dur, name, depth, unfinished, thread, args FROM intervals WHERE feed = '{feed}' ORDER BY 1, 2"))
    };
    for file in ["saved.csv", "saved.parquet", "saved.json"] {
        tine.ok(&[
            "sql",
            &format!("COPY (SELECT * FROM intervals WHERE feed = 'calls') TO '{file}'"),
        ]);
        tine.ok(&["ingest", "--strict", "--replace", file]);
        assert_eq!(rows("saved"), rows("calls"), "{file}");
    }
}

#[test]
fn a_refused_file_leaves_the_store_as_it_was() {
    let tine = with(&[("calls.json", CALLS)]);
    let before = files_in(&tine.path("tine-store"));
    let bomb = zstd::encode_all(&[b"PERFILE2", &vec![0; 80 << 20][..]].concat()[..], 1).unwrap();
    let false_length = b"\x0a\x02\x40\x01\x0a\xff\xff\xff\xff\xff\x01\x40\x01".to_vec();
    let deep = format!("{{\"resourceSpans\":{}", "[".repeat(1 << 20)).into_bytes();
    for source in [
        bomb,
        false_length,
        deep,
        b"FLR\0\0\x02".to_vec(),
        b"PAR1\xff\xff\xff\x7fPAR1".to_vec(),
    ] {
        tine.write("bad", source);
        let error = tine.error(&["--memory", "64MB", "ingest", "bad"]);
        assert!(
            error.contains("help:") && error.contains("Nothing was stored"),
            "{error}"
        );
        assert_eq!(files_in(&tine.path("tine-store")), before);
    }
}

#[test]
fn nanoseconds_of_the_size_of_dates_are_not_taken_for_dates() {
    let tine = Tine::new();
    tine.write("calls.csv", "ts,dur\n1000000000,5\n1275790176,7\n");
    assert!(tine.error(&["ingest", "calls.csv"]).contains("--time-unit"));
    tine.ok(&["ingest", "calls.csv", "--time-unit", "ns"]);
    assert_eq!(
        tine.rows("SELECT max(ts + dur) FROM intervals"),
        ["1275790183"]
    );
}
