//! What a failed assertion leaves behind: its SQL, its findings, and what it was told to show.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::sql::sqlparser::ast::Query;

use itertools::Itertools;

use super::make_parent;
use crate::output::{Csv, RowFormat, write_file, write_rows};
use crate::planning::Planning;
use crate::sql::Assertion;
use crate::{Error, ErrorKind, Figure, Moment, Result, Session};

const MOST_ROWS: usize = 10_000;

/// Evidence should fit in a CI artifact and open at once in a viewer.
const MOST_WINDOW_BYTES: usize = 32 << 20;

const LONGEST_SLUG: usize = 48;

/// The folder for an assertion's evidence, with an earlier run's removed.
pub(super) fn clear_folder(out: &Path, number: usize, message: &str) -> Result<PathBuf> {
    let words = message
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let name = format!(
        "{number}-{:.LONGEST_SLUG$}",
        words.format("-").to_string().to_lowercase()
    );
    let folder = out.join("evidence").join(name.trim_end_matches('-'));
    if folder.is_dir() {
        std::fs::remove_dir_all(&folder)?;
    }
    Ok(folder)
}

/// Returns the files. A piece that cannot be made is noted among the findings.
pub(super) async fn leave(
    session: &Session,
    planning: &Planning,
    assertion: &Assertion,
    sql: &str,
    findings: &mut Vec<String>,
    folder: &Path,
) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let found = format!("{}\n{}\n", assertion.message, findings.join("\n"));
    for (name, text) in [("assertion.sql", sql), ("findings.txt", &found)] {
        let path = folder.join(name);
        make_parent(&path)?;
        write_file(&path, async |file| Ok(file.write_all(text.as_bytes())?)).await?;
        files.push(path);
    }
    let mut keep = |name: &str, made: Result<()>| match made {
        Ok(()) => files.push(folder.join(name)),
        Err(error) => findings.push(format!("{name} could not be made: {}", error.message)),
    };
    for (number, (query, figure)) in (1..).zip(&assertion.shows) {
        let name = match figure {
            Some(_) => format!("figure-{number}.svg"),
            None => format!("rows-{number}.csv"),
        };
        keep(
            &name,
            show(planning, query, figure.as_ref(), &folder.join(&name)).await,
        );
    }
    if let Some(query) = &assertion.window {
        let name = "window.json";
        keep(
            name,
            export_window(session, planning, query, &folder.join(name)).await,
        );
    }
    Ok(files)
}

async fn show(
    planning: &Planning,
    query: &Query,
    figure: Option<&Figure>,
    path: &Path,
) -> Result<()> {
    let plan = planning.plan_query(Box::new(query.clone())).await?;
    if let Some(figure) = figure {
        let svg = figure
            .draw(planning.state.clone(), plan)
            .await?
            .render(tine_figures::Format::Svg)?;
        return write_file(path, async |file| Ok(file.write_all(&svg)?)).await;
    }
    let plan = LogicalPlanBuilder::new(plan)
        .limit(0, Some(MOST_ROWS))?
        .build()?;
    let (rows, format) = (planning.run(plan).await?, RowFormat::Csv(Csv::default()));
    write_file(path, async |file| {
        write_rows(&format, rows, file).await.map(drop)
    })
    .await
}

/// The window is the query's first row.
async fn export_window(
    session: &Session,
    planning: &Planning,
    query: &Query,
    path: &Path,
) -> Result<()> {
    let plan = planning.plan_query(Box::new(query.clone())).await?;
    let row = Some(planning.first_rows(plan, 1).await?).filter(|row| row.num_rows() > 0);
    let column = |name, data_type| {
        let column = row
            .as_ref()
            .and_then(|row| arrow::compute::cast(row.column_by_name(name)?, &data_type).ok());
        let message = "WINDOW needs a row with feed, ts and dur";
        column
            .filter(|column| column.is_valid(0))
            .ok_or_else(|| Error::new(ErrorKind::InvalidData, message))
    };
    let time = |name| {
        Ok::<_, Error>(
            column(name, DataType::Int64)?
                .as_primitive::<Int64Type>()
                .value(0),
        )
    };
    let (feed, from) = (column("feed", DataType::Utf8)?, time("ts")?);
    let window = [from, from.saturating_add(time("dur")?.max(1))].map(|ts| Some(Moment::Ts(ts)));
    let export = async |file: &mut _| {
        let mut small = Limited(file, MOST_WINDOW_BYTES);
        session
            .engine
            .export(feed.as_string::<i32>().value(0), window, &mut small)
            .await
            .map(drop)
    };
    write_file(path, export).await
}

/// A writer, and how many more bytes it takes.
struct Limited<W>(W, usize);

impl<W: Write> Write for Limited<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1 = self.1.checked_sub(bytes.len()).ok_or_else(|| {
            io::Error::other(format!(
                "the window holds over {} MB; name a shorter one",
                MOST_WINDOW_BYTES >> 20
            ))
        })?;
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
