//! Turns a copy of a thread's stack into the names of its functions.
//!
//! Frames are found by the binaries' unwind tables, so programs need no frame pointers.

mod binary;
mod space;

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::FileExt;

use framehop::FrameAddress;
use framehop::x86_64::{CacheX86_64, Reg, UnwindRegsX86_64};
use tine_ingest::Recorder;

use self::space::{Binaries, Space};
use crate::sampler::Sample;
use crate::waits::Call;

const MOST_FRAMES: usize = 1024;
/// How much of a blocked thread's stack is read.
const STACK_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Stacks {
    binaries: Binaries,
    spaces: HashMap<i32, Space>,
    cache: CacheX86_64,
    copy: Vec<u8>,
}

/// The top of a stack, from `start` up.
struct Copy<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl Copy<'_> {
    fn word(&self, address: u64) -> Option<u64> {
        let bytes = self
            .bytes
            .get(address.checked_sub(self.start)? as usize..)?;
        bytes.first_chunk().copied().map(u64::from_ne_bytes)
    }
}

impl Stacks {
    /// The process has ended, or runs another program.
    pub fn forget(&mut self, pid: i32) {
        self.spaces.remove(&pid);
    }

    pub fn keep_only(&mut self, is_alive: impl Fn(i32) -> bool) {
        self.spaces.retain(|&pid, _| is_alive(pid));
    }

    /// Innermost first.
    pub fn of_sample(&mut self, recorder: &mut Recorder, sample: &Sample) -> Vec<u32> {
        let [rbx, rbp, rsp, rip, r12, r13, r14, r15] = sample.registers;
        let mut registers = UnwindRegsX86_64::new(rip, rsp, rbp);
        let others = [Reg::RBX, Reg::R12, Reg::R13, Reg::R14, Reg::R15];
        for (register, value) in others.into_iter().zip([rbx, r12, r13, r14, r15]) {
            registers.set(register, value);
        }
        let copy = Copy {
            start: rsp,
            bytes: sample.stack,
        };
        self.unwind(recorder, sample.pid, registers, &copy)
    }

    /// Of a thread that is blocked in `call`.
    pub fn of_blocked(
        &mut self,
        recorder: &mut Recorder,
        pid: i32,
        call: &Call,
    ) -> io::Result<Vec<u32>> {
        if !cfg!(target_arch = "x86_64") {
            return Ok(Vec::new());
        }
        let mut bytes = std::mem::take(&mut self.copy);
        bytes.resize(STACK_BYTES, 0);
        let memory = self.spaces.entry(pid).or_default().memory(pid)?;
        let count = memory.read_at(&mut bytes, call.stack_pointer)?;
        let copy = Copy {
            start: call.stack_pointer,
            bytes: &bytes[..count],
        };
        let registers = UnwindRegsX86_64::new(call.address, call.stack_pointer, UNKNOWN);
        let frames = self.unwind(recorder, pid, registers, &copy);
        self.copy = bytes;
        Ok(frames)
    }

    fn unwind(
        &mut self,
        recorder: &mut Recorder,
        pid: i32,
        mut registers: UnwindRegsX86_64,
        copy: &Copy,
    ) -> Vec<u32> {
        let space = self.spaces.entry(pid).or_default();
        let mut address = FrameAddress::from_instruction_pointer(registers.ip());
        let mut frames = Vec::new();
        while frames.len() < MOST_FRAMES {
            let place = address.address_for_lookup();
            space.prepare(pid, place, &mut self.binaries);
            let Some(frame) = space.frame(recorder, place, &mut self.binaries) else {
                break;
            };
            frames.push(frame);
            let mut step = |registers: &mut UnwindRegsX86_64| {
                let mut read = |address| copy.word(address).ok_or(());
                (space.unwinder).unwind_frame(address, registers, &mut self.cache, &mut read)
            };
            let before = registers;
            let mut next = step(&mut registers);
            if next.is_err() && before.bp() == UNKNOWN {
                let mut is_caller =
                    |at| space.returns_from(recorder, at, frame, &mut self.binaries);
                let mut slots = (before.sp()..copy.start + copy.bytes.len() as u64).step_by(8);
                let found = slots.find(|slot| copy.word(slot + 8).is_some_and(&mut is_caller));
                registers = before;
                registers.set_bp(found.unwrap_or(UNKNOWN));
                next = step(&mut registers);
            }
            let Ok(Some(next)) = next else { break };
            address = next;
        }
        frames
    }
}

/// The kernel does not tell a blocked thread's frame pointer. Where a frame needs it and none below
/// has saved it, it is taken to be under the first address that a call of that function returns to.
const UNKNOWN: u64 = 1;
