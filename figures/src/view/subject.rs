//! What a mark stands for, and so what can be selected.

use serde::{Deserialize, Serialize};

use crate::layout::text::natural_order;

/// A bigint, which JSON carries as text because JavaScript would round it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Exact(pub i64);

impl TryFrom<String> for Exact {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl From<Exact> for String {
    fn from(number: Exact) -> Self {
        number.0.to_string()
    }
}

/// A text is empty where the rows have no such column.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ThreadId {
    pub feed: String,
    pub feedlet: Option<i64>,
    pub thread: String,
}

impl ThreadId {
    /// The key by which threads go in order of name.
    pub(crate) fn into_order(self) -> impl Ord {
        (
            self.feed,
            natural_order(&self.thread),
            self.thread,
            self.feedlet,
        )
    }

    /// Queries may name one feedlet differently.
    pub(crate) fn is(&self, other: &Self) -> bool {
        let is_numbered = self.feedlet.is_some() && other.feedlet.is_some();
        (self.feed == other.feed || self.feed.is_empty() || other.feed.is_empty())
            && if is_numbered {
                self.feedlet == other.feedlet
            } else {
                self.thread == other.thread
            }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallRef {
    #[serde(flatten)]
    pub on: ThreadId,
    pub ts: Exact,
    pub dur: Exact,
    pub name: String,
    pub class: String,
    pub object: Option<String>,
}

impl CallRef {
    pub(crate) fn span(&self) -> (i64, i64) {
        span(self.ts, self.dur)
    }
}

fn span(ts: Exact, dur: Exact) -> (i64, i64) {
    (ts.0, ts.0.saturating_add(dur.0.max(0)))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Subject {
    Call(CallRef),
    Thread(ThreadId),
    /// All calls or frames of this name.
    Method {
        name: String,
    },
    /// What a legend calls a colour: a name, a class or a slice.
    Series {
        name: String,
    },
    Object {
        class: String,
        object: String,
    },
    /// The rows whose `column` is at least `low`, and below `high`.
    Range {
        column: String,
        low: f64,
        high: Option<f64>,
    },
    /// Some time of a run that is aligned with others.
    Time {
        run: String,
        ts: Exact,
        dur: Exact,
    },
    /// A thread's being in a state, or in a group of states, at about this time.
    State {
        #[serde(flatten)]
        on: ThreadId,
        state: Option<String>,
        from: Exact,
        to: Exact,
    },
}

impl Subject {
    /// The time that it takes up in a run, if it is of that run.
    pub(crate) fn span_in(&self, name: &str) -> Option<(i64, i64)> {
        match self {
            Self::Call(call) if call.on.feed == name => Some(call.span()),
            Self::Time { run, ts, dur } if run == name => Some(span(*ts, *dur)),
            _ => None,
        }
    }

    /// Whether selecting this selects a mark that stands for `other`.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Thread(own), Self::Thread(other)) => own.is(other),
            (
                Self::Method { name } | Self::Series { name } | Self::Call(CallRef { name, .. }),
                Self::Method { name: other } | Self::Series { name: other },
            ) => name == other,
            _ => self == other,
        }
    }
}
