//! Records, and their JSON.

use std::fmt;
use std::io::{self, Write};

use crate::{Calls, Shape};

#[derive(Clone, Copy)]
pub enum Name {
    Request,
    Query,
    Pause,
    Function(u32),
}

#[derive(Clone, Copy)]
pub struct Call {
    pub name: Name,
    pub ts: u64,
    /// Counts the calls of its thread.
    pub number: u64,
    pub noise: u32,
}

pub enum Record {
    ThreadName(String),
    Sample {
        ts: u64,
        value: u64,
    },
    /// Also stands for the call's end of a flow.
    Begin(Call),
    End(Call, u64),
    Complete(Call, u64),
}

impl Record {
    pub fn written_at(&self) -> u64 {
        match *self {
            Self::ThreadName(_) => 0,
            Self::Sample { ts, .. }
            | Self::Begin(Call { ts, .. })
            | Self::End(_, ts)
            | Self::Complete(_, ts) => ts,
        }
    }

    pub fn write(&self, tid: u32, shape: &Shape, out: &mut Vec<u8>) -> io::Result<()> {
        let mut head = |phase: &str, name: &dyn fmt::Display, ts| {
            write!(
                out,
                r#"{{"ph":"{phase}","name":"{name}","pid":1,"tid":{tid},"ts":{}"#,
                Microseconds(ts)
            )
        };
        match *self {
            Self::ThreadName(ref name) => {
                head("M", &"thread_name", 0)?;
                write!(out, r#","args":{{"name":"{name}"}}"#)?;
            }
            Self::Sample { ts, value } => {
                head("C", &"heap", ts)?;
                write!(out, r#","args":{{"value":{value}}}"#)?;
            }
            // Each call of an odd thread starts a flow to the like-numbered call of the next.
            Self::Begin(call) if shape.calls == Calls::Flows => {
                head(if tid % 2 == 1 { "s" } else { "f" }, &"message", call.ts)?;
                write!(
                    out,
                    r#","cat":"ipc","bp":"e","id":{}"#,
                    call.number << 16 | u64::from(tid.div_ceil(2))
                )?;
            }
            Self::Begin(call) => {
                head(
                    if shape.calls == Calls::Async {
                        "b"
                    } else {
                        "B"
                    },
                    &call.name,
                    call.ts,
                )?;
                call.write_identity(tid, shape, out)?;
                call.write_args(shape, out)?;
            }
            Self::End(call, end) => {
                head(
                    if shape.calls == Calls::Async {
                        "e"
                    } else {
                        "E"
                    },
                    &call.name,
                    end,
                )?;
                call.write_identity(tid, shape, out)?;
            }
            Self::Complete(call, end) => {
                head("X", &call.name, call.ts)?;
                write!(out, r#","dur":{}"#, Microseconds(end - call.ts))?;
                call.write_identity(tid, shape, out)?;
                call.write_args(shape, out)?;
            }
        }
        out.write_all(b"}")
    }
}

impl Call {
    fn write_identity(&self, tid: u32, shape: &Shape, out: &mut Vec<u8>) -> io::Result<()> {
        let category = match self.name {
            Name::Request => "http",
            Name::Query => "db",
            Name::Pause => "gc",
            Name::Function(_) => "app",
        };
        write!(out, r#","cat":"{category}""#)?;
        if shape.calls == Calls::Async {
            write!(out, r#","id":"{:#x}""#, self.number << 16 | u64::from(tid))?;
        }
        Ok(())
    }

    fn write_args(&self, shape: &Shape, out: &mut Vec<u8>) -> io::Result<()> {
        let Self { number, noise, .. } = *self;
        let (user, rows, shard) = (noise % 50_000, noise >> 22, noise % 16);
        if shape.heavy_args {
            write!(
                out,
                r#","args":{{"user":{user},"call":{number},"url":"https://shop.example/api/v2/customers/{user}/orders?page={shard}","statement":"SELECT id, total, placed FROM \"orders\" WHERE customer = $1 ORDER BY placed DESC LIMIT {rows}","shapes":[[64,{rows},7,7],[{shard}],[]],"peer":{{"host":"db-{shard}.example","port":5432,"pooled":true}},"token":"{noise:08x}"}}"#
            )
        } else if let Name::Request = self.name {
            write!(out, r#","args":{{"user":{user}}}"#)
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MODULES: [&str; 6] = [
            "orders",
            "inventory",
            "billing",
            "session",
            "templates",
            "search",
        ];
        const VERBS: [&str; 5] = ["validate", "look_up", "serialize", "compute", "transform"];
        match *self {
            Self::Request => formatter.write_str("request"),
            Self::Query => formatter.write_str("db.query"),
            Self::Pause => formatter.write_str("pause"),
            Self::Function(number) => {
                let (module, verb) = (MODULES[number as usize % 6], VERBS[number as usize % 5]);
                write!(formatter, "webshop.{module}.{verb}_{number}")
            }
        }
    }
}

struct Microseconds(u64);

impl fmt::Display for Microseconds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// Puts each member on an indented line of its own.
pub fn write_pretty(record: &[u8], out: &mut impl Write) -> io::Result<()> {
    out.write_all(b"  {\n    ")?;
    for pair in record[1..].windows(2) {
        match pair {
            b",\"" => out.write_all(b",\n    ")?,
            [b':', next] if *next != b'/' => out.write_all(b": ")?,
            _ => out.write_all(&pair[..1])?,
        }
    }
    out.write_all(b"\n  }")
}
