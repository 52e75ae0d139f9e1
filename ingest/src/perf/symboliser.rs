//! Names addresses in the binaries of this machine, for a recorder of running programs.

use super::symbols::{Origin, Symbols};
use crate::recorder::Recorder;

#[derive(Default)]
pub struct Symboliser(Symbols);

impl Symboliser {
    /// The number of a binary, in which places are offsets in the file.
    pub fn file(&mut self, path: &[u8]) -> usize {
        self.0.binary(Origin::File {
            path: path.into(),
            build_id: Vec::new(),
        })
    }

    /// The number of the code that a virtual machine has compiled, in which places are addresses.
    pub fn compiled(&mut self, pid: i64) -> usize {
        self.0.binary(Origin::Compiled { pid })
    }

    /// The function at a place, for [`Recorder::stack`].
    pub fn frame(&mut self, recorder: &mut Recorder, binary: usize, place: u64) -> u32 {
        self.0.frame(recorder, binary, place, 0)
    }
}
