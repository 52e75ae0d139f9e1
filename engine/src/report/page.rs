//! The report's page. It holds no script, and loads nothing.

use itertools::Itertools;
use tine_schema::{FeedDescription, format_duration};
use tine_store::FeedEntry;

use super::table::rounded;
use super::{Chapter, Section};
use crate::output::escape_markup as escape;

/// `setup` is SQL that ran before that of the sections.
pub(crate) fn write(title: &str, facts: &str, setup: Option<&str>, chapters: &[Chapter]) -> String {
    let links = chapters.iter().enumerate().map(|(number, chapter)| {
        format!(
            "<a href=\"#chapter-{number}\">{}</a>",
            escape(&chapter.title)
        )
    });
    let body = chapters.iter().enumerate().map(|(number, chapter)| {
        let sections = chapter.sections.iter().map(section).join("\n");
        format!(
            "<h2 id=\"chapter-{number}\">{}</h2>\n{sections}",
            escape(&chapter.title)
        )
    });
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        title = escape(title),
        facts = escape(facts),
        setup = setup.map(folded_sql).unwrap_or_default(),
        links = links.format("\n"),
        chapters = body.format("\n"),
    )
}

fn folded_sql(sql: &str) -> String {
    format!(
        "<details><summary>SQL</summary><pre>{}</pre></details>",
        escape(sql)
    )
}

pub(super) fn facts(feed: &FeedEntry, description: &FeedDescription) -> String {
    let length = feed
        .span
        .map(|(start, end)| format_duration(i128::from(end) - i128::from(start)));
    let counts = feed.rows.iter().map(|(table, rows)| (*rows, table.name()));
    let counts = counts
        .chain([(description.feedlets.len() as u64, "feedlets")])
        .map(|(count, what)| {
            let what = if count == 1 {
                what.trim_end_matches('s')
            } else {
                what
            };
            format!("{} {what}", rounded(count as f64))
        });
    let labels = feed
        .labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"));
    let kind = [&feed.format, &feed.type_space]
        .into_iter()
        .dedup()
        .join(", ");
    [kind]
        .into_iter()
        .chain(length)
        .chain(counts)
        .chain(labels)
        .join(" · ")
}

fn section(section: &Section) -> String {
    let unless_empty = |tag: &str, text: &str| match text {
        "" => String::new(),
        text => format!("<{tag}>{}</{tag}>\n", escape(text)),
    };
    let content = match &section.content {
        Ok(html) => html.clone(),
        Err(error) => format!(
            "<p class=\"problem\">This could not be made: {}</p>",
            escape(&error.message)
        ),
    };
    format!(
        "<section>\n{}{}{content}\n{}\n</section>",
        unless_empty("h3", &section.title),
        unless_empty("p", &section.explanation),
        folded_sql(&section.sql),
    )
}
