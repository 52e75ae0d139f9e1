//! Runs the page's statements.

use std::io::{BufWriter, Seek, Write};

use axum::Json;
use axum::body::Body;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tine_engine::output::{Cells, Csv, RowFormat, write_rows};
use tine_engine::{Access, Error, ErrorKind, Outcome, RowStream, Session, parse};
use tokio_util::io::ReaderStream;

use super::{Result, Shared};

/// The page shows the start of a result; an export has all of it.
const MOST_ROWS: usize = 1000;
const MOST_CELL_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
pub(super) struct Statements {
    sql: String,
    /// Set only where the user has asked for a change, and never for SQL that came in a URL.
    #[serde(default)]
    writes: bool,
}

#[derive(Default, Serialize)]
pub(super) struct Answer {
    /// Each one's name, and whether it holds numbers.
    columns: Vec<(String, bool)>,
    /// As text, which rounds no bigint.
    rows: Vec<Vec<Option<String>>>,
    cut: bool,
    /// What a statement without rows did.
    tag: Option<String>,
}

/// Runs all the statements, and gives the last one's rows or tag.
async fn last_outcome(
    session: &mut Session,
    sql: &str,
) -> tine_engine::Result<std::result::Result<RowStream, String>> {
    let mut last = Err(String::new());
    for statement in parse(sql)? {
        if let Ok(rows) = last {
            RowStream::try_for_each(rows, async |_| Ok(())).await?;
        }
        last = match session.execute(&statement, Vec::new()).await? {
            Outcome::Rows(rows) | Outcome::CopyRows(rows) => Ok(rows),
            Outcome::Done(tag) => Err(tag),
            Outcome::CopyBytes(_) | Outcome::CopyIn(_) => {
                let error = Error::new(ErrorKind::Unsupported, "this COPY needs a Postgres client");
                return Err(error
                    .with_help("run the query alone and choose Plot, or drop a file on the page"));
            }
        };
    }
    Ok(last)
}

async fn first_rows(mut rows: RowStream) -> tine_engine::Result<Answer> {
    let schema = rows.schema();
    let columns = schema
        .fields()
        .iter()
        .map(|it| (it.name().clone(), it.data_type().is_numeric()));
    let (mut answer, mut buffer) = (
        Answer {
            columns: columns.collect(),
            ..Answer::default()
        },
        String::new(),
    );
    while !answer.cut
        && let Some(batch) = rows.try_next().await?
    {
        let room = MOST_ROWS - answer.rows.len();
        answer.cut = batch.num_rows() > room;
        let columns = batch.columns().iter().map(|column| Cells::new(column));
        let columns = columns.collect::<tine_engine::Result<Vec<_>>>()?;
        for row in 0..batch.num_rows().min(room) {
            let cells = columns.iter().map(|cells| {
                Ok(cells
                    .get(row, &mut buffer)?
                    .map(|text| match text.len() > MOST_CELL_BYTES {
                        true => format!("{}…", &text[..text.floor_char_boundary(MOST_CELL_BYTES)]),
                        false => text.to_owned(),
                    }))
            });
            answer.rows.push(cells.collect::<tine_engine::Result<_>>()?);
        }
    }
    Ok(answer)
}

pub(super) async fn run(explorer: Shared, asked: Json<Statements>) -> Result<Json<Answer>> {
    let access = if asked.writes {
        Access::Network
    } else {
        Access::ReadOnly
    };
    let answer = explorer.in_session(access, |mut session| async move {
        match last_outcome(&mut session, &asked.sql).await? {
            Ok(rows) => first_rows(rows).await,
            Err(tag) => Ok(Answer {
                tag: Some(tag),
                ..Answer::default()
            }),
        }
    });
    Ok(Json(answer.await?))
}

/// As CSV. It goes through a file, so that a failure halfway is told and not saved.
pub(super) async fn export(explorer: Shared, asked: Json<Statements>) -> Result<Body> {
    let file = explorer.in_session(Access::ReadOnly, |mut session| async move {
        let rows = last_outcome(&mut session, &asked.sql).await?;
        let rows =
            rows.map_err(|_| Error::new(ErrorKind::InvalidQuery, "the statement gives no rows"))?;
        let mut file = tempfile::tempfile()?;
        let mut writer = BufWriter::new(&mut file);
        write_rows(&RowFormat::Csv(Csv::default()), rows, &mut writer).await?;
        writer.flush()?;
        drop(writer);
        Ok(file.rewind().map(|()| file)?)
    });
    Ok(Body::from_stream(ReaderStream::new(
        tokio::fs::File::from_std(file.await?),
    )))
}
