//! Whatever happens to a file, the answer is right or the error names the file.

use std::fs;
use std::path::PathBuf;

use super::with_runs;
use crate::support::{Tine, files_in};

type Harm = fn(&PathBuf);

const HARMS: [Harm; 3] = [
    |file| fs::remove_file(file).unwrap(),
    |file| fs::write(file, &fs::read(file).unwrap()[..40]).unwrap(),
    |file| {
        let mut bytes = fs::read(file).unwrap();
        bytes[70] ^= 1;
        fs::write(file, bytes).unwrap();
    },
];

fn under(tine: &Tine, folder: &str) -> Vec<PathBuf> {
    files_in(&tine.path("tine-store").join(folder))
}

fn name_of(file: &std::path::Path) -> &str {
    file.to_str().unwrap().split_once("tine-store/").unwrap().1
}

#[test]
fn an_error_names_the_file_and_its_owner_and_the_rest_stays_readable() {
    let tine = with_runs(&[100]);
    tine.ok(&["sql", "CREATE TABLE kept AS SELECT * FROM intervals"]);
    let of_feed = "SELECT * FROM intervals WHERE feed = 'run0'";
    let victims = [
        (
            under(&tine, "manifests").remove(0),
            "feed \"run0\"",
            of_feed,
        ),
        (
            under(&tine, "intervals").remove(0),
            "feed \"run0\"",
            of_feed,
        ),
        (
            under(&tine, "tables").remove(0),
            "table \"kept\"",
            "SELECT * FROM kept",
        ),
    ];
    tine.ok(&["ingest", "runs/run0.json", "--feed", "other"]);
    for (file, owner, sql) in &victims {
        let whole = fs::read(file).unwrap();
        for harm in HARMS {
            harm(file);
            for error in [tine.error(&["sql", sql]), tine.error(&["check"])] {
                assert!(
                    error.contains(owner) && error.contains(name_of(file)),
                    "{error}"
                );
                assert_eq!(error.matches("error:").count(), 1, "{error}");
            }
            fs::write(file, &whole).unwrap();
        }
    }
    assert!(tine.ok(&["check"]).contains("2 feeds and 1 table"));

    // A lost manifest leaves files that look unused, and might be all there is to save.
    HARMS[0](&victims[0].0);
    assert_eq!(
        tine.rows("SELECT count(args) FROM intervals WHERE feed = 'other'"),
        ["100"]
    );
    tine.ok(&["check", "other"]);
    let compact = ["compact", "--grace", "0", "--abandon-after", "0"];
    assert!(tine.error(&compact).contains("were kept"));
    assert!(victims[1].0.exists());
    tine.ok(&["ingest", "runs/run0.json", "--replace"]);
    tine.ok(&compact);
    assert!(!victims[1].0.exists());
    assert!(tine.ok(&["check"]).contains("no damage"));
}

#[test]
fn the_log_survives_a_damaged_checkpoint_and_never_hides_a_lost_commit() {
    let tine = with_runs(&[10]);
    let label = |number| format!("ALTER FEED run0 SET LABEL n = '{number}';");
    tine.ok(&["sql", &String::from_iter((0..135).map(label))]);
    let (checkpoint, commit) = (
        under(&tine, "checkpoints").remove(1),
        under(&tine, "log").remove(130),
    );
    let sql = "SELECT labels ->> 'n' FROM feeds";

    let whole = fs::read(&commit).unwrap();
    for harm in HARMS {
        harm(&commit);
        for command in [
            &["sql", sql][..],
            &["check"],
            &["compact"],
            &["sql", "DROP FEED run0"],
        ] {
            assert!(tine.error(command).contains(name_of(&commit)));
        }
        fs::write(&commit, &whole).unwrap();
    }
    HARMS[2](&checkpoint);
    assert_eq!(tine.rows(sql), ["134"]);
    assert!(tine.error(&["check"]).contains(name_of(&checkpoint)));

    fs::write(&commit, r#"{"format":2,"something":"new"}"#).unwrap();
    for command in [
        &["sql", sql][..],
        &["check"],
        &["compact"],
        &["ingest", "runs"],
    ] {
        assert!(tine.error(command).contains("newer Tine"));
    }

    fs::remove_dir_all(tine.path("tine-store/log")).unwrap();
    assert!(tine.error(&["sql", sql]).contains("missing from the log"));
    fs::remove_dir_all(tine.path("tine-store/checkpoints")).unwrap();
    tine.error(&["compact", "--abandon-after", "0"]);
    assert_eq!(under(&tine, "manifests").len(), 1);
}

#[test]
fn a_mistyped_store_or_feed_does_not_pass_the_check() {
    assert!(Tine::new().error(&["check"]).contains("there is no store"));
    assert!(with_runs(&[10]).error(&["check", "run"]).contains("run0"));
}

#[test]
fn runs_chosen_by_label_need_no_other_feeds_files() {
    let tine = with_runs(&[10]);
    let other = under(&tine, "manifests").remove(0);
    tine.ok(&[
        "ingest",
        "runs/run0.json",
        "--feed",
        "new",
        "--label",
        "branch=fix",
    ]);
    fs::remove_file(other).unwrap();
    let chosen = "labels ->> 'branch' = 'fix'";
    for rows in [
        format!("intervals JOIN feeds USING (feed) WHERE {chosen}"),
        format!("intervals WHERE feed IN (SELECT feed FROM feeds WHERE {chosen})"),
        "intervals JOIN (SELECT feed FROM feeds ORDER BY ingested DESC LIMIT 1) f USING (feed)"
            .into(),
    ] {
        let sql = format!("SELECT count(args) FROM {rows}");
        assert_eq!(tine.rows(&sql), ["10"]);
        assert!(
            tine.ok(&["sql", &format!("EXPLAIN {sql}")])
                .contains("blocks=1 of 1")
        );
    }
}
