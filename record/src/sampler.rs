//! Has the kernel sample the registers and the stack of whichever thread is on a CPU.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};

/// Not a round number, so that it keeps no step with the program's timers.
pub const PERIOD: u64 = 1_000_000_000 / 99;
/// Deeper stacks lose their outermost frames.
const STACK_BYTES: u32 = 32 << 10;
/// What any user may lock for each CPU.
const RING_BYTES: usize = 512 << 10;
/// Of x86-64: `rbx`, `rbp`, `rsp`, `rip` and `r12` to `r15`.
const REGISTERS: u64 = 1 << 1 | 0b111 << 6 | 0b1111 << 20;

pub struct Sample<'a> {
    pub pid: i32,
    pub tid: i32,
    pub ts: i64,
    pub registers: [u64; 8],
    pub stack: &'a [u8],
}

struct Ring {
    cpu: i32,
    event: File,
    memory: MmapRaw,
}

pub struct Sampler {
    rings: Vec<Ring>,
    /// The events that write to another's ring.
    others: Vec<File>,
    record: Vec<u8>,
    is_on: bool,
}

fn open(tid: i32, cpu: i32, counts_kernel: bool) -> io::Result<File> {
    let mut attribute = perf::perf_event_attr {
        size: size_of::<perf::perf_event_attr>() as u32,
        type_: perf::PERF_TYPE_SOFTWARE,
        config: perf::PERF_COUNT_SW_TASK_CLOCK.into(),
        sample_type: u64::from(
            (perf::PERF_SAMPLE_TID | perf::PERF_SAMPLE_TIME)
                | (perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER),
        ),
        sample_regs_user: REGISTERS,
        sample_stack_user: STACK_BYTES,
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    attribute.__bindgen_anon_1.sample_period = PERIOD;
    attribute.set_use_clockid(1);
    attribute.set_inherit(1);
    attribute.set_exclude_hv(1);
    attribute.set_exclude_kernel((!counts_kernel).into());
    // This thread's own event is only there for the program that it starts to inherit.
    attribute.set_disabled((tid == 0).into());
    attribute.set_enable_on_exec((tid == 0).into());
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the attribute is initialised, and states its own size.
    match unsafe { perf_event_open(&mut attribute, tid, cpu, -1, flags) } {
        // SAFETY: the descriptor is new, and nothing else owns it.
        event @ 0.. => Ok(unsafe { File::from_raw_fd(event) }),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Sampler {
    /// Samples these threads and all that they start. The id 0 is the calling thread, of which
    /// only the programs that it starts are sampled.
    pub fn of(threads: &[i32]) -> io::Result<Self> {
        if !cfg!(target_arch = "x86_64") {
            return Err(ErrorKind::Unsupported.into());
        }
        // Unprivileged, time in the kernel goes unsampled.
        Self::counting(threads, true).or_else(|_| Self::counting(threads, false))
    }

    fn counting(threads: &[i32], counts_kernel: bool) -> io::Result<Self> {
        let (mut rings, mut others) = (Vec::<Ring>::new(), Vec::new());
        // SAFETY: it only reads a setting.
        let cpus = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) } as i32;
        for (cpu, &tid) in (0..cpus).flat_map(|cpu| threads.iter().map(move |tid| (cpu, tid))) {
            let event = match open(tid, cpu, counts_kernel) {
                // The thread has ended, or the CPU is off.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENODEV)) => {
                    continue;
                }
                event => event?,
            };
            if let Some(ring) = rings.last().filter(|ring| ring.cpu == cpu) {
                // SAFETY: both are open events.
                if unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), ring.event.as_raw_fd()) } < 0 {
                    return Err(io::Error::last_os_error());
                }
                others.push(event);
            } else {
                let length = procfs::page_size() as usize + RING_BYTES;
                let memory = MmapOptions::new().len(length).map_raw(&event)?;
                rings.push(Ring { cpu, event, memory });
            }
        }
        Ok(Self {
            rings,
            others,
            record: Vec::new(),
            is_on: true,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rings.is_empty() && self.others.is_empty()
    }

    /// Starts or stops it, in all the threads that have inherited it too.
    pub fn switch(&mut self, on: bool) {
        if std::mem::replace(&mut self.is_on, on) != on {
            let switch = if on { ioctls::ENABLE } else { ioctls::DISABLE };
            for event in self
                .rings
                .iter()
                .map(|ring| &ring.event)
                .chain(&self.others)
            {
                // SAFETY: it is an open event.
                unsafe { switch(event.as_raw_fd(), 0) };
            }
        }
    }

    /// Visits the samples since the last call, and returns how many the kernel had no room for.
    pub fn drain(&mut self, mut visit: impl FnMut(Sample)) -> u64 {
        let mut lost = 0;
        for ring in &self.rings {
            while let Some(kind) = ring.next(&mut self.record) {
                match kind {
                    perf::PERF_RECORD_SAMPLE => {
                        parse(&self.record).into_iter().for_each(&mut visit)
                    }
                    perf::PERF_RECORD_LOST => lost += word(&self.record, 1).unwrap_or(0),
                    _ => {}
                }
            }
        }
        lost
    }
}

impl Ring {
    /// Moves the next record's body to `body`, and returns its kind.
    fn next(&self, body: &mut Vec<u8>) -> Option<u32> {
        let page = self
            .memory
            .as_mut_ptr()
            .cast::<perf::perf_event_mmap_page>();
        // SAFETY: the mapping starts with this page, whose two positions are shared atomically.
        let (head, tail) = unsafe {
            let head = AtomicU64::from_ptr(&raw mut (*page).data_head);
            (head, AtomicU64::from_ptr(&raw mut (*page).data_tail))
        };
        let start = tail.load(Ordering::Relaxed);
        if head.load(Ordering::Acquire) == start {
            return None;
        }
        let copy = |from: u64, length: usize, out: &mut Vec<u8>| {
            let from = from as usize % RING_BYTES;
            let before_wrap = length.min(RING_BYTES - from);
            out.clear();
            for (from, length) in [(from, before_wrap), (0, length - before_wrap)] {
                let offset = self.memory.len() - RING_BYTES + from;
                // SAFETY: this lies in the ring, between its tail and its head, where the kernel
                // does not write.
                out.extend_from_slice(unsafe {
                    std::slice::from_raw_parts(self.memory.as_ptr().add(offset), length)
                });
            }
        };
        copy(start, size_of::<u64>(), body);
        let header = word(body, 0)?;
        let (kind, size) = (header as u32, (header >> 48) as usize);
        copy(start + 8, size.checked_sub(8)?, body);
        tail.store(start + size as u64, Ordering::Release);
        Some(kind)
    }
}

fn word(bytes: &[u8], index: usize) -> Option<u64> {
    bytes
        .as_chunks()
        .0
        .get(index)
        .copied()
        .map(u64::from_ne_bytes)
}

/// `None` for a sample of no 64-bit program.
fn parse(body: &[u8]) -> Option<Sample<'_>> {
    let word = |index| word(body, index);
    let (ids, ts, abi, room) = (word(0)?, word(1)?, word(2)?, word(11)? as usize);
    let used = word(12 + room / 8).filter(|_| abi == u64::from(perf::PERF_SAMPLE_REGS_ABI_64))?;
    Some(Sample {
        pid: ids as i32,
        tid: (ids >> 32) as i32,
        ts: ts as i64,
        registers: std::array::from_fn(|index| word(3 + index).unwrap_or(0)),
        stack: body.get(96..96 + used as usize)?,
    })
}
