//! A score's verdicts as JUnit XML, which CI systems show as tests.

use itertools::Itertools;
use tine_engine::output::escape_markup as escape;
use tine_engine::{Error, Verdict};

/// `stopped_by` is the error that kept the score from reaching its end.
pub fn write(score: &str, verdicts: &[Verdict], stopped_by: Option<&Error>) -> String {
    let score = escape(score);
    let element = |tag: &str, text: &str| {
        let first = escape(text.lines().next().unwrap_or_default());
        format!(
            "      <{tag} message=\"{first}\">{}</{tag}>\n",
            escape(text)
        )
    };
    let case = |name: &str, place: String, inside: String| {
        let name = escape(name);
        format!(
            "    <testcase name=\"{name}\" classname=\"{score}\" file=\"{score}\"{place}>\n{inside}    </testcase>\n"
        )
    };
    let mut cases = String::new();
    for verdict in verdicts {
        let mut inside = match &verdict.findings {
            Ok(findings) if findings.is_empty() => String::new(),
            Ok(findings) => element("failure", &findings.join("\n")),
            Err(error) => element("error", &error.to_string()),
        };
        if !verdict.evidence.is_empty() {
            // Jenkins and GitLab link to files that are named in this way.
            let mut files = verdict
                .evidence
                .iter()
                .map(|file| format!("[[ATTACHMENT|{}]]", file.display()));
            inside += &format!(
                "      <system-out>{}</system-out>\n",
                escape(&files.join("\n"))
            );
        }
        let place = format!(
            " line=\"{}\" time=\"{:.3}\"",
            verdict.line,
            verdict.took.as_secs_f64()
        );
        cases += &case(&verdict.message, place, inside);
    }
    if let Some(error) = stopped_by {
        cases += &case(
            "the score runs to its end",
            String::new(),
            element("error", &error.to_string()),
        );
    }
    let stops = usize::from(stopped_by.is_some());
    let [_, failures, errors] = super::tally(verdicts);
    let counts = format!(
        "tests=\"{}\" failures=\"{failures}\" errors=\"{}\"",
        verdicts.len() + stops,
        errors + stops
    );
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  \
         <testsuite name=\"{score}\" {counts}>\n{cases}  </testsuite>\n</testsuites>\n"
    )
}
