//! Turns a block of rows into the Arrow columns of its table.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, DictionaryArray, Float64Array, Int32Array, Int64Array, ListBuilder,
    RecordBatch, StringArray, StringBuilder, StringDictionaryBuilder, StringViewArray, make_view,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::Int32Type;
use tine_schema::{State, Table};

use super::block::Block;
use super::row::{NONE, Row, Rows, flag};
use super::states::Detail;
use super::{Legend, NO_FEEDLET, NO_INTERVAL};

pub struct Columns<'a> {
    pub names: ArrayRef,
    pub categories: ArrayRef,
    pub feedlet_of_track: Vec<i64>,
    pub legend: &'a dyn Legend,
}

impl Columns<'_> {
    pub fn batch(&self, table: Table, block: Block) -> RecordBatch {
        let Block {
            rows: held,
            nesting,
            ..
        } = block;
        let rows = &held.rows[..];
        let names = || dictionary(rows, |row| row.name, &self.names);
        let categories = || dictionary(rows, |row| row.category, &self.categories);
        let values = || bigints(rows, |row| row.value);
        let seqs = || bigints(rows, |row| row.tag as i64);
        let mut columns = Vec::new();
        if table.is_timed() {
            columns.push(bigints(rows, |row| {
                self.feedlet_of_track[row.track as usize]
            }));
        }
        columns.push(bigints(rows, |row| row.ts));
        match table {
            Table::Intervals => {
                let parents = nesting.iter().map(|nesting| nesting.parent_id).collect();
                let has_parent = nulls(&nesting, |nesting| nesting.parent_id != NO_INTERVAL);
                let depths = nesting.iter().map(|nesting| nesting.depth as i32);
                columns.extend([
                    values(),
                    names(),
                    categories(),
                    bigints(&nesting, |nesting| nesting.id),
                    Arc::new(Int64Array::new(parents, has_parent)),
                    Arc::new(Int32Array::from_iter_values(depths)),
                    bigints(&nesting, |nesting| nesting.self_dur),
                    unfinished(rows),
                    args(rows, held.args),
                ]);
            }
            Table::Samples => {
                let floats = rows.iter().map(|row| f64::from_bits(row.value as u64));
                columns.extend([
                    names(),
                    Arc::new(Float64Array::from_iter_values(floats)),
                    seqs(),
                ]);
            }
            Table::Events => columns.extend([names(), categories(), args(rows, held.args), seqs()]),
            Table::Stacks => {
                let [frames, leaves] = self.frames(&held);
                columns.extend([frames, leaves, values(), categories()]);
            }
            Table::Flows => columns.extend([values(), names()]),
            Table::States => columns.extend(self.states(rows)),
        }
        RecordBatch::try_new(table.stored_schema(), columns).expect("the columns follow the schema")
    }

    fn states(&self, rows: &[Row]) -> [ArrayRef; 6] {
        let names: ArrayRef = Arc::new(StringArray::from_iter_values(State::ALL.map(State::name)));
        let groups: ArrayRef = Arc::new(StringArray::from_iter_values(State::GROUPS));
        let details = || rows.iter().map(Detail::of);
        let waker = |detail: Detail| {
            let feedlet = self.feedlet_of_track.get(detail.waker() as usize);
            feedlet.copied().filter(|&feedlet| feedlet != NO_FEEDLET)
        };
        [
            bigints(rows, |row| row.value),
            dictionary(rows, |row| Detail::of(row).state.into(), &names),
            dictionary(rows, |row| Detail::of(row).state().group() as u32, &groups),
            Arc::new(
                details()
                    .map(|detail| detail.cpu().map(i32::from))
                    .collect::<Int32Array>(),
            ),
            Arc::new(details().map(waker).collect::<Int64Array>()),
            unfinished(rows),
        ]
    }

    fn frames(&self, stacks: &Rows) -> [ArrayRef; 2] {
        let mut lists = ListBuilder::new(StringBuilder::new());
        let mut leaves = StringDictionaryBuilder::<Int32Type>::new();
        for (_, key) in stacks.iter() {
            let frames = self.legend.frames(key);
            leaves.append_option(frames.first());
            lists.append_value(frames.into_iter().map(Some));
        }
        [Arc::new(lists.finish()), Arc::new(leaves.finish())]
    }
}

fn unfinished(rows: &[Row]) -> ArrayRef {
    Arc::new(BooleanArray::from(bits(rows, |row| {
        row.has(flag::UNFINISHED)
    })))
}

fn bigints<T>(items: &[T], value: impl Fn(&T) -> i64) -> ArrayRef {
    Arc::new(Int64Array::from(
        items.iter().map(value).collect::<Vec<_>>(),
    ))
}

fn bits<T>(items: &[T], is_set: impl Fn(&T) -> bool) -> BooleanBuffer {
    BooleanBuffer::collect_bool(items.len(), |index| is_set(&items[index]))
}

fn nulls<T>(items: &[T], is_valid: impl Fn(&T) -> bool) -> Option<NullBuffer> {
    Some(NullBuffer::new(bits(items, is_valid))).filter(|nulls| nulls.null_count() > 0)
}

fn dictionary(rows: &[Row], key: impl Fn(&Row) -> u32, texts: &ArrayRef) -> ArrayRef {
    let mut keys: Vec<_> = rows.iter().map(|row| key(row) as i32).collect();
    let nulls = keys.contains(&(NONE as i32)).then(|| {
        let is_valid = bits(&keys, |&key| key != NONE as i32);
        keys.iter_mut().for_each(|key| *key = (*key).max(0));
        NullBuffer::new(is_valid)
    });
    Arc::new(DictionaryArray::new(
        Int32Array::new(keys.into(), nulls),
        Arc::clone(texts),
    ))
}

fn args(rows: &[Row], texts: Vec<u8>) -> ArrayRef {
    if texts.is_empty() {
        return Arc::new(StringViewArray::new_null(rows.len()));
    }
    let mut start = 0;
    let views = rows.iter().map(|row| {
        let text = &texts[start as usize..][..row.args_len as usize];
        let view = if text.is_empty() {
            0
        } else {
            make_view(text, 0, start)
        };
        start += row.args_len;
        view
    });
    let views: Vec<_> = views.collect();
    let nulls = nulls(rows, |row| row.args_len > 0);
    Arc::new(StringViewArray::new(
        views.into(),
        vec![texts.into()],
        nulls,
    ))
}
