//! One client's state, and what each statement does to it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast;
use parking_lot::Mutex;
use postgres_types::Type;
use tine_engine::{Access, Command, Outcome, Session, Statement, Temporaries};

use crate::copy::{self, CopyIn};
use crate::cursor::{Cursor, data_row, describe_rows};
use crate::error::{Error, Result, code};
use crate::extended::{Portal, Prepared, Progress};
use crate::listen::{Seat, Shared};
use crate::request::{Request, Rows, forward_only};
use crate::settings::{self, Settings};
use crate::transaction::Transaction;
use crate::types::{self, Column, Formats};
use crate::wire::Outbox;

pub struct Backend {
    pub shared: Arc<Shared>,
    pub session: Session,
    pub out: Outbox,
    pub settings: Settings,
    pub transaction: Option<Transaction>,
    pub statements: HashMap<String, Arc<Prepared>>,
    /// Cursors are portals too.
    pub portals: HashMap<String, Portal>,
    /// The text that an error's position lies in.
    pub sql: Arc<str>,
    pub process: i32,
    /// The settings as the running statement's calls of `set_config` have left them.
    pub set_config: Arc<Mutex<Option<Settings>>>,
    pub access: Access,
    /// The settings that the session has been given.
    given_to_engine: BTreeMap<String, String>,
}

pub enum Started {
    Rows(Cursor),
    Done(String),
    CopyIn(CopyIn),
}

impl Backend {
    pub fn new(seat: &Seat, access: Access, out: Outbox) -> Self {
        let shared = Arc::clone(&seat.shared);
        Self {
            process: seat.process,
            set_config: Arc::default(),
            session: shared.engine.session(access),
            shared,
            out,
            settings: Settings::default(),
            transaction: None,
            statements: HashMap::new(),
            portals: HashMap::new(),
            sql: Arc::default(),
            access,
            given_to_engine: BTreeMap::new(),
        }
    }

    pub fn warn(&mut self, warning: Error) {
        if !self
            .settings
            .get("client_min_messages")
            .is_ok_and(|least| least.eq_ignore_ascii_case("error"))
        {
            warning.warning().send("", &mut self.out);
        }
    }

    /// Takes these settings, if the engine does.
    pub fn adopt(&mut self, settings: Settings) -> Result<()> {
        let wanted = settings.for_engine(&self.session);
        for (name, _) in self
            .given_to_engine
            .extract_if(.., |name, _| !wanted.contains_key(name))
        {
            self.session.set(&name, None)?;
        }
        for (name, value) in wanted {
            if self.given_to_engine.get(&name) != Some(&value) {
                self.session.set(&name, Some(&value))?;
                self.given_to_engine.insert(name, value);
            }
        }
        self.settings = settings;
        Ok(())
    }

    fn apply_set_config(&mut self) -> Result<()> {
        let changed = self.set_config.lock().take();
        changed.map_or(Ok(()), |settings| self.adopt(settings))
    }

    fn change_settings(&mut self, change: impl FnOnce(&mut Settings) -> Result<()>) -> Result<()> {
        let mut settings = self.settings.clone();
        change(&mut settings)?;
        self.adopt(settings)
    }

    /// Runs a portal, sending at most `most` rows. With `describe` their columns go first.
    pub async fn run(
        &mut self,
        portal: &mut Portal,
        most: u64,
        describe: bool,
    ) -> Result<Option<CopyIn>> {
        let prepared = Arc::clone(&portal.prepared);
        self.admit(&prepared.request)?;
        let tag = match &prepared.request {
            Request::Empty => {
                self.out.signal(b'I');
                return Ok(None);
            }
            Request::Fetch { cursor, rows, send } => {
                let formats = (!describe).then_some(&portal.formats);
                self.fetch(cursor, *rows, *send, formats).await?
            }
            request => match self.open(portal).await? {
                Started::Done(tag) => tag,
                Started::CopyIn(copy) => return Ok(Some(copy)),
                Started::Rows(mut cursor) => {
                    if describe {
                        describe_rows(Some(&cursor.columns), &portal.formats, &mut self.out);
                    }
                    let style = (&portal.formats, self.settings.time_zone()?);
                    let sent = cursor.send(most, style, &mut self.out, data_row).await?;
                    portal.progress = Progress::Open(cursor);
                    self.apply_set_config()?;
                    match request {
                        _ if sent == most => {
                            self.out.signal(b's');
                            return Ok(None);
                        }
                        Request::Show(_) => "SHOW".into(),
                        Request::Engine(statement) if starts_with(statement, "explain") => {
                            "EXPLAIN".into()
                        }
                        _ => format!("SELECT {sent}"),
                    }
                }
            },
        };
        self.out.command_complete(&tag);
        Ok(None)
    }

