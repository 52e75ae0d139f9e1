//! Nests intervals whose parents the source states, on whatever tracks they are.
//!
//! The spans of one family, such as a distributed trace, are sorted together, and only one
//! family is held at a time. Children may overlap, and may outlive their parent: self time
//! subtracts what they cover of it.

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::block::Nesting;
use super::row::{Row, Rows, Stream, flag};
use super::sort::Sorter;
use super::{FeedBuilder, NO_INTERVAL};
use crate::anomaly::{Anomalies, Oddity};
use crate::error::{Result, check_size};

/// Where a span stands, as well-mixed hashes. An `id` is unique among all families.
#[derive(Clone, Copy, Debug)]
pub struct Lineage {
    pub family: u64,
    pub id: u64,
    pub parent: Option<u64>,
}

/// What precedes the args of a row of [`Stream::Spans`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Statement {
    pub dur: i64,
    pub id: u64,
    /// The parent, or the span that a link comes from, or 0.
    pub other: u64,
}

/// What precedes the args of a [`flag::STATED`] row. Its `value` is 0 and its position is its
/// id, so that equal starts sort by id.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Placement {
    pub dur: i64,
    pub nesting: Nesting,
}

pub fn split_prefix<T: Pod>(args: &[u8]) -> (T, &[u8]) {
    let (prefix, rest) = args.split_at(size_of::<T>());
    (bytemuck::pod_read_unaligned(prefix), rest)
}

/// Moves [`Stream::Spans`] to [`Stream::Intervals`], and their links to [`Stream::FlowPoints`].
pub fn resolve(builder: &FeedBuilder, has_links: bool) -> Result<()> {
    let spans = builder.runs.take(Stream::Spans);
    // Other intervals are numbered by their place among all rows.
    let next_id = match builder.runs.count(Stream::Intervals) {
        0 => 0,
        others => others + spans.counts.iter().sum::<u64>(),
    };
    let mut resolver = Resolver {
        sorter: Sorter::new(&builder.runs),
        anomalies: Anomalies::default(),
        next_id: builder.first_id() + next_id as i64,
        has_links,
    };
    let (mut family, limit) = (Rows::default(), builder.budget().interned);
    spans.scan(&(0..u32::MAX), |row, args| {
        if family
            .rows
            .first()
            .is_some_and(|first| first.tag != row.tag)
        {
            resolver.family(&family)?;
            family.clear();
        }
        family.push(*row, args);
        check_size(
            "the spans of one trace take",
            family.bytes(),
            limit,
            row.position(),
        )
    })?;
    resolver.family(&family)?;
    builder.note(&resolver.anomalies);
    resolver.sorter.finish()
}

struct Resolver<'a> {
    sorter: Sorter<'a>,
    anomalies: Anomalies,
    next_id: i64,
    has_links: bool,
}

struct Span<'a> {
    row: &'a Row,
    statement: Statement,
    args: &'a [u8],
    parent: Option<usize>,
    covered_to: i64,
    nesting: Nesting,
}

const UNSEEN: i64 = -1;
const ON_PATH: i64 = -2;

impl Resolver<'_> {
    fn family(&mut self, family: &Rows) -> Result<()> {
        let all = family.iter().map(|(row, args)| {
            let (statement, args) = split_prefix::<Statement>(args);
            let nesting = Nesting {
                id: 0,
                parent_id: NO_INTERVAL,
                self_dur: statement.dur,
                depth: UNSEEN,
            };
            Span {
                row,
                statement,
                args,
                parent: None,
                covered_to: row.ts,
                nesting,
            }
        });
        let (links, mut spans): (Vec<_>, Vec<_>) = all.partition(|span| span.row.has(flag::ANCHOR));
        let by_id = spans.iter().enumerate().rev();
        let by_id: HashMap<_, _> = by_id
            .map(|(index, span)| (span.statement.id, index))
            .collect();
        for span in spans.iter_mut().filter(|span| span.statement.other != 0) {
            span.parent = by_id.get(&span.statement.other).copied();
            if span.parent.is_none() {
                self.anomalies
                    .note(Oddity::MISSING_PARENT, span.row.position());
            }
        }
        self.set_depths(&mut spans);
        let mut order: Vec<_> = (0..spans.len()).collect();
        order.sort_by_key(|&index| (spans[index].row.ts, spans[index].nesting.depth));
        for &index in &order {
            spans[index].nesting.id = self.next_id;
            self.next_id += 1;
        }
        for &index in &order {
            let Some(parent) = spans[index].parent else {
                continue;
            };
            spans[index].nesting.parent_id = spans[parent].nesting.id;
            let (ts, dur) = (spans[index].row.ts, spans[index].statement.dur);
            let parent = &mut spans[parent];
            let end = (ts + dur).min(parent.row.ts + parent.statement.dur);
            parent.nesting.self_dur -= end.saturating_sub(ts.max(parent.covered_to)).max(0);
            parent.covered_to = parent.covered_to.max(end);
        }
        let mut prefixed = Vec::new();
        for span in &spans {
            self.place(span, &mut prefixed)?;
        }
        for link in &links {
            if let Some(&owner) = by_id.get(&link.statement.id) {
                let (tag, value) = (link.statement.other, spans[owner].nesting.id);
                let point = Row {
                    tag,
                    value,
                    ..link.row.with(flag::FLOW_IN)
                };
                self.sorter
                    .push(Stream::FlowPoints, point.bucketed(), &[])?;
            }
        }
        Ok(())
    }

    fn set_depths(&mut self, spans: &mut [Span]) {
        let mut path = Vec::new();
        for start in 0..spans.len() {
            let mut next = Some(start);
            while let Some(index) = next.filter(|&index| spans[index].nesting.depth == UNSEEN) {
                spans[index].nesting.depth = ON_PATH;
                path.push(index);
                next = spans[index].parent;
            }
            while let Some(index) = path.pop() {
                let above = spans[index]
                    .parent
                    .map(|parent| spans[parent].nesting.depth);
                let span = &mut spans[index];
                if above == Some(ON_PATH) {
                    self.anomalies
                        .note(Oddity::PARENT_CYCLE, span.row.position());
                    span.parent = None;
                }
                span.nesting.depth = above.map_or(0, |depth| (depth + 1).max(0));
            }
        }
    }

    fn place(&mut self, span: &Span, prefixed: &mut Vec<u8>) -> Result<()> {
        let placement = Placement {
            dur: span.statement.dur,
            nesting: span.nesting,
        };
        bytemuck::bytes_of(&placement).clone_into(prefixed);
        prefixed.extend_from_slice(span.args);
        let row = Row {
            track: span.row.value as u32,
            value: 0,
            tag: 0,
            origin: (span.nesting.id as u64) << 8,
            ..*span.row
        };
        self.sorter
            .push(Stream::Intervals, row.with(flag::STATED), prefixed)?;
        if self.has_links {
            let offer = Row {
                tag: span.statement.id,
                ts: i64::MIN,
                value: span.nesting.id,
                ..span.row.with(flag::FLOW_OUT | flag::STATED)
            };
            self.sorter
                .push(Stream::FlowPoints, offer.bucketed(), &[])?;
        }
        Ok(())
    }
}
