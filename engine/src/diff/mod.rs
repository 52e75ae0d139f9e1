//! `tine diff`: runs `compare` on two sets of feeds, and puts the answer in words and on a page.

mod words;

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use itertools::Itertools;

use crate::output::Cells;
use crate::report::{self, page};
use crate::score::Script;
use crate::sql::{Value, Variables};
use crate::{Access, Engine, Error, ErrorKind, Outcome, Result, RowStream, Session, feeds};

/// The paths that are kept, by rank. Their text is most of the memory of a large comparison.
const MOST_PATHS: u64 = 100_000;

/// What to compare in the feeds.
#[derive(Clone, Debug)]
pub enum Subject {
    Calls,
    /// Of this kind, or else of the likeliest.
    Stacks(Option<String>),
}

#[derive(Clone, Debug)]
pub struct Request {
    /// The feeds of each side.
    pub sides: [Vec<String>; 2],
    /// By default, whichever the feeds have more of.
    pub subject: Option<Subject>,
    pub confidence: f64,
    pub tolerance: f64,
    /// The most paths listed.
    pub limit: u64,
}

/// A session that holds the result in the table `differences`.
pub struct Diff {
    session: Session,
    variables: Variables,
    sides: [Vec<String>; 2],
    /// The statement that made the table.
    statement: String,
}

impl Engine {
    /// The feed with this name; else those with a label `KEY=VALUE`, or that fit some wildcards.
    pub async fn feeds_like(self: &Arc<Self>, choice: &str) -> Result<Vec<String>> {
        let snapshot = self.store.snapshot().await?;
        let unknown = match feeds::find(&snapshot, choice) {
            Ok(feed) => return Ok(vec![feed.name.clone()]),
            Err(unknown) => unknown,
        };
        let label = choice.split_once('=');
        let fitting = snapshot.feeds.values().filter(|feed| match label {
            Some((key, value)) => feed.labels.get(key).is_some_and(|own| own == value),
            None => tine_udfs::wildcard_match(choice, &feed.name),
        });
        let fitting = fitting.map(|feed| feed.name.clone()).collect_vec();
        let message = match label {
            _ if !fitting.is_empty() => return Ok(fitting),
            Some(_) => format!("no feed has the label {choice}"),
            None if choice.contains(['*', '?', ',']) => format!("no feed's name fits \"{choice}\""),
            None => return Err(unknown),
        };
        Err(Error::new(unknown.kind, message)
            .with_help("SELECT feed, labels FROM feeds lists them"))
    }

    pub async fn diff(self: &Arc<Self>, request: Request) -> Result<Diff> {
        let mut diff = Diff {
            session: self.session(Access::ReadOnly),
            variables: Variables::new(),
            sides: request.sides,
            statement: String::new(),
        };
        diff.session.hold_snapshot().await?;
        for (letter, feeds) in ["a", "b"].iter().zip(&diff.sides) {
            let named = feeds.iter().enumerate();
            let named = named.map(|(n, feed)| (format!("{letter}{n}"), Value::Text(feed.clone())));
            diff.variables.extend(named);
        }
        let is_few = diff
            .sides
            .iter()
            .any(|side| side.len() < tine_udfs::ENOUGH_RUNS);
        diff.variables.extend([
            (
                "confidence".into(),
                Value::Number(request.confidence.to_string()),
            ),
            (
                "tolerance".into(),
                Value::Number(request.tolerance.to_string()),
            ),
            ("most".into(), Value::Number(request.limit.to_string())),
            ("is_few".into(), Value::Boolean(is_few)),
        ]);
        let rows = diff.choose_rows(request.subject).await?;
        let sql = format!(
            "CREATE TEMP TABLE differences AS SELECT * FROM compare(\n  \
             (SELECT * FROM {rows} feed IN (:a)),\n  (SELECT * FROM {rows} feed IN (:b)),\n  \
             confidence => :confidence, tolerance => :tolerance)\n\
             WHERE rank <= {MOST_PATHS} OR parting IS NOT NULL"
        );
        diff.statement = diff.execute(&sql).await?.1;
        Ok(diff)
    }
}

impl Diff {
    /// `(:a)` and `(:b)` stand for the lists of feeds.
    fn with_lists(&self, sql: &str) -> String {
        let list = |side: usize, letter| {
            let feeds = (0..self.sides[side].len()).map(|n| format!(":{letter}{n}"));
            format!("({})", feeds.format(", "))
        };
        sql.replace("(:a)", &list(0, 'a'))
            .replace("(:b)", &list(1, 'b'))
    }