    /// Starts the portal's statement, or takes its rows if it has been started.
    pub async fn open(&mut self, portal: &mut Portal) -> Result<Started> {
        let parameters = match std::mem::replace(&mut portal.progress, Progress::Spent) {
            Progress::Bound(parameters) => parameters,
            Progress::Open(cursor) => return Ok(Started::Rows(cursor)),
            Progress::Spent => {
                return Err(Error::new(
                    code::WRONG_STATE,
                    "the portal cannot be run again",
                ));
            }
        };
        let mut started = self.start(&portal.prepared.request, parameters).await?;
        if let Started::Rows(cursor) = &mut started {
            self.keep_described_columns(&portal.prepared, cursor)
                .await?;
        }
        Ok(started)
    }

    async fn start(&mut self, request: &Request, parameters: Vec<ScalarValue>) -> Result<Started> {
        let tag = match request {
            Request::Engine(statement) => return self.start_in_engine(statement, parameters).await,
            Request::Show(name) => return self.show(name.as_deref()).map(Started::Rows),
            Request::Execute { name, arguments } => {
                let prepared = self.statement(name)?;
                let parameters = self
                    .arguments(&prepared, arguments.as_deref(), parameters)
                    .await?;
                self.sql = Arc::default();
                return Box::pin(self.start(&prepared.request, parameters)).await;
            }
            Request::Transaction(step) => self.step(step).await?,
            Request::Set {
                tag,
                changes,
                local,
            } => {
                self.change_settings(|settings| {
                    changes
                        .iter()
                        .try_for_each(|(name, value)| settings.set(name, value.as_deref(), *local))
                })?;
                tag
            }
            Request::ResetAll => {
                self.reset_all()?;
                "RESET"
            }
            Request::DiscardAll if self.in_transaction() => {
                return Err(Error::new(
                    code::IN_TRANSACTION,
                    "DISCARD ALL cannot run inside a transaction block",
                ));
            }
            Request::DiscardAll => {
                self.portals.clear();
                self.statements.retain(|name, _| name.is_empty());
                self.reset_all()?;
                self.session.restore_temporaries(Temporaries::default());
                "DISCARD ALL"
            }
            Request::DiscardTemporary => {
                self.session.restore_temporaries(Temporaries::default());
                "DISCARD TEMP"
            }
            Request::Declare {
                name,
                binary,
                hold,
                query,
            } => {
                self.declare(name, *binary, *hold, query, parameters)
                    .await?;
                "DECLARE CURSOR"
            }
            Request::Close(Some(name)) => self.take_portal(name).map(|_| "CLOSE CURSOR")?,
            Request::Close(None) => {
                self.portals.clear();
                "CLOSE CURSOR ALL"
            }
            Request::Prepare {
                name,
                types,
                request,
            } => {
                let sql = Arc::clone(&self.sql);
                self.prepare(name.clone(), sql, (**request).clone(), types.clone())
                    .await?;
                "PREPARE"
            }
            Request::Deallocate(Some(name)) => {
                self.statement(name)?;
                self.statements.remove(name);
                "DEALLOCATE"
            }
            Request::Deallocate(None) => {
                self.statements.retain(|name, _| name.is_empty());
                "DEALLOCATE ALL"
            }
            Request::Nothing(tag) => tag,
            Request::Empty | Request::Fetch { .. } => {
                return Err(Error::unsupported(
                    "this statement cannot be run with EXECUTE",
                ));
            }
        };
        Ok(Started::Done(tag.into()))
    }

    fn reset_all(&mut self) -> Result<()> {
        let mut settings = self.settings.clone();
        settings.reset_all();
        self.adopt(settings)
    }

    async fn start_in_engine(
        &mut self,
        statement: &Statement,
        parameters: Vec<ScalarValue>,
    ) -> Result<Started> {
        // The engine refuses the read-only login itself, and with the right reason.
        if self.access != Access::ReadOnly && self.session.writes_store(statement) {
            self.check_may_write()?;
        }
        let zone = self.settings.time_zone()?;
        let statement = self.with_catalog(statement).await?;
        let outcome = self.session.execute(&statement, parameters).await?;
        self.apply_set_config()?;
        for warning in self.session.warnings(&statement) {
            self.warn(Error {
                code: code::WARNING,
                ..warning.into()
            });
        }
        Ok(match (outcome, &statement.command) {
            (Outcome::Rows(rows), _) => Started::Rows(Cursor::new(rows)),
            (Outcome::Done(tag), _) => Started::Done(tag),
            (Outcome::CopyBytes(bytes), _) => {
                Started::Done(copy::send_file(&bytes, &mut self.out).await?)
            }
            (Outcome::CopyRows(rows), Command::Copy(copy)) => {
                Started::Done(copy::send_rows(copy, rows, zone, &mut self.out).await?)
            }
            (Outcome::CopyIn(schema), Command::Copy(copy)) => {
                Started::CopyIn(CopyIn::new(copy, schema, zone)?)
            }
            _ => return Err(Error::new(code::INTERNAL, "only COPY can copy")),
        })
    }

