//! `tine run`, `tine report`, packs and stored tables, through the real program.

mod scheduler;

use crate::support::{Tine, files_in};

impl Tine {
    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).expect(name)
    }

    /// The exit status and the standard output.
    fn score(&self, sql: &str, options: &[&str]) -> (i32, String) {
        self.write("scores/score.sql", sql);
        let output = self.run(&[&["run", "scores/score.sql"], options].concat());
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
        )
    }
}

#[test]
fn a_score_writes_every_format_under_its_folder() {
    let tine = Tine::with_feeds();
    let starts = [
        ("txt", "dur"),
        ("csv", "dur\n"),
        ("json", "[{"),
        ("parquet", "PAR1"),
        ("arrow", "ARROW1"),
    ];
    let copies = starts.map(|(format, _)| format!("COPY worst TO 'new/rows.{format}';"));
    let sql = format!(
        "LET n = 1; CREATE TEMP VIEW worst AS SELECT dur FROM slowest ORDER BY dur DESC LIMIT :n;
         {} COPY worst TO :file (FIGURE histogram, TITLE :title); SELECT count(*) FROM worst",
        copies.concat()
    );
    tine.ok(&[
        "sql",
        "CREATE VIEW slowest AS SELECT * FROM gc_pauses('metronome')",
    ]);
    let options = [
        "--out",
        "out",
        "--set",
        "n=3",
        "--set",
        "file=a.svg",
        "--set",
        "title=<b>",
    ];
    assert_eq!(
        tine.score(&sql, &options),
        (0, "count\n-----\n    3\n".into())
    );
    for (format, start) in starts {
        let bytes = std::fs::read(tine.path(format!("out/new/rows.{format}"))).unwrap();
        assert!(
            bytes.trim_ascii_start().starts_with(start.as_bytes()),
            "{format}"
        );
    }
    assert!(tine.read("out/a.svg").contains("&lt;b&gt;"));
}

#[test]
fn a_variable_is_only_ever_a_value() {
    let tine = Tine::new();
    let sql =
        "CREATE VIEW kept AS SELECT :v AS v, :'n' AS text, 1-:n AS number, ':v' AS left_alone;
               COPY (SELECT :v AS v) TO STDOUT (FORMAT json)";
    for hostile in [
        "x'; DROP VIEW kept; --",
        "a\\' OR ''='",
        "$$",
        "1 -- 2",
        "007",
    ] {
        let (status, printed) =
            tine.score(sql, &["--set", &format!("v={hostile}"), "--set", "n=-2"]);
        let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap()[0].take();
        assert_eq!((status, json(&printed)["v"].as_str()), (0, Some(hostile)));
        let kept = tine.ok(&[
            "sql",
            "--format",
            "json",
            "SELECT * FROM kept; DROP VIEW kept",
        ]);
        let expected =
            serde_json::json!({"v": hostile, "text": "-2", "number": 3, "left_alone": ":v"});
        assert_eq!(json(&kept), expected);
    }
}

#[test]
fn a_mistake_in_the_text_or_the_variables_runs_nothing() {
    let tine = Tine::new();
    for (rest, set, message) in [
        ("SELEC 1", "a=1", "line 2"),
        ("SELECT :b", "a=1", "--set b="),
        ("SELECT :limit", "limt=1", "has no value"),
        ("LET limit = 1", "limt=1", "did you mean \"limit\""),
    ] {
        tine.write("score.sql", format!("CREATE TABLE t (a int);\n{rest}"));
        let error = tine.error(&["run", "score.sql", "--set", set]);
        assert!(error.contains(message), "{error}");
        assert!(!tine.path("tine-store").exists());
    }
}

