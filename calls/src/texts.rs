//! Gives each distinct text a number.

use std::ops::Index;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use foldhash::HashMap;

use crate::squares::mix;

/// The empty text, which also stands for NULL, is number 0.
pub struct Texts {
    texts: Vec<Arc<str>>,
    numbers: HashMap<Arc<str>, u32>,
    fingerprints: Vec<u64>,
    text_bytes: usize,
}

impl Default for Texts {
    fn default() -> Self {
        let mut texts = Self {
            texts: Vec::new(),
            numbers: HashMap::default(),
            fingerprints: Vec::new(),
            text_bytes: 0,
        };
        texts.number("");
        texts
    }
}

impl Texts {
    pub fn number(&mut self, text: &str) -> u32 {
        if let Some(&number) = self.numbers.get(text) {
            return number;
        }
        let (number, text) = (self.texts.len() as u32, Arc::<str>::from(text));
        self.text_bytes += text.len() + 3 * size_of::<usize>();
        let fingerprint = text.bytes().fold(0, |hash, byte| mix(hash, byte.into()));
        self.fingerprints.push(fingerprint);
        self.texts.push(Arc::clone(&text));
        self.numbers.insert(text, number);
        number
    }

    /// The number of each value of a column, as text.
    pub fn numbers(&mut self, column: &dyn Array) -> Result<Vec<u32>, ArrowError> {
        let column = cast(column, &DataType::Utf8View)?;
        let column = column.as_string_view();
        // Within one array a view stands for its text, so a small cache spares most lookups.
        let slots = column.len().next_power_of_two().min(2048);
        let mut cache = vec![(0_u128, 0_u32); slots];
        let numbers = column.views().iter().enumerate().map(|(row, &view)| {
            if column.is_null(row) {
                return 0;
            }
            let folded = (view as u64).rotate_left(29) ^ (view >> 64) as u64;
            let slot = folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 53;
            let entry = &mut cache[slot as usize & (slots - 1)];
            if entry.0 != view {
                *entry = (view, self.number(column.value(row)));
            }
            entry.1
        });
        Ok(numbers.collect())
    }

    /// Unlike its number, it is the same in every query.
    #[inline]
    pub(crate) fn fingerprint(&self, number: u32) -> u64 {
        self.fingerprints[number as usize]
    }

    /// One more than the greatest number.
    pub fn count(&self) -> usize {
        self.texts.len()
    }

    pub fn bytes(&self) -> usize {
        self.text_bytes + crate::vec_bytes(&self.texts) + crate::map_bytes(&self.numbers)
    }
}

impl Index<u32> for Texts {
    type Output = str;

    #[inline]
    fn index(&self, number: u32) -> &str {
        &self.texts[number as usize]
    }
}