    pub fn show(&self, name: Option<&str>) -> Result<Cursor> {
        if let Some(name) = name {
            let value = self.settings.get(name)?;
            return Cursor::of_text(vec![(&settings::proper_name(name)?, vec![value])]);
        }
        let all = settings::ALL.iter();
        Cursor::of_text(vec![
            ("name", all.clone().map(|setting| setting.name).collect()),
            (
                "setting",
                all.clone()
                    .flat_map(|setting| self.settings.get(setting.name))
                    .collect(),
            ),
            (
                "description",
                all.map(|setting| setting.description).collect(),
            ),
        ])
    }

    /// The values of `EXECUTE name(…)`, in the types of the statement's parameters.
    async fn arguments(
        &mut self,
        prepared: &Prepared,
        arguments: Option<&Statement>,
        parameters: Vec<ScalarValue>,
    ) -> Result<Vec<ScalarValue>> {
        let mut row = Vec::new();
        if let Some(query) = arguments
            && let Started::Rows(mut cursor) = self.start_in_engine(query, parameters).await?
            && let Some(batch) = cursor.take(1).await?
        {
            row = batch.columns().to_vec();
        }
        let wanted = &self.described(prepared).await?.parameters;
        if wanted.len() != row.len() {
            let message = format!("expected {} parameters but got {}", wanted.len(), row.len());
            return Err(Error::new(code::SYNTAX, message));
        }
        let zone = self.settings.time_zone()?;
        let convert = |(value, ty): (_, &Type)| {
            types::convert(ScalarValue::try_from_array(value, 0)?, ty, zone)
        };
        row.iter()
            .map(AsRef::as_ref)
            .zip(wanted)
            .map(convert)
            .collect()
    }

    async fn declare(
        &mut self,
        name: &str,
        binary: bool,
        hold: bool,
        query: &Request,
        parameters: Vec<ScalarValue>,
    ) -> Result<()> {
        if !hold && !self.in_transaction() {
            return Err(Error::new(
                code::NO_TRANSACTION,
                "DECLARE CURSOR can only be used in transaction blocks",
            )
            .hint("BEGIN one, or declare the cursor WITH HOLD"));
        }
        self.check_room_for_portal(name)?;
        let started = match is_query(query) {
            true => Some(Box::pin(self.start(query, parameters)).await?),
            false => None,
        };
        let Some(Started::Rows(cursor)) = started else {
            return Err(Error::new(code::SYNTAX, "a cursor needs a query"));
        };
        let portal = Portal::of_cursor(cursor, Formats::all(binary), hold);
        self.portals.insert(name.to_owned(), portal);
        Ok(())
    }

    /// The columns of a portal. It is started to find them, which saves planning it twice.
    pub async fn columns_of(&mut self, portal: &mut Portal) -> Result<Option<Vec<Column>>> {
        if let Progress::Open(cursor) = &portal.progress {
            return Ok(Some(cursor.columns.clone()));
        }
        let prepared = Arc::clone(&portal.prepared);
        self.admit(&prepared.request)?;
        if !is_query(&prepared.request) {
            return Ok(self.describe(&prepared).await?.columns);
        }
        let Started::Rows(cursor) = self.open(portal).await? else {
            return Ok(None);
        };
        let columns = cursor.columns.clone();
        portal.progress = Progress::Open(cursor);
        Ok(Some(columns))
    }

    /// Without `formats`, the cursor's own are used and the columns are described.
    async fn fetch(
        &mut self,
        name: &str,
        rows: Rows,
        send: bool,
        formats: Option<&Formats>,
    ) -> Result<String> {
        let mut portal = self.take_portal(name)?;
        if matches!(portal.progress, Progress::Bound(_)) {
            self.columns_of(&mut portal).await?;
        }
        let Progress::Open(cursor) = &mut portal.progress else {
            return Err(Error::new(
                code::WRONG_STATE,
                format!("portal \"{name}\" gives no rows"),
            ));
        };
        let ahead = match rows {
            Rows::Next(0) | Rows::Absolute(0) if cursor.position == 0 => Some((0, 0)),
            Rows::Next(count) => (count > 0 || !send).then_some((0, count)),
            Rows::Relative(count) => count.checked_sub(1).map(|before| (before, 1)),
            Rows::Absolute(row) => row
                .checked_sub(cursor.position + 1)
                .map(|before| (before, 1)),
        };
        let (before, count) = ahead.ok_or_else(forward_only)?;
        cursor.skip(before).await?;
        let tag = if send {
            if formats.is_none() {
                describe_rows(Some(&cursor.columns), &portal.formats, &mut self.out);
            }
            let style = (
                formats.unwrap_or(&portal.formats),
                self.settings.time_zone()?,
            );
            format!(
                "FETCH {}",
                cursor.send(count, style, &mut self.out, data_row).await?
            )
        } else {
            format!("MOVE {}", cursor.skip(count).await?)
        };
        self.portals.insert(name.to_owned(), portal);
        Ok(tag)
    }
}

fn starts_with(statement: &Statement, word: &str) -> bool {
    statement
        .text
        .get(..word.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(word))
}

fn is_query(request: &Request) -> bool {
    match request {
        Request::Engine(statement) => {
            matches!(statement.standard(), Some(ast::Statement::Query(_)))
        }
        _ => false,
    }
}
