//! Chooses an encoding for a column of a block, and encodes it.
//!
//! The `parquet` crate's writer takes several times as long as reading the trace: it hashes the
//! text of every row of a dictionary array, and packs integers one at a time. These encoders
//! write the same standard pages from whole arrays.

use std::borrow::Cow;
use std::hash::Hash;

use arrow::array::{Array, AsArray, BooleanArray, DictionaryArray, StringViewArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Field, Float64Type, Int32Type, Int64Type};
use foldhash::HashMap;
use parquet::basic::Encoding;

use super::bits::{start_packed, write_deltas, write_indices, write_repeated};

/// Numbers get a dictionary if each distinct one has this many rows, on average.
const ROWS_PER_ENTRY: usize = 8;

/// A column's values before compression.
pub struct Values {
    /// The number of entries, and their plain encoding.
    pub dictionary: Option<(usize, Vec<u8>)>,
    pub encoding: Encoding,
    /// The page: which rows are NULL, then the others' values.
    pub data: Vec<u8>,
    /// The ends of the stretches of `data` that compress best apart.
    pub breaks: Vec<usize>,
}

/// `None` for the types that are left to the `parquet` crate.
pub fn encode(field: &Field, column: &dyn Array) -> Option<Values> {
    let mut values = Values {
        dictionary: None,
        encoding: Encoding::PLAIN,
        data: Vec::new(),
        breaks: Vec::new(),
    };
    if field.is_nullable() {
        values.presence(column);
    }
    match column.data_type() {
        DataType::Int64 => values.bigints(&present::<Int64Type>(column), field.name()),
        DataType::Int32 => values.integers(&present::<Int32Type>(column)),
        DataType::Float64 => values.floats(&present::<Float64Type>(column)),
        DataType::Boolean if !field.is_nullable() => values.booleans(column.as_boolean()),
        DataType::Utf8View => values.texts(column.as_string_view()),
        DataType::Dictionary(..) => values.interned(column.as_dictionary_opt()?),
        _ => return None,
    }
    Some(values)
}

fn present<T: ArrowPrimitiveType>(column: &dyn Array) -> Cow<'_, [T::Native]> {
    let values = column.as_primitive::<T>().values();
    match column.nulls() {
        None => Cow::Borrowed(values),
        Some(nulls) => {
            let mut present = Vec::with_capacity(values.len());
            present.extend(nulls.valid_indices().map(|row| values[row]));
            present.into()
        }
    }
}

impl Values {
    /// Definition levels, which for a flat column are its validity bits.
    fn presence(&mut self, column: &dyn Array) {
        let mut levels = Vec::new();
        match column
            .nulls()
            .filter(|nulls| (1..column.len()).contains(&nulls.null_count()))
        {
            None => write_repeated(
                u8::from(column.null_count() == 0),
                column.len(),
                &mut levels,
            ),
            Some(nulls) => {
                start_packed(column.len(), &mut levels);
                write_bits(nulls.inner(), &mut levels);
            }
        }
        self.data
            .extend_from_slice(&(levels.len() as u32).to_le_bytes());
        self.data.extend_from_slice(&levels);
        self.breaks.push(self.data.len());
    }

    fn bigints(&mut self, values: &[i64], name: &str) {
        // A coarse clock gives few distinct durations, each a large number of nanoseconds.
        let may_repeat = matches!(name, "dur" | "self_dur")
            && values.iter().take(64).all(|value| value % 100 == 0);
        if may_repeat
            && let Some(dictionary) = number(values.iter().copied(), values.len() / ROWS_PER_ENTRY)
        {
            return self.indexed(dictionary, |entry, out| {
                out.extend_from_slice(&entry.to_le_bytes())
            });
        }
        self.encoding = Encoding::DELTA_BINARY_PACKED;
        write_deltas(values, name == "parent_id", &mut self.data);
    }

