//! One nameless temporary file for whatever does not fit in memory, made on first use.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use bytemuck::Pod;
use parking_lot::Mutex;

use crate::error::{Error, Result};

#[derive(Default)]
pub struct Spill(Mutex<Option<File>>);

impl Spill {
    /// Appends `items` and returns their offset.
    pub fn write<T: Pod>(&self, items: &[T]) -> Result<u64> {
        self.with_file(|file| {
            let offset = file.seek(SeekFrom::End(0))?;
            file.write_all(bytemuck::cast_slice(items))?;
            Ok(offset)
        })
    }

    /// Replaces the content of `items` with `count` items from `offset`.
    pub fn read<T: Pod>(&self, offset: u64, count: usize, items: &mut Vec<T>) -> Result<()> {
        items.resize(count, T::zeroed());
        if count == 0 {
            return Ok(());
        }
        self.with_file(|file| {
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(bytemuck::cast_slice_mut(items))
        })
    }

    fn with_file<T>(&self, work: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        let outcome = match &mut *self.0.lock() {
            Some(file) => work(file),
            absent => tempfile::tempfile().and_then(|file| work(absent.insert(file))),
        };
        outcome.map_err(Error::Spill)
    }
}
