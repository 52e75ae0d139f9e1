//! The commands, through the real program.

use std::io::Write;
use std::process::Stdio;

use crate::support::{Tine, files_in, in_checkout};

fn calls(count: usize) -> String {
    let call =
        |index| format!(r#"{{"ph":"X","name":"call","pid":1,"tid":1,"ts":{index}0,"dur":2.5}}"#);
    format!(
        "[{}]",
        (1..=count).map(call).collect::<Vec<_>>().join(",\n")
    )
}

fn data_files(tine: &Tine) -> usize {
    files_in(&tine.path("tine-store/intervals")).len()
        + files_in(&tine.path("tine-store/manifests")).len()
}

#[test]
fn ingest_summarises_what_it_stored() {
    let tine = Tine::new();
    tine.write("run.json", calls(3).replace("30,\"dur\":2.5}]", ""));
    let summary = tine.ok(&["ingest", "run.json", "--label", "branch=a=b"]);
    assert!(
        summary.contains("2 intervals on 1 feedlet\n")
            && summary.contains("12.5 µs, ts 10000 to 22500"),
        "{summary}"
    );
    assert_eq!(
        tine.rows("SELECT feed, labels ->> 'branch', end_ts FROM feeds"),
        ["run,a=b,22500"]
    );
    let kind = &tine.rows("SELECT kind FROM anomalies")[0];
    assert!(
        summary.contains(&format!("anomalies: 1 {kind}")),
        "{summary}"
    );
    assert!(
        tine.error(&["ingest", "run.json", "--strict", "--feed", "other"])
            .contains("Nothing was stored")
    );
}

#[test]
fn a_taken_name_keeps_its_content_unless_replaced() {
    let tine = Tine::new();
    tine.write("run.json", calls(1));
    tine.write(
        "run.json.zst",
        zstd::encode_all(calls(1).as_bytes(), 1).unwrap(),
    );
    tine.write("new/run.json", calls(2));
    tine.ok(&["ingest", "run.json"]);
    assert!(
        tine.ok(&["ingest", "run.json.zst"])
            .contains("already has this content")
    );
    assert!(
        tine.error(&["ingest", "new/run.json"])
            .contains("--replace")
    );
    assert_eq!(
        (
            tine.rows("SELECT count(*) FROM intervals"),
            data_files(&tine)
        ),
        (vec!["1".into()], 2)
    );
    tine.ok(&["ingest", "new/run.json", "--replace"]);
    assert_eq!(tine.rows("SELECT count(*) FROM intervals"), ["2"]);
}

#[test]
fn a_file_that_is_no_trace_stores_nothing() {
    let tine = Tine::new();
    tine.write("package.json", r#"{"name": "app"}"#);
    let message = tine.error(&["ingest", "package.json"]);
    assert!(
        message.contains("package.json") && message.contains("trace"),
        "{message}"
    );
    assert!(
        tine.error(&["ingest", "absent.json"])
            .contains("cannot read absent.json")
    );
    assert_eq!(tine.rows("SELECT count(*) FROM feeds"), ["0"]);
    assert!(!tine.path("tine-store").exists());
}

#[test]
fn a_folder_gives_a_feed_for_each_trace() {
    let tine = Tine::new();
    tine.write("runs/a/trace.json", calls(1));
    tine.write("runs/b/trace.json", calls(2));
    tine.write("runs/notes.txt", "slow today");
    tine.ok(&["ingest", "runs"]);
    // The store is below this folder, and its files are no traces.
    tine.ok(&["ingest", "."]);
    assert_eq!(
        tine.rows("SELECT feed, count(*) FROM intervals GROUP BY 1 ORDER BY 1"),
        ["a/trace,1", "b/trace,2"]
    );
}

#[test]
fn processes_that_write_at_once_all_land_and_one_wins_a_name() {
    let tine = Tine::new();
    let children: Vec<_> = (1..=8)
        .map(|index| {
            let (file, feed) = (format!("{index}.json"), format!("feed{}", index.min(5)));
            tine.write(&file, calls(index));
            tine.command(&["ingest", &file, "--feed", &feed])
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
        })
        .collect();
    let landed = children
        .into_iter()
        .zip(1..)
        .filter_map(|(mut child, rows)| child.wait().unwrap().success().then_some(rows));
    let landed: Vec<_> = landed.map(|rows: u32| rows.to_string()).collect();
    assert_eq!(landed.len(), 5);
    assert_eq!(
        tine.rows("SELECT count(id) FROM intervals GROUP BY feed ORDER BY feed"),
        landed
    );
    assert_eq!(data_files(&tine), 10);
}

#[test]
fn a_killed_ingest_leaves_no_feed() {
    let tine = Tine::new();
    let mut child = tine
        .command(&["ingest", "-"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(calls(20_000).trim_end_matches(']').as_bytes())
        .unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(tine.rows("SELECT count(*) FROM feeds"), ["0"]);
}

#[test]
fn a_damaged_file_is_an_error_that_names_its_feed() {
    let tine = Tine::with_feeds();
    for file in files_in(&tine.path("tine-store/samples")) {
        let mut bytes = std::fs::read(&file).unwrap();
        bytes[4..200].iter_mut().for_each(|byte| *byte ^= 1);
        std::fs::write(file, bytes).unwrap();
    }
    let message = tine.error(&["sql", "SELECT * FROM samples WHERE feed = 'audio'"]);
    assert!(
        message.contains("feed \"audio\"") && message.contains(".parquet is damaged"),
        "{message}"
    );
    assert_eq!(
        tine.rows("SELECT count(dur) FROM intervals WHERE name = 'Beat'"),
        ["670"]
    );
}

#[test]
fn sql_runs_straight_on_files_and_leaves_nothing_behind() {
    let tine = Tine::new();
    tine.write("run.json", calls(3));
    let script =
        "-- wie viele?\r\nSELECT count(*) AS \"größe\" FROM intervals;\r\nSELECT 'a;b' AS x";
    let utf16: Vec<_> = "\u{feff}"
        .encode_utf16()
        .chain(script.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    tine.write("scratch/.keep", "");
    for bytes in [script.as_bytes(), &utf16] {
        tine.write("count.sql", bytes);
        let output = tine
            .command(&["sql", "-f", "count.sql", "run.json"])
            .env("TMPDIR", tine.path("scratch"))
            .output()
            .unwrap();
        assert_eq!(
            String::from_utf8_lossy(&output.stdout),
            "größe\n-----\n    3\n\nx\n---\na;b\n"
        );
    }
    assert_eq!(tine.path("scratch").read_dir().unwrap().count(), 1);
    assert!(!tine.path("tine-store").exists());
}

#[cfg(unix)]
#[test]
fn a_terminated_query_leaves_nothing_behind() {
    let tine = Tine::new();
    tine.write("run.json", calls(3));
    tine.write("scratch/.keep", "");
    let endless = "SELECT 1; SELECT sum(n) FROM generate_series(1, 1000000000000) t(n)";
    let mut query = tine.command(&["sql", endless, "run.json"]);
    let query = query.env("TMPDIR", tine.path("scratch"));
    let mut query = query.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut output = query.stdout.take().unwrap();
    std::io::Read::read_exact(&mut output, &mut [0]).unwrap();
    let left = || tine.path("scratch").read_dir().unwrap().count() - 1;
    let before = left();
    let kill = format!("kill {}", query.id());
    std::process::Command::new("sh")
        .args(["-c", &kill])
        .status()
        .unwrap();
    assert_eq!(
        (query.wait().unwrap().code(), before > 0, left()),
        (Some(143), true, 0)
    );
}

#[test]
fn each_format_keeps_every_value() {
    let tine = Tine::new();
    let sql = "SELECT 9007199254740993 AS n, NULL AS n, '' AS empty, 'a,\"b' AS text, '=1+1' AS formula, avg(3), 'NaN'::float AS nan, [1, 2] AS list";
    assert_eq!(
        tine.ok(&["sql", sql, "--format", "json"]),
        "[{\"n\":9007199254740993,\"n_2\":null,\"empty\":\"\",\"text\":\"a,\\\"b\",\"formula\":\"=1+1\",\"avg\":3,\"nan\":\"NaN\",\"list\":[1,2]}]\n"
    );
    assert_eq!(
        tine.rows(sql),
        ["9007199254740993,,\"\",\"a,\"\"b\",'=1+1,3,NaN,\"[1, 2]\""]
    );
    assert_eq!(
        tine.ok(&["sql", "SELECT '=1' AS a", "--format", "csv", "--raw"]),
        "a\n=1\n"
    );
    assert_eq!(
        tine.ok(&["sql", "SELECT 1 WHERE false", "--format", "json"]),
        "[]\n"
    );
    assert_eq!(
        tine.ok(&["sql", "SELECT chr(27) || '[2J' AS a"]),
        "a\n---------\n\\u{1b}[2J\n"
    );

    tine.ok(&[
        "sql",
        &format!("COPY ({sql}) TO 'rows.arrow'; COPY ({sql}) TO 'rows.parquet'"),
    ]);
    let file = std::fs::File::open(tine.path("rows.arrow")).unwrap();
    assert_eq!(
        arrow::ipc::reader::FileReader::try_new(file, None)
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .num_columns(),
        8
    );
    assert!(
        std::fs::read(tine.path("rows.parquet"))
            .unwrap()
            .ends_with(b"PAR1")
    );
}

#[test]
fn a_failed_query_leaves_the_output_file_as_it_was() {
    let tine = Tine::new();
    tine.ok(&["sql", "SELECT 1 AS a", "-o", "out.csv"]);
    tine.error(&["sql", "SELECT 1 / 0", "-o", "out.csv"]);
    assert_eq!(
        std::fs::read_to_string(tine.path("out.csv")).unwrap(),
        "a\n1\n"
    );
    assert_eq!(files_in(&tine.path("")).len(), 1);
}

#[test]
fn an_error_points_at_its_place() {
    let message = Tine::new().error(&["sql", "SELECT 1;\nSELECT ts, nmae FROM intervals"]);
    let expected = "error: column \"nmae\" does not exist\n  line 2: SELECT ts, nmae FROM intervals\n                     ^\n  help: did you mean \"name\"?\n";
    assert_eq!(message, expected);
}

#[test]
fn long_statements_run_or_are_refused_but_never_crash() {
    let tine = Tine::new();
    let run = |sql: String| {
        tine.write("long.sql", sql);
        let output = tine.run(&["sql", "-f", "long.sql", "--format", "csv"]);
        String::from_utf8_lossy(if output.status.success() {
            &output.stdout
        } else {
            &output.stderr
        })
        .into_owned()
    };
    assert_eq!(
        run(format!("SELECT 0{} AS n", "+1".repeat(200))),
        "n\n200\n"
    );
    assert_eq!(
        run(format!(
            "SELECT count(*) FROM intervals WHERE ts IN (0{})",
            ",-1".repeat(3_000)
        )),
        "count\n0\n"
    );
    for link in [
        "+1",
        " OR true",
        "::int",
        " UNION ALL SELECT 1",
        " IS NULL",
        "[1]",
    ] {
        assert!(
            run(format!("SELECT 1{}", link.repeat(100_000))).contains("chains more than"),
            "{link}"
        );
    }
    assert!(
        run(format!("SELECT {}1{}", "(".repeat(1000), ")".repeat(1000))).starts_with("error: ")
    );
}

/// The exit status of a command whose reader has left, as `head` does.
fn unread(tine: &Tine, args: &[&str]) -> Option<i32> {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = tine.command(args);
    command.stdout(writer.try_clone().unwrap()).stderr(writer);
    command.status().unwrap().code()
}

#[test]
fn a_closed_pipe_ends_the_output_but_not_the_work() {
    let tine = Tine::new();
    tine.write("runs/a.json", calls(40));
    tine.write("runs/b.json", calls(40).replace("2.5", "9.5"));
    tine.write("runs/a.txt", "no trace");
    assert_eq!(unread(&tine, &["ingest", "runs"]), Some(0));
    let script = "SELECT * FROM intervals; CREATE TABLE t AS SELECT count(*) FROM feeds";
    assert_eq!(unread(&tine, &["sql", script]), Some(0));
    assert_eq!(tine.rows("SELECT * FROM t"), ["2"]);
    assert_eq!(unread(&tine, &["sql", "SELECT 1; ASSERT false"]), Some(1));
    let gate = ["diff", "runs/a.json", "runs/b.json", "--fail-on-regression"];
    assert_eq!(unread(&tine, &gate), Some(1));
    assert_eq!(unread(&tine, &["sql", "SELECT nope"]), Some(2));
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let (tine, (reader, writer)) = (Tine::with_feeds(), std::io::pipe().unwrap());
    drop(reader);
    let mut command = tine.command(&["sql", "SELECT * FROM samples"]);
    let output = command.stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}

#[test]
fn a_slip_earns_its_remedy_and_harms_nothing() {
    let tine = Tine::new();
    tine.write("run.json", calls(3));
    tine.write("runs/bare", calls(2));
    tine.write("query.sql", "SELECT 1");
    tine.ok(&["ingest", "run.json"]);
    let files = files_in(&tine.path(""));
    for (line, remedy) in [
        ("run.json", "tine serve run.json"),
        ("sql|run.json|SELECT 1", "the SQL goes before the traces"),
        ("sql|query.sql", "-f FILE.sql"),
        ("sql|absent.json", "cannot read absent.json"),
        ("sql|SELECT 1|run", "run is a feed, not a file"),
        ("sql|SELECT 1|-o|out.xlsx", "give --format"),
        ("sql|SELECT 1|run.json|-o|./run.json", "overwrite its input"),
        (
            "sql|-f|query.sql|--format|csv|-o|query.sql",
            "overwrite its input",
        ),
        ("export|run.json|-o|run.json", "overwrite its input"),
        ("run|query.sql|--junit|query.sql", "overwrite its input"),
        ("run|run.json|query.sql", "tine run FILE.sql [TRACE]"),
        ("report|absent.jfr", "cannot read absent.jfr"),
        ("report|runs", "runs is a folder"),
        ("diff|absent.json|run.json", "cannot read absent.json"),
        ("diff|runs|rnus", "and rnus is not"),
        (
            "demo|--out|run.json/figures",
            "cannot make run.json/figures",
        ),
    ] {
        let message = tine.error(&Vec::from_iter(line.split('|')));
        assert!(message.contains(remedy), "{line}: {message}");
    }
    assert_eq!(files_in(&tine.path("")), files);
    assert!(
        tine.ok(&["export", "runs/bare", "-o", "-"])
            .contains("call")
    );
}

#[test]
fn an_empty_answer_comes_with_its_likely_cause() {
    let tine = Tine::with_feeds();
    let misspelt = "SELECT dur FROM intervals WHERE feed = 'basci'";
    let plot = ["plot", "histogram", misspelt, "-o", "f.svg"];
    for (args, cause) in [
        (&["sql", misspelt][..], "did you mean \"basic\""),
        (
            &["sql", misspelt, "--store", "absent"],
            "no store at absent",
        ),
        (&plot, "did you mean \"basic\""),
        (&plot, "nothing to draw"),
    ] {
        let output = tine.run(args);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && said.contains(cause), "{said}");
    }
}

#[test]
fn a_report_says_where_threads_were_blocked() {
    let (tine, trace) = (Tine::new(), in_checkout("examples/traces/bank-g1.jfr"));
    tine.ok(&["report", &trace.to_string_lossy()]);
    let page = std::fs::read_to_string(tine.path("report.html")).unwrap();
    for part in [
        "<td>lock</td><td>demo.Bank.post</td>",
        "What the blocked threads waited for",
    ] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn plot_copy_and_figure_draw_the_same() {
    let tine = Tine::with_feeds();
    let query = "SELECT dur, name FROM intervals WHERE feed = 'basic'";
    tine.ok(&[
        "plot",
        "histogram",
        query,
        "--log-y",
        "--title",
        "<a & b>",
        "-o",
        "plot.svg",
    ]);
    let svg = std::fs::read_to_string(tine.path("plot.svg")).unwrap();
    assert!(svg.contains("&lt;a &amp; b&gt;") && svg.contains("Request"));
    assert_eq!(
        tine.ok(&[
            "sql",
            &format!("COPY ({query}) TO STDOUT (FIGURE histogram, LOG_Y, TITLE '<a & b>')")
        ]),
        svg
    );
    let sql = format!(
        "WITH calls AS ({query}) SELECT svg FROM figure('histogram', calls, log_y => true, title => '<a & b>')"
    );
    let rows: serde_json::Value =
        serde_json::from_str(&tine.ok(&["sql", &sql, "--format", "json"])).unwrap();
    assert_eq!(rows[0]["svg"], svg);

    let trace = in_checkout("tests/traces/basic.trace")
        .display()
        .to_string();
    for (file, magic) in [
        ("f.png", &b"\x89PNG"[..]),
        ("f.pdf", b"%PDF"),
        ("f.html", b"<!"),
    ] {
        tine.ok(&[
            "plot",
            "timeseries",
            "SELECT * FROM samples",
            &trace,
            "-o",
            file,
        ]);
        assert!(
            std::fs::read(tine.path(file)).unwrap().starts_with(magic),
            "{file}"
        );
    }
    assert!(
        tine.error(&["plot", "histogramm", query, "-o", "f.svg"])
            .contains("histogram")
    );
    assert!(
        tine.error(&["plot", "histogram", query, "-o", "f.bmp"])
            .contains(".svg")
    );
}

#[test]
fn the_demo_draws_its_figures_and_can_run_again() {
    let tine = Tine::new();
    assert!(tine.ok(&["demo"]).contains("modelled"));
    let printed = tine.ok(&["demo"]);
    assert!(
        std::fs::read_to_string(tine.path("tine-demo/figure1.svg"))
            .unwrap()
            .contains("Sweep")
    );
    let suggested = printed
        .lines()
        .find_map(|line| line.strip_prefix("  tine sql \""))
        .unwrap();
    assert!(
        tine.rows(suggested.trim_end_matches('"'))
            .contains(&"Beat,670,671 µs".to_owned())
    );
}
