//! What is where in one process's memory.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use framehop::x86_64::UnwinderX86_64;
use procfs::FromRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps};
use tine_ingest::{Recorder, Symboliser};

use super::binary::{Section, Tables};

/// The mappings are read again after this long, or after a tenth of it for an unknown address.
const FRESH: Duration = Duration::from_secs(1);

/// What has been read of files, for all processes.
#[derive(Default)]
pub struct Binaries {
    symbols: Symboliser,
    tables: HashMap<(PathBuf, u64), Option<Tables>>,
}

#[derive(Default)]
pub struct Space {
    /// The executable ones, in order, and whether the unwinder has each.
    mappings: Vec<(MemoryMap, Option<Code>)>,
    read: Option<Instant>,
    memory: Option<File>,
    pub unwinder: UnwinderX86_64<Section>,
}

#[derive(Clone, Copy)]
struct Code {
    binary: usize,
    /// Added to an address, wrapping, to give a place in the binary.
    shift: u64,
}

/// In a container, a process has files of its own under the same names.
fn reachable(pid: i32, path: &Path, inode: u64) -> PathBuf {
    let inside = PathBuf::from(format!("/proc/{pid}/root{}", path.display()));
    let is_same = |path: &Path| path.metadata().is_ok_and(|found| found.ino() == inode);
    if !is_same(path) && is_same(&inside) {
        inside
    } else {
        path.into()
    }
}

impl Space {
    pub fn memory(&mut self, pid: i32) -> io::Result<&File> {
        match &mut self.memory {
            Some(memory) => Ok(memory),
            absent => Ok(absent.insert(File::open(format!("/proc/{pid}/mem"))?)),
        }
    }

    fn find(&self, address: u64) -> Option<usize> {
        let after = (self.mappings).partition_point(|it| it.0.address.0 <= address);
        (after.checked_sub(1)).filter(|&index| address < self.mappings[index].0.address.1)
    }

    /// Makes ready the tables of the code at `address`.
    pub fn prepare(&mut self, pid: i32, address: u64, binaries: &mut Binaries) {
        let fresh = if self.find(address).is_some() {
            FRESH
        } else {
            FRESH / 10
        };
        if self.read.is_none_or(|read| read.elapsed() > fresh) {
            self.read_mappings(pid);
        }
        let Some((mapping, code @ None)) = self.find(address).map(|it| &mut self.mappings[it])
        else {
            return;
        };
        let (start, end) = mapping.address;
        let (binary, shift) = match &mapping.pathname {
            MMapPath::Path(path) => {
                let path = reachable(pid, path, mapping.inode);
                let binary = binaries.symbols.file(path.as_os_str().as_encoded_bytes());
                let tables = binaries.tables.entry((path, mapping.inode));
                let tables = tables.or_insert_with_key(|(path, _)| Tables::of_file(path));
                if let Some(module) = tables
                    .as_ref()
                    .and_then(|it| it.module(start..end, mapping.offset))
                {
                    self.unwinder.add_module(module);
                }
                (binary, mapping.offset.wrapping_sub(start))
            }
            MMapPath::Vdso => (binaries.symbols.file(b"[vdso]"), 0),
            _ => (binaries.symbols.compiled(pid.into()), 0),
        };
        *code = Some(Code { binary, shift });
    }

    /// A process that has ended keeps the mappings that it was last known to have.
    fn read_mappings(&mut self, pid: i32) {
        self.read = Some(Instant::now());
        let all = MemoryMaps::from_file(format!("/proc/{pid}/maps"))
            .into_iter()
            .flatten();
        let code: Vec<_> = all
            .filter(|it| it.perms.contains(MMPermissions::EXECUTE))
            .collect();
        if !code.is_empty() && !code.iter().eq(self.mappings.iter().map(|it| &it.0)) {
            self.mappings = code.into_iter().map(|mapping| (mapping, None)).collect();
            self.unwinder = UnwinderX86_64::new();
        }
    }

    /// `None` where there is no code.
    pub fn frame(
        &self,
        recorder: &mut Recorder,
        address: u64,
        binaries: &mut Binaries,
    ) -> Option<u32> {
        let Code { binary, shift } = self.mappings[self.find(address)?].1?;
        Some(
            binaries
                .symbols
                .frame(recorder, binary, address.wrapping_add(shift)),
        )
    }

    /// Whether the x86-64 instruction before `address` may have called the function `callee`.
    pub fn returns_from(
        &self,
        recorder: &mut Recorder,
        address: u64,
        callee: u32,
        binaries: &mut Binaries,
    ) -> bool {
        let mut code = [0; 8];
        let memory = self
            .memory
            .as_ref()
            .filter(|_| self.find(address).is_some());
        if memory.is_none_or(|memory| memory.read_exact_at(&mut code, address - 8).is_err()) {
            return false;
        }
        if let [.., 0xe8, a, b, c, d] = code {
            let target = address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
            // A call of another binary's function goes through a stub with no name.
            let found = self.frame(recorder, target, binaries);
            return self.find(target).is_some()
                && found.is_none_or(|it| {
                    it == callee || recorder.directory.frame_name(it).starts_with('[')
                });
        }
        // A call through a register or memory, by the length that its operand gives it.
        [2, 3, 4, 6, 7].into_iter().any(|length| {
            let (opcode, operand) = (code[8 - length], code[9 - length]);
            let has_index = operand & 7 == 4 && operand >> 6 != 3;
            let offset = match (operand >> 6, operand & 7) {
                (2, _) | (0, 5) => 4,
                (1, _) => 1,
                _ => 0,
            };
            opcode == 0xff && operand >> 3 & 7 == 2 && length == 2 + usize::from(has_index) + offset
        })
    }
}