    fn integers(&mut self, values: &[i32]) {
        // Depths and CPUs are so small that they can be their own indices.
        let bits = values.iter().fold(0, |bits, &value| bits | value);
        if (0..256).contains(&bits) {
            let indices = values.iter().map(|&value| value as u32).collect();
            return self.indexed(((0..=bits).collect(), indices), |entry, out| {
                out.extend_from_slice(&entry.to_le_bytes())
            });
        }
        // Deltas of 32-bit columns must fit in 32 bits, as those of such values do.
        if bits >= 0 {
            self.encoding = Encoding::DELTA_BINARY_PACKED;
            let values: Vec<_> = values.iter().map(|&value| i64::from(value)).collect();
            return write_deltas(&values, false, &mut self.data);
        }
        self.data
            .extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }

    fn floats(&mut self, values: &[f64]) {
        let bits = || values.iter().map(|value| value.to_bits());
        if let Some(dictionary) = number(bits(), (values.len() / ROWS_PER_ENTRY).min(256)) {
            return self.indexed(dictionary, |entry, out| {
                out.extend_from_slice(&entry.to_le_bytes())
            });
        }
        self.encoding = Encoding::BYTE_STREAM_SPLIT;
        for byte in 0..size_of::<f64>() {
            self.data
                .extend(bits().map(|bits| (bits >> (8 * byte)) as u8));
            self.breaks.push(self.data.len());
        }
    }

    fn booleans(&mut self, column: &BooleanArray) {
        write_bits(column.values(), &mut self.data);
    }

    fn texts(&mut self, column: &StringViewArray) {
        self.data
            .reserve(column.total_buffer_bytes_used() + 16 * (column.len() - column.null_count()));
        let mut write = |row| write_text(column.value(row), &mut self.data);
        match column.nulls() {
            Some(nulls) => nulls.valid_indices().for_each(&mut write),
            None => (0..column.len()).for_each(&mut write),
        }
    }

    /// The page's dictionary has only the texts that the block uses.
    fn interned(&mut self, column: &DictionaryArray<Int32Type>) {
        let (keys, texts) = (
            present::<Int32Type>(column.keys()),
            column.values().as_string::<i32>(),
        );
        let dictionary = if texts.len() > 4 * keys.len() {
            number(keys.iter().copied(), usize::MAX).expect("there is no limit")
        } else {
            let mut index_of_key = vec![0; texts.len()];
            keys.iter().for_each(|&key| index_of_key[key as usize] = 1);
            let mut entries = Vec::new();
            for (key, index) in (0..)
                .zip(&mut index_of_key)
                .filter(|(_, is_used)| **is_used == 1)
            {
                *index = entries.len() as u32;
                entries.push(key);
            }
            (
                entries,
                keys.iter().map(|&key| index_of_key[key as usize]).collect(),
            )
        };
        self.indexed(dictionary, |key, out| {
            write_text(texts.value(key as usize), out)
        });
    }

    fn indexed<T>(
        &mut self,
        (entries, indices): (Vec<T>, Vec<u32>),
        write: impl Fn(T, &mut Vec<u8>),
    ) {
        // A page of only NULLs is plain, and needs no dictionary.
        if indices.is_empty() {
            return;
        }
        let (count, mut plain) = (entries.len(), Vec::new());
        entries
            .into_iter()
            .for_each(|entry| write(entry, &mut plain));
        (self.encoding, self.dictionary) = (Encoding::RLE_DICTIONARY, Some((count, plain)));
        write_indices(&indices, count, &mut self.data);
    }
}

/// The distinct values and each value's index among them, unless there are more than `limit`.
fn number<T: Copy + Eq + Hash>(
    values: impl ExactSizeIterator<Item = T>,
    limit: usize,
) -> Option<(Vec<T>, Vec<u32>)> {
    let (mut entries, mut indices) = (Vec::new(), Vec::with_capacity(values.len()));
    let mut index_of_value = HashMap::default();
    for value in values {
        indices.push(*index_of_value.entry(value).or_insert_with(|| {
            entries.push(value);
            entries.len() as u32 - 1
        }));
        if entries.len() > limit {
            return None;
        }
    }
    Some((entries, indices))
}

fn write_bits(bits: &BooleanBuffer, out: &mut Vec<u8>) {
    out.extend_from_slice(&bits.sliced()[..bits.len().div_ceil(8)]);
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(&(text.len() as u32).to_le_bytes());
    out.extend_from_slice(text.as_bytes());
}
