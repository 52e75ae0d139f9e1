//! Runs each page of the manual from top to bottom, in a folder of its own, and follows its links.
//!
//! | Block | Is |
//! |---|---|
//! | `sql` that starts `-- NAME.sql` | Written to that file |
//! | Other `sql` | Run. It must print the `text` block that follows, or else succeed |
//! | `console` | A shell session, which must print what it shows |
//! | `sh` | Its `tine` lines must succeed. Those that cannot run here have their options checked |
#![cfg(unix)]

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use itertools::Itertools;

use crate::support::{Tine, files_in, in_checkout};

/// The names that the examples give to the user's own traces.
const TRACES: [(&str, &str); 4] = [
    ("trace.json", "traces/orders.json.gz"),
    ("recording.jfr", "traces/bank-g1.jfr"),
    ("before.json", "runs/before-0.json.gz"),
    ("after.json", "runs/after-0.json.gz"),
];

/// A command with any of these would not end, or needs what is not here.
const NOT_RUN: [&str; 5] = ["tine serve", "tine worker", "--follow", "--pid", "s3://"];

fn pages() -> Vec<(PathBuf, String)> {
    let mut files = files_in(&in_checkout("docs"));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "md"));
    files.extend(["README.md", "benches/README.md"].map(in_checkout));
    let read = |file: PathBuf| (file.clone(), std::fs::read_to_string(file).unwrap());
    files.into_iter().map(read).collect()
}

/// The text outside fenced blocks.
fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

fn reader() -> Tine {
    let tine = Tine::with_feeds();
    symlink(in_checkout("examples"), tine.path("examples")).unwrap();
    for (name, file) in TRACES {
        symlink(Path::new("examples").join(file), tine.path(name)).unwrap();
    }
    tine.write("query.sql", "SELECT feed FROM feeds");
    // Something brief for `tine record -- make` to record.
    tine.write("bin/make", "#!/bin/sh\nsleep 0.1");
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(tine.path("bin/make"), executable).unwrap();
    symlink(env!("CARGO_BIN_EXE_tine"), tine.path("bin/tine")).unwrap();
    tine
}

fn shell(tine: &Tine, script: &str) -> Output {
    let (own, usual) = (tine.path("bin"), std::env::var("PATH").unwrap());
    Command::new("sh")
        .args(["-c", script])
        .current_dir(tine.path(""))
        .env_clear()
        .env("PATH", format!("{}:{usual}", own.display()))
        .output()
        .unwrap()
}

/// What was printed, if that is not as `shown`; with nothing shown, if the command failed.
fn mismatch(output: &Output, printed: &[u8], shown: Option<&str>) -> Option<String> {
    let holds = shown.map_or(output.status.success(), |shown| printed == shown.as_bytes());
    let both = [&*output.stdout, &*output.stderr].concat();
    (!holds).then(|| String::from_utf8_lossy(&both).into_owned())
}

fn run_sql(tine: &Tine, sql: &str, shown: Option<&str>) -> Option<String> {
    let heading = sql.lines().next()?.strip_prefix("-- ");
    if let Some(file) = heading.filter(|file| file.ends_with(".sql")) {
        tine.write(file, sql);
        return None;
    }
    let output = tine.run(&["sql", "--", sql]);
    let printed = match output.status.success() {
        true => &output.stdout,
        false => &output.stderr,
    };
    mismatch(&output, printed, shown)
}

fn run_session(tine: &Tine, session: &str) -> Option<String> {
    let is_typed = |line: &&str| line.starts_with("$ ") || line.starts_with("> ");
    let (typed, shown): (Vec<_>, Vec<_>) = session.split_inclusive('\n').partition(is_typed);
    let output = shell(
        tine,
        &String::from_iter(typed.iter().map(|line| &line[2..])),
    );
    mismatch(&output, &output.stdout, Some(&shown.concat()))
}

fn run_commands(tine: &Tine, block: &str) -> Option<String> {
    let is_own = |line: &&str| line.starts_with("tine ");
    // What another program was to make is missing.
    let needs_others = (block.lines()).any(|line| !is_own(&line) && !line.starts_with("cargo "));
    block.lines().filter(is_own).find_map(|line| {
        let output = match needs_others || NOT_RUN.iter().any(|part| line.contains(part)) {
            true => shell(tine, &format!("{} --help", line.split(" #").next()?)),
            false => shell(tine, line),
        };
        mismatch(&output, &[], None)
    })
}

#[test]
fn examples_do_what_the_manual_says() {
    let (mut ran, mut failures) = (0, Vec::new());
    for (file, page) in pages() {
        let (tine, pieces) = (reader(), page.split("```").collect_vec());
        for at in (1..pieces.len()).step_by(2) {
            let (language, text) = pieces[at].split_once('\n').unwrap();
            let next = pieces
                .get(at + 2)
                .filter(|_| pieces[at + 1].trim().is_empty());
            let shown = next.and_then(|next| next.strip_prefix("text\n"));
            let failure = match language {
                // The gallery's own test draws its pictures.
                "sql" if file.ends_with("gallery.md") && text.contains("FIGURE") => continue,
                "sql" => run_sql(&tine, text, shown),
                "console" => run_session(&tine, text),
                "sh" => run_commands(&tine, text),
                _ => continue,
            };
            let place = file.display();
            failures.extend(failure.map(|printed| format!("{place}:\n{text}printed\n{printed}")));
            ran += 1;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(ran > 80, "only {ran} examples were found");
}

/// The headings, as GitHub spells them in links.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase();
        let is_dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
        title.replace(is_dropped, "").replace(' ', "-")
    };
    let prose = prose(page);
    let headings = prose.lines().filter(|line| line.starts_with('#'));
    headings.map(anchor).collect()
}

#[test]
fn links_lead_somewhere() {
    let (mut followed, mut broken) = (0, Vec::new());
    for (file, page) in pages() {
        let prose = prose(&page);
        let links = prose
            .split("](")
            .skip(1)
            .flat_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match path {
                "" => file.clone(),
                path => file.with_file_name(path),
            };
            let has_anchor = |page: String| anchors(&page).iter().any(|own| own == anchor);
            let leads = match anchor {
                "" => target.exists(),
                _ => std::fs::read_to_string(target).is_ok_and(has_anchor),
            };
            broken.extend((!leads).then(|| format!("{}: {link}", file.display())));
            followed += 1;
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
    assert!(followed > 100, "only {followed} links were found");
}