#[test]
fn every_assertion_is_checked_and_reported() {
    let tine = Tine::new();
    let sql = "ASSERT 1 + 1 > 2 AS '<first> & \"\u{1}\"';\nASSERT true AS 'second';";
    let (status, printed) = tine.score(sql, &["--junit", "ci/junit.xml"]);
    assert_eq!(status, 1);
    assert!(
        printed.contains("2 > 2 is false")
            && printed.ends_with("ok    second\n1 passed, 1 failed\n")
    );
    let xml = tine.read("ci/junit.xml");
    assert!(
        xml.contains(r#"tests="2" failures="1" errors="0""#),
        "{xml}"
    );
    assert!(
        xml.contains(r#"name="&lt;first&gt; &amp; &quot;\u{1}&quot;""#),
        "{xml}"
    );

    let sql = "ASSERT (SELECT nope) > 0; ASSERT false; SELECT 1 / 0; ASSERT true";
    assert_eq!(tine.score(sql, &["--junit", "junit.xml"]).0, 2);
    assert!(
        tine.read("junit.xml")
            .contains(r#"tests="3" failures="1" errors="2""#)
    );
    assert_eq!(tine.run(&["sql", "ASSERT false"]).status.code(), Some(1));
}

#[test]
fn a_closed_pipe_does_not_pass_a_gate() {
    let tine = Tine::new();
    tine.write(
        "score.sql",
        "SELECT * FROM generate_series(1, 20000); ASSERT false",
    );
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = tine.command(&["run", "score.sql"]).stdout(writer).status();
    assert_eq!(status.unwrap().code(), Some(1));
}

#[test]
fn evidence_runs_again_and_goes_once_the_assertion_holds() {
    let tine = Tine::with_feeds();
    let sql = "CREATE TEMP VIEW beats AS SELECT * FROM gc_pauses(:feed);
               ASSERT (SELECT max(dur) FROM beats) < :most AS '../short beats'
               SHOW beats SHOW (SELECT nope) WINDOW (SELECT * FROM beats ORDER BY dur DESC)";
    let (status, printed) = tine.score(sql, &["--set", "feed=metronome", "--set", "most=1us"]);
    assert_eq!(status, 1);
    assert!(
        printed.contains("rows-2.csv could not be made"),
        "{printed}"
    );
    assert_eq!(
        tine.read("evidence/1-short-beats/rows-1.csv")
            .lines()
            .count(),
        671
    );
    let again = tine.run(&["sql", "-f", "evidence/1-short-beats/assertion.sql"]);
    assert!(String::from_utf8_lossy(&again.stderr).contains("671333 < '1us' is false"));
    let beats = "SELECT dur FROM intervals WHERE name = 'Beat'";
    let window = tine.ok(&[
        "sql",
        "--format=csv",
        beats,
        "evidence/1-short-beats/window.json",
    ]);
    assert_eq!(window, "dur\n671333\n");

    assert_eq!(
        tine.score(sql, &["--set", "feed=metronome", "--set", "most=1ms"])
            .0,
        0
    );
    assert!(files_in(&tine.path("evidence")).is_empty());
}

#[test]
fn results_are_held_against_a_file_beside_the_score() {
    let tine = Tine::new();
    let sql =
        "ASSERT (SELECT '=a,\"b' AS name, :n AS n, NULL AS none) MATCHES 'saved/n.csv' WITHIN 10%";
    assert_eq!(tine.score(sql, &["--set", "n=100"]).0, 2);
    assert_eq!(tine.score(sql, &["--set", "n=100", "--update"]).0, 0);
    assert_eq!(
        tine.read("scores/saved/n.csv"),
        "name,n,none\n\"'=a,\"\"b\",100,\n"
    );
    assert_eq!(tine.score(sql, &["--set", "n=110"]).0, 0);
    assert_eq!(tine.score(sql, &["--set", "n=111"]).0, 1);
    for damaged in ["", "name,n,none\n1\n", "\"name"] {
        tine.write("scores/saved/n.csv", damaged);
        assert!(
            matches!(tine.score(sql, &["--set", "n=100"]).0, 1 | 2),
            "{damaged}"
        );
    }
}

#[test]
fn a_table_that_grows_by_rows_keeps_them_in_order_in_few_files() {
    let tine = Tine::new();
    let inserts: String = (0..40)
        .map(|n| format!("INSERT INTO t VALUES ({n});"))
        .collect();
    tine.ok(&["sql", &format!("CREATE TABLE t (n int); {inserts}")]);
    let numbers: Vec<_> = (0..40).map(|n| n.to_string()).collect();
    assert_eq!(tine.rows("SELECT n FROM t"), numbers);
    let store = tine_store::Store::open(&tine.path("tine-store").to_string_lossy(), 0).unwrap();
    let snapshot = tine_engine::runtime()
        .unwrap()
        .block_on(store.snapshot())
        .unwrap();
    let parts = &snapshot.tables["t"].parts;
    assert_eq!(parts.len(), 2 + 8);

    tine.write(format!("tine-store/{}", parts[0].path), "PAR1");
    assert!(
        tine.error(&["sql", "SELECT * FROM t"])
            .contains("is damaged")
    );
}

#[test]
fn a_report_has_the_chapters_that_apply_and_the_feeds_own_figures() {
    let tine = Tine::with_feeds();
    tine.ok(&["sql", "CREATE FUNCTION hot_spots() RETURNS TABLE AS $$ SELECT 1 $$; ALTER FEED basic RENAME TO '<script>'"]);
    tine.ok(&["report", "<script>", "-o", "basic.html"]);
    let page = tine.read("basic.html");
    for title in ["Requests", "Durations", "Waiting", "Load"] {
        assert!(page.contains(&format!("<title>{title}</title>")), "{title}");
    }
    assert!(page.contains("Hot spots") && !page.contains("Garbage collection"));
    assert!(!page.contains("<script") && !page.contains("src="));

    let trace = crate::support::in_checkout("tests/traces/node-gc.json.gz");
    tine.ok(&["report", trace.to_str().unwrap()]);
    assert!(
        tine.read("report.html")
            .contains("Minimum mutator utilization")
    );
}

#[test]
fn a_folder_is_a_pack() {
    let tine = Tine::with_feeds();
    let function = "CREATE FUNCTION requests(run text) RETURNS TABLE AS $$
                    SELECT '<i>' AS name, 1500000 AS worst_dur FROM feeds WHERE feed = run $$";
    tine.write("shop/functions.sql", function);
    let report = "ASSERT :feed = 'basic' AS 'The shop';\n-- Requests\n-- All of them.\nSELECT * FROM requests(:feed);
                  ASSERT :feed = 'audio' AS 'Faults';\nSELECT nope;\nDROP FEED audio;";
    tine.write("shop/report.sql", report);
    let listed = tine
        .command(&["sql", "SELECT * FROM requests('basic')"])
        .env("TINE_PACKS", "shop")
        .output();
    assert!(listed.unwrap().status.success());
    tine.ok(&["report", "basic", "--pack", "shop"]);
    let page = tine.read("report.html");
    assert!(page.contains("<h3>Requests</h3>\n<p>All of them.</p>"));
    assert!(page.contains("<td>&lt;i&gt;</td><td class=\"number\">1.5 ms</td>"));

    let error = tine.error(&["report", "audio", "--pack", "shop"]);
    assert!(
        error.contains("report.sql, line 6: column \"nope\"") && error.contains("may only read"),
        "{error}"
    );
    assert!(tine.read("report.html").contains("Hot spots"));
    tine.write("shop/functions.sql", "\nCREATE FUNCTION f(");
    assert!(
        tine.error(&["sql", "SELECT 1", "--pack", "shop"])
            .contains("functions.sql")
    );
    assert!(
        tine.error(&["sql", "SELECT 1", "--pack", "nowhere"])
            .contains("is no pack")
    );
}
