//! Runs the manual's examples: an `sql` block that a `text` block follows must print that text.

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
