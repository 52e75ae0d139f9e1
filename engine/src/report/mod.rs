//! `tine report`: runs each pack's `report.sql` on a feed, and puts the results on one page.
//!
//! An `ASSERT` opens a chapter, which is left out unless it holds. Each query or figure after it
//! is a section, headed by its comment, and left out if it has no rows.

pub(crate) mod page;
pub(crate) mod predefined;
mod table;

use std::sync::Arc;

use arrow::array::RecordBatch;

use datafusion::sql::sqlparser::ast::{self, Query};

use tine_figures::Format;

use crate::assert::Checking;

use crate::planning::Planning;
use crate::score::{Folders, Line, Script, at_line};
use crate::sql::{Value, Variables};
use crate::{Access, Command, Engine, Error, Result, Session, feeds};

/// More would bury the sections below.
const MOST_ROWS: usize = 100;

pub struct Report {
    pub html: String,
    /// The titles of the chapters that applied.
    pub chapters: Vec<String>,
    /// Sections that could not be made. The page says so in their place.
    pub problems: Vec<Error>,
}

pub(crate) struct Chapter {
    title: String,
    sections: Vec<Section>,
}

struct Section {
    title: String,
    explanation: String,
    sql: String,
    /// HTML.
    content: Result<String>,
}

impl Engine {
    pub async fn report(self: &Arc<Self>, feed: &str) -> Result<Report> {
        let snapshot = self.store.snapshot().await?;
        let entry = feeds::find(&snapshot, feed)?;
        let description = &self.store.manifest(entry).await?.description;
        let mut variables = Variables::from([("feed".into(), Value::Text(feed.into()))]);
        let predefined = predefined::script(&description.properties, &mut variables);
        let mut chapters = self
            .chapters("the feed's own figures", &predefined, &variables)
            .await?;
        for pack in self.packs.all() {
            let file = format!("{}/report.sql", pack.name);
            chapters.extend(self.chapters(&file, &pack.report, &variables).await?);
        }
        let sections = chapters.iter().flat_map(|chapter| &chapter.sections);
        Ok(Report {
            html: page::write(
                &entry.name,
                &page::facts(entry, description),
                None,
                &chapters,
            ),
            problems: sections
                .filter_map(|section| section.content.clone().err())
                .collect(),
            chapters: chapters.into_iter().map(|chapter| chapter.title).collect(),
        })
    }

    async fn chapters(
        self: &Arc<Self>,
        file: &str,
        sql: &str,
        variables: &Variables,
    ) -> Result<Vec<Chapter>> {
        let mut session = self.session(Access::ReadOnly);
        session.hold_snapshot().await?;
        // A stored function of the same name must not stand in for a pack's.
        let names = self.packs.function_names().into_iter();
        let own = names.filter_map(|name| Some((name.clone(), self.packs.function(&name)?)));
        session.catalog.temporary_functions.lock().extend(own);
        chapters(&mut session, file, sql, variables).await
    }
}

/// Those of a script that have any sections.
pub(crate) async fn chapters(
    session: &mut Session,
    file: &str,
    sql: &str,
    variables: &Variables,
) -> Result<Vec<Chapter>> {
    let mut script = Script::new(sql, variables.clone())?;
    let mut chapters = vec![Chapter {
        title: file.into(),
        sections: Vec::new(),
    }];
    let mut applies = true;
    loop {
        let line = match applies {
            true => script.next(session).await,
            false => script.skip_to_assertion(),
        };
        let Some(line) = line.map_err(|error| error.within(file))? else {
            chapters.retain(|chapter| !chapter.sections.is_empty());
            return Ok(chapters);
        };
        let content = match &line.statement.command {
            Command::Assert(assertion) => {
                let planning = session.planning().await?;
                let checking = Checking {
                    planning: &planning,
                    parameters: Vec::new(),
                    folders: &Folders::default(),
                };
                let holds = checking
                    .findings(assertion)
                    .await
                    .map(|findings| findings.is_empty());
                applies = matches!(holds, Ok(true));
                chapters.push(Chapter {
                    title: assertion.message.clone(),
                    sections: Vec::new(),
                });
                holds.map(|_| None)
            }
            _ => content(session, &line).await,
        };
        if let (Some(content), Some(chapter)) = (content.transpose(), chapters.last_mut()) {
            chapter.sections.push(Section {
                title: line.comment.first().copied().unwrap_or_default().into(),
                explanation: line.comment.get(1..).unwrap_or_default().join(" "),
                content: content.map_err(|error| at_line(error, line.number).within(file)),
                sql: line.statement.text,
            });
        }
    }
}

/// `None` if the statement has nothing to show.
async fn content(session: &mut Session, line: &Line<'_>) -> Result<Option<String>> {
    let planning = session.planning().await?;
    let query = match (&line.statement.command, line.statement.standard()) {
        (Command::Copy(copy), _) if !copy.figures.is_empty() => {
            if first_rows(&planning, &copy.query, 1).await?.num_rows() == 0 {
                return Ok(None);
            }
            let svg = planning.render(copy, Format::Svg).await?;
            return Ok(Some(format!(
                "<figure>{}</figure>",
                String::from_utf8_lossy(&svg)
            )));
        }
        (Command::Copy(copy), _) => &copy.query,
        (_, Some(ast::Statement::Query(query))) => query,
        _ => {
            return session
                .execute(&line.statement, Vec::new())
                .await
                .map(|_| None);
        }
    };
    let rows = first_rows(&planning, query, MOST_ROWS + 1).await?;
    (rows.num_rows() > 0)
        .then(|| table::write(&rows))
        .transpose()
}

async fn first_rows(planning: &Planning, query: &Query, most: usize) -> Result<RecordBatch> {
    let plan = planning.plan_query(Box::new(query.clone())).await?;
    planning.first_rows(plan, most).await
}
