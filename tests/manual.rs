//! Runs the manual's examples: an `sql` block that a `text` block follows must print that text.
//! A `console` block is a shell session, with the files of the `sql` blocks that start `-- NAME.sql`.

use itertools::Itertools;

use crate::support::{Tine, files_in, in_checkout};

fn examples(page: &str) -> Vec<(&str, &str)> {
    let pieces = page.split("```").collect_vec();
    let fenced = (1..pieces.len().saturating_sub(2))
        .step_by(2)
        .filter(|&block| pieces[block + 1].trim().is_empty());
    fenced
        .filter_map(|block| {
            pieces[block]
                .strip_prefix("sql\n")
                .zip(pieces[block + 2].strip_prefix("text\n"))
        })
        .collect()
}

#[test]
fn examples_print_what_the_manual_says() {
    let mut pages = files_in(&in_checkout("docs"));
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.push(in_checkout("README.md"));
    let (mut ran, mut failures) = (0, Vec::new());
    for page in pages {
        let tine = Tine::with_feeds();
        let text = std::fs::read_to_string(&page).unwrap_or_default();
        tine.ingest_named_in(&text);
        for (sql, expected) in examples(&text) {
            let output = tine.run(&["sql", "--", sql]);
            let printed = String::from_utf8_lossy(if output.status.success() {
                &output.stdout
            } else {
                &output.stderr
            });
            if printed != expected {
                failures.push(format!("{}:\n{sql}printed\n{printed}", page.display()));
            }
            ran += 1;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(ran > 0);
}

#[cfg(unix)]
#[test]
fn the_nightly_check_runs_as_the_manual_says() {
    let page = std::fs::read_to_string(in_checkout("docs/nightly.md")).unwrap();
    let (tine, mut sessions) = (Tine::new(), 0);
    let program = std::path::Path::new(env!("CARGO_BIN_EXE_tine"));
    let path = format!(
        "{}:{}",
        program.parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        if language == "sql" {
            tine.write(text.lines().next().unwrap().trim_start_matches("-- "), text);
        } else if language == "console" {
            let is_typed = |line: &&str| line.starts_with("$ ") || line.starts_with("> ");
            let (typed, printed): (Vec<_>, Vec<_>) = text.lines().partition(is_typed);
            let output = std::process::Command::new("sh")
                .args(["-c", &typed.iter().map(|line| &line[2..]).join("\n")])
                .current_dir(tine.path(""))
                .env_clear()
                .env("PATH", &path)
                .output()
                .unwrap();
            let [out, err] =
                [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            assert_eq!(out.lines().collect_vec(), printed, "{text}\n{err}");
            sessions += 1;
        }
    }
    assert!(sessions > 3);
}
