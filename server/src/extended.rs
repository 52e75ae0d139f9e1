//! Prepared statements and portals: the messages Parse, Bind, Describe, Execute and Close.

use std::sync::Arc;
use std::sync::OnceLock;

use bytes::BufMut;
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use postgres_types::Type;

use crate::backend::Backend;
use crate::copy::CopyIn;
use crate::cursor::{Cursor, describe_rows};
use crate::error::{Error, Result, code};
use crate::request::{self, Request};
use crate::types::{self, Column, Formats};
use crate::wire::Body;

const MOST_PORTALS: usize = 100;

/// About what the tokens and the parse tree take for each byte of SQL.
const PARSED_BYTES_PER_BYTE: usize = 100;
/// SQL that a connection may hold outside the memory budget, so that short statements still run
/// while heavy ones have taken it all.
const FREE_SQL_BYTES: usize = 32 << 10;

pub struct Prepared {
    pub sql: Arc<str>,
    pub request: Request,
    /// The types that the client gave, or `UNKNOWN`.
    declared: Vec<Type>,
    description: OnceLock<Description>,
    _memory: Option<MemoryReservation>,
}

#[derive(Clone)]
pub struct Description {
    pub parameters: Vec<Type>,
    pub columns: Option<Vec<Column>>,
}

pub struct Portal {
    pub prepared: Arc<Prepared>,
    pub formats: Formats,
    pub progress: Progress,
    life: Life,
}

pub enum Progress {
    Bound(Vec<ScalarValue>),
    Open(Cursor),
    Spent,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Transaction,
    /// `WITH HOLD`, and its transaction is still open.
    HeldIfCommitted,
    Held,
}

impl Portal {
    /// For a statement of a simple query.
    pub fn of_request(request: Request) -> Self {
        Self {
            prepared: Arc::new(Prepared {
                sql: Arc::default(),
                request,
                declared: Vec::new(),
                description: OnceLock::new(),
                _memory: None,
            }),
            formats: Formats::all(false),
            progress: Progress::Bound(Vec::new()),
            life: Life::Transaction,
        }
    }

    pub fn of_cursor(cursor: Cursor, formats: Formats, hold: bool) -> Self {
        Self {
            formats,
            progress: Progress::Open(cursor),
            life: if hold {
                Life::HeldIfCommitted
            } else {
                Life::Transaction
            },
            ..Self::of_request(Request::Nothing("SELECT 0"))
        }
    }

    pub fn outlives_transaction(&mut self, committed: bool) -> bool {
        if committed && self.life == Life::HeldIfCommitted {
            self.life = Life::Held;
        }
        self.life == Life::Held
    }
}

impl Backend {
    pub fn statement(&self, name: &str) -> Result<Arc<Prepared>> {
        self.statements.get(name).cloned().ok_or_else(|| {
            Error::new(
                code::NO_SUCH_STATEMENT,
                format!("prepared statement \"{name}\" does not exist"),
            )
        })
    }

    /// A portal is out of the map while it runs, so one that fails or is cancelled is gone.
    pub fn take_portal(&mut self, name: &str) -> Result<Portal> {
        self.portals
            .remove(name)
            .ok_or_else(|| no_such_cursor(name))
    }

    pub fn check_room_for_portal(&self, name: &str) -> Result<()> {
        if name.is_empty() {
            Ok(())
        } else if self.portals.contains_key(name) {
            Err(Error::new(
                code::DUPLICATE_CURSOR,
                format!("cursor \"{name}\" already exists"),
            ))
        } else if self.portals.len() >= MOST_PORTALS {
            let message = format!("a connection holds at most {MOST_PORTALS} open cursors");
            Err(Error::new(code::OVER_LIMIT, message).hint("CLOSE some"))
        } else {
            Ok(())
        }
    }

    /// Counts parsed SQL against the memory budget, if there is more than a little.
    pub fn reserve_for(&self, sql: &str, is_kept: bool) -> Result<Option<MemoryReservation>> {
        let is_little = sql.len() <= FREE_SQL_BYTES / 2 && {
            let kept = self.statements.values().take_while(|_| is_kept);
            let mut totals = kept.scan(sql.len(), |total, kept| {
                *total += kept.sql.len() + 16;
                Some(*total)
            });
            totals.all(|total| total <= FREE_SQL_BYTES)
        };
        if is_little {
            return Ok(None);
        }
        let memory = MemoryConsumer::new("the text of a statement")
            .register(self.shared.engine.memory_pool());
        tine_engine::check_length(sql)?;
        memory.try_grow((sql.len() + 16) * PARSED_BYTES_PER_BYTE)?;
        Ok(Some(memory))
    }