    /// Also gives the statement with its variables filled in.
    async fn execute(&mut self, sql: &str) -> Result<(Outcome, String)> {
        let sql = self.with_lists(sql);
        let line = Script::new(&sql, self.variables.clone())?
            .next(&self.session)
            .await?;
        let statement = line.expect("there is a statement").statement;
        let outcome = self.session.execute(&statement, Vec::new()).await;
        Ok((outcome.map_err(Error::unplaced)?, statement.text))
    }

    async fn query(&mut self, sql: &str) -> Result<RowStream> {
        match self.execute(sql).await?.0 {
            Outcome::Rows(rows) => Ok(rows),
            _ => unreachable!("a query gives rows"),
        }
    }

    /// The first row as text, with NULL empty.
    async fn first_row<const N: usize>(&mut self, sql: &str) -> Result<[String; N]> {
        let batches: Vec<RecordBatch> = self.query(sql).await?.try_collect().await?;
        let mut row = std::array::from_fn(|_| String::new());
        if let Some(batch) = batches.iter().find(|batch| batch.num_rows() > 0) {
            for (text, column) in row.iter_mut().zip(batch.columns()) {
                *text = Cells::new(column)?
                    .get(0, &mut String::new())?
                    .unwrap_or_default()
                    .into();
            }
        }
        Ok(row)
    }

    /// The table and the start of the condition. Refuses a feed that has no such rows.
    async fn choose_rows(&mut self, subject: Option<Subject>) -> Result<&'static str> {
        let count = |table| format!("(SELECT count(*) FROM {table} WHERE feed IN (:a))");
        let has_more_stacks = format!("SELECT ({} > {})::int", count("stacks"), count("intervals"));
        let subject = match subject {
            Some(subject) => subject,
            None if self.first_row(&has_more_stacks).await? == ["1"] => Subject::Stacks(None),
            None => Subject::Calls,
        };
        let (rows, what) = match subject {
            Subject::Calls => ("intervals WHERE", "calls".to_owned()),
            Subject::Stacks(kind) => {
                let likeliest = "SELECT kind FROM stacks WHERE feed IN (:a) GROUP BY kind \
                                 ORDER BY kind = 'cpu' DESC, count(*) DESC, kind LIMIT 1";
                let [likeliest] = self.first_row(likeliest).await?;
                let kind = kind.unwrap_or(likeliest);
                let what = format!("{kind} stacks").trim_start().to_owned();
                self.variables.insert("kind".into(), Value::Text(kind));
                ("stacks WHERE kind = :kind AND", what)
            }
        };
        let both = "(feed IN (:a) OR feed IN (:b))";
        let lacking = format!(
            "SELECT feed FROM feeds WHERE {both} EXCEPT SELECT DISTINCT feed FROM {rows} {both}"
        );
        let [feed] = self.first_row(&lacking).await?;
        if feed.is_empty() {
            return Ok(rows);
        }
        let message = format!("the feed \"{feed}\" has no {what}");
        self.variables.insert("lacking".into(), Value::Text(feed));
        let kinds = "SELECT string_agg(kind, ', ' ORDER BY kind) \
                     FROM (SELECT DISTINCT kind FROM stacks WHERE feed = :lacking)";
        let help = match self.first_row(kinds).await? {
            [kinds] if !kinds.is_empty() => format!("choose with --stacks=KIND; it has {kinds}"),
            _ => "choose with --calls or --stacks; to compare counters, draw them with tine plot runs".into(),
        };
        Err(Error::new(ErrorKind::InvalidQuery, message).with_help(help))
    }

    /// The first rows of `compare`.
    pub async fn rows(&mut self) -> Result<RowStream> {
        self.query("SELECT * FROM differences ORDER BY rank LIMIT :most")
            .await
    }

    /// Whether any path is surely slower, or is new and takes more than the tolerance of the whole.
    pub async fn has_regression(&mut self) -> Result<bool> {
        let found = "SELECT 1 FROM differences WHERE verdict IN ('slower', 'general') AND change > 0 \
                     OR verdict = 'appeared' AND change > :tolerance * (SELECT sum(self_dur_a) FROM differences)";
        Ok(self.first_row(found).await? == ["1"])
    }

    /// One web page, which loads nothing.
    pub async fn page(&mut self) -> Result<String> {
        let summary = self.summary().await?.join(" ");
        let sql = include_str!("page.sql").replace("RANKED", words::RANKED);
        let sql = self.with_lists(&sql);
        let chapters = report::chapters(&mut self.session, "diff", &sql, &self.variables).await?;
        let title = format!("{} against {}", self.name_of(1), self.name_of(0));
        Ok(page::write(
            &title,
            &summary,
            Some(&self.statement),
            &chapters,
        ))
    }
}
