//! Which binary is at which address, in each process, as the records go by.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

/// The kernel and its modules are mapped in this process.
pub const KERNEL: i64 = -1;

const MAPPING_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub struct Mapping {
    pub end: u64,
    /// Added to an address, wrapping, to give a place in the binary.
    pub shift: u64,
    pub binary: usize,
}

#[derive(Default)]
struct Process {
    /// By start. A child shares its parent's until either changes them.
    mappings: Rc<BTreeMap<u64, Mapping>>,
    other_threads: i64,
}

#[derive(Default)]
pub struct Maps {
    processes: HashMap<i64, Process>,
    /// Shared mappings count once for each process, which errs on the safe side.
    count: usize,
}

impl Maps {
    pub fn bytes(&self) -> usize {
        (self.count + self.processes.len()) * MAPPING_BYTES
    }

    /// A new mapping replaces what it covers of older ones.
    pub fn map(&mut self, pid: i64, start: u64, mapping: Mapping) {
        let mappings = Rc::make_mut(&mut self.processes.entry(pid).or_default().mappings);
        self.count -= mappings.len();
        let covered = |mappings: &mut BTreeMap<u64, Mapping>| {
            let (&old_start, &old) = mappings
                .range(..mapping.end)
                .next_back()
                .filter(|(_, old)| old.end > start)?;
            mappings.remove(&old_start);
            Some((old_start, old))
        };
        while let Some((old_start, old)) = covered(mappings) {
            if old_start < start {
                mappings.insert(old_start, Mapping { end: start, ..old });
            }
            if old.end > mapping.end {
                mappings.insert(mapping.end, old);
            }
        }
        mappings.insert(start, mapping);
        self.count += mappings.len();
    }

    pub fn fork(&mut self, parent: i64, child: i64) {
        if parent == child {
            self.processes.entry(parent).or_default().other_threads += 1;
            return;
        }
        let mappings = self
            .processes
            .get(&parent)
            .map(|parent| Rc::clone(&parent.mappings))
            .unwrap_or_default();
        self.forget(child);
        self.count += mappings.len();
        self.processes.insert(
            child,
            Process {
                mappings,
                other_threads: 0,
            },
        );
    }

    pub fn exit(&mut self, pid: i64, tid: i64) {
        match self.processes.get_mut(&pid) {
            Some(process) if pid != tid => process.other_threads -= 1,
            Some(Process {
                other_threads: ..=0,
                ..
            }) if pid != KERNEL => self.forget(pid),
            _ => {}
        }
    }

    pub fn forget(&mut self, pid: i64) {
        self.count -= self
            .processes
            .remove(&pid)
            .map_or(0, |process| process.mappings.len());
    }

    /// The start of the mapping that holds an address, and the mapping.
    #[inline]
    pub fn find(&self, pid: i64, address: u64) -> Option<(u64, Mapping)> {
        let (&start, &mapping) = self
            .processes
            .get(&pid)?
            .mappings
            .range(..=address)
            .next_back()?;
        (address < mapping.end).then_some((start, mapping))
    }
}
