//! A column that grows and shrinks at both ends without being copied.

use std::collections::VecDeque;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use arrow::error::ArrowError;

#[derive(Default)]
pub(super) struct Queue {
    pieces: VecDeque<ArrayRef>,
    len: usize,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, piece: ArrayRef) {
        self.len += piece.len();
        self.pieces.extend((!piece.is_empty()).then_some(piece));
    }

    pub fn drop_back(&mut self, rows: usize) {
        let kept = self.len - rows;
        while let Some(piece) = self.pieces.pop_back_if(|_| self.len > kept) {
            self.len -= piece.len();
            self.push(piece.slice(0, kept.saturating_sub(self.len)));
        }
    }

    /// Takes at least one row.
    pub fn take_front(&mut self, rows: usize) -> Result<ArrayRef, ArrowError> {
        let (mut taken, mut wanted) = (Vec::new(), rows);
        while let Some(mut piece) = self.pieces.pop_front_if(|_| wanted > 0) {
            if piece.len() > wanted {
                (self.pieces).push_front(piece.slice(wanted, piece.len() - wanted));
                piece = piece.slice(0, wanted);
            }
            wanted -= piece.len();
            taken.push(piece);
        }
        self.len -= rows;
        concat(&Vec::from_iter(taken.iter().map(AsRef::as_ref)))
    }
}