    pub async fn prepare(
        &mut self,
        name: String,
        sql: Arc<str>,
        request: Request,
        declared: Vec<Type>,
    ) -> Result<()> {
        if !name.is_empty() && self.statements.contains_key(&name) {
            let message = format!("prepared statement \"{name}\" already exists");
            return Err(Error::new(code::DUPLICATE_STATEMENT, message));
        }
        self.admit(&request)?;
        let prepared = Prepared {
            _memory: self.reserve_for(&sql, !name.is_empty())?,
            sql,
            request,
            declared,
            description: OnceLock::new(),
        };
        // An unnamed statement is run at once, and its errors come then.
        if !name.is_empty() {
            self.described(&prepared).await?;
        }
        self.statements.insert(name, Arc::new(prepared));
        Ok(())
    }

    /// The description that the client has or will be given.
    pub async fn described<'a>(&mut self, prepared: &'a Prepared) -> Result<&'a Description> {
        if let Some(description) = prepared.description.get() {
            return Ok(description);
        }
        let description = self.describe(prepared).await?;
        Ok(prepared.description.get_or_init(|| description))
    }

    pub async fn describe(&mut self, prepared: &Prepared) -> Result<Description> {
        self.describe_request(&prepared.request, &prepared.declared)
            .await
    }

    async fn describe_request(
        &mut self,
        request: &Request,
        declared: &[Type],
    ) -> Result<Description> {
        let columns = match request {
            Request::Engine(statement) => {
                let stated = types::stated(statement, declared);
                let statement = self.with_catalog(statement).await?;
                return types::infer(&mut self.session, &statement, stated).await;
            }
            Request::Declare { query, .. } => {
                let inner = Box::pin(self.describe_request(query, declared)).await?;
                return Ok(Description {
                    columns: None,
                    ..inner
                });
            }
            Request::Show(name) => Some(self.show(name.as_deref())?.columns),
            Request::Execute { name, .. } => {
                let prepared = self.statement(name)?;
                prepared
                    .description
                    .get()
                    .and_then(|described| described.columns.clone())
            }
            Request::Fetch {
                cursor, send: true, ..
            } => match self.portals.get(cursor).map(|portal| &portal.progress) {
                Some(Progress::Open(cursor)) => Some(cursor.columns.clone()),
                _ => None,
            },
            _ => None,
        };
        let parameters = declared.iter().map(types::known_or_text).collect();
        Ok(Description {
            parameters,
            columns,
        })
    }

    /// Types can depend on the values of parameters, and the client reads those it was told.
    pub async fn keep_described_columns(
        &mut self,
        prepared: &Prepared,
        cursor: &mut Cursor,
    ) -> Result<()> {
        let same_types =
            |a: &[Column], b: &[Column]| a.iter().map(|it| &it.ty).eq(b.iter().map(|it| &it.ty));
        let told = prepared
            .description
            .get()
            .and_then(|described| described.columns.as_ref());
        let Some(told) = told.filter(|told| !same_types(told, &cursor.columns)) else {
            return Ok(());
        };
        let now = self.describe(prepared).await?.columns.unwrap_or_default();
        if !same_types(told, &now) || told.len() != cursor.columns.len() {
            return Err(Error::stale_plan());
        }
        cursor.columns = now;
        Ok(())
    }

    pub async fn on_message(&mut self, tag: u8, mut body: Body) -> Result<Option<CopyIn>> {
        match tag {
            b'P' => self.on_parse(body).await?,
            b'B' => self.on_bind(body).await?,
            b'E' => {
                let (name, most) = (body.text()?, body.i32()?);
                body.end()?;
                let mut portal = self.take_portal(&name)?;
                self.sql = Arc::clone(&portal.prepared.sql);
                let most = if most > 0 { most as u64 } else { u64::MAX };
                let copy = self.run(&mut portal, most, false).await?;
                if self.transaction.is_some() {
                    self.portals.entry(name).or_insert(portal);
                }
                return Ok(copy);
            }
            _ => {
                let (kind, name) = (body.u8()?, body.text()?);
                body.end()?;
                match (tag, kind) {
                    (b'D', b'S') => self.describe_statement(&name).await?,
                    (b'D', b'P') => self.describe_portal(name).await?,
                    (_, b'S') => drop(self.statements.remove(&name)),
                    (_, b'P') => drop(self.portals.remove(&name)),
                    _ => return Err(Error::protocol("expected a statement or a portal")),
                }
                if tag == b'C' {
                    self.out.signal(b'3');
                }
            }
        }
        Ok(None)
    }

    async fn on_parse(&mut self, mut body: Body) -> Result<()> {
        let (name, sql) = (body.text()?, Arc::<str>::from(body.text()?));
        let declared =
            body.list(|body| Ok(Type::from_oid(body.i32()? as u32).unwrap_or(Type::UNKNOWN)))?;
        body.end()?;
        self.statements.remove("");
        self.sql = Arc::clone(&sql);
        let mut requests = self
            .reserve_for(&sql, false)
            .and_then(|_memory| request::parse(&sql))?;
        if requests.len() > 1 {
            return Err(Error::new(
                code::SYNTAX,
                "cannot insert multiple commands into a prepared statement",
            ));
        }
        self.prepare(
            name,
            sql,
            requests.pop().unwrap_or(Request::Empty),
            declared,
        )
        .await?;
        self.out.signal(b'1');
        Ok(())
    }

    async fn on_bind(&mut self, mut body: Body) -> Result<()> {
        let (name, statement) = (body.text()?, body.text()?);
        let parameter_formats = Formats::read(&mut body)?;
        let values = body.list(Body::value)?;
        let formats = Formats::read(&mut body)?;
        body.end()?;
        let prepared = self.statement(&statement)?;
        self.sql = Arc::clone(&prepared.sql);
        self.admit(&prepared.request)?;
        self.check_room_for_portal(&name)?;
        let all_declared = prepared.description.get().is_none()
            && prepared.declared.len() == values.len()
            && !prepared.declared.contains(&Type::UNKNOWN)
            && !(values.is_empty() && prepared.sql.contains("$1"));
        let types = match all_declared {
            true => &prepared.declared,
            false => &self.described(&prepared).await?.parameters,
        };
        if types.len() != values.len() || !parameter_formats.suits(values.len()) {
            return Err(Error::protocol(format!(
                "bind message supplies {} parameters, but prepared statement \"{statement}\" requires {}",
                values.len(),
                types.len()
            )));
        }
        let zone = self.settings.time_zone()?;
        let parameters = (values.into_iter().zip(types).enumerate())
            .map(|(index, (value, ty))| {
                types::decode(value, ty, parameter_formats.is_binary(index), zone)
                    .map_err(|error| error.about(format_args!("parameter ${}", index + 1)))
            })
            .collect::<Result<_>>()?;
        let portal = Portal {
            prepared,
            formats,
            progress: Progress::Bound(parameters),
            life: Life::Transaction,
        };
        self.portals.insert(name, portal);
        self.out.signal(b'2');
        Ok(())
    }

    async fn describe_statement(&mut self, name: &str) -> Result<()> {
        let prepared = self.statement(name)?;
        self.sql = Arc::clone(&prepared.sql);
        let description = self.described(&prepared).await?;
        self.out.message(b't', |body| {
            body.put_u16(description.parameters.len() as u16);
            description
                .parameters
                .iter()
                .for_each(|ty| body.put_u32(ty.oid()));
        });
        describe_rows(
            description.columns.as_deref(),
            &Formats::all(false),
            &mut self.out,
        );
        Ok(())
    }

    async fn describe_portal(&mut self, name: String) -> Result<()> {
        let mut portal = self.take_portal(&name)?;
        self.sql = Arc::clone(&portal.prepared.sql);
        let columns = self.columns_of(&mut portal).await?;
        describe_rows(columns.as_deref(), &portal.formats, &mut self.out);
        self.portals.insert(name, portal);
        Ok(())
    }
}

fn no_such_cursor(name: &str) -> Error {
    Error::new(
        code::NO_SUCH_CURSOR,
        format!("cursor \"{name}\" does not exist"),
    )
}
