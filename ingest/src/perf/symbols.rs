//! Names the addresses of a `perf.data` from the binaries on this machine.
//!
//! A binary is read when a sample first falls in it, and only if it is the build that was recorded.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use object::{Object, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};

use crate::anomaly::Oddity;
use crate::recorder::Recorder;
use crate::text::{first_word, hexadecimal, hexadecimal_digits, lossy};

pub const KERNEL_NAME: &[u8] = b"[kernel.kallsyms]";

/// Of a text file of symbols.
const LIST_BYTES: u64 = 256 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    /// Places are offsets in the file. The build id may be empty.
    File { path: Vec<u8>, build_id: Vec<u8> },
    /// Places are addresses. `text` is where the symbol `_text` was, if that is known.
    Kernel {
        build_id: Vec<u8>,
        text: Option<u64>,
        release: String,
    },
    /// Code that a virtual machine compiled, and may have listed. Places are addresses.
    Compiled { pid: i64 },
}

struct Function {
    start: u64,
    end: u64,
    name: Box<[u8]>,
    frame: Option<u32>,
}

struct Binary {
    origin: Origin,
    /// In order, once they are read, and the frame for a place in none of them.
    functions: Option<(Vec<Function>, u32)>,
}

#[derive(Default)]
pub struct Symbols {
    binaries: Vec<Binary>,
    by_origin: HashMap<Origin, usize>,
    bytes: usize,
    /// Whether the trace is another machine's, and may have no file opened here.
    is_foreign: bool,
}

impl Symbols {
    pub fn new(is_foreign: bool) -> Self {
        Self {
            is_foreign,
            ..Self::default()
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn binary(&mut self, origin: Origin) -> usize {
        *self.by_origin.entry(origin).or_insert_with_key(|origin| {
            self.bytes += 256
                + if let Origin::File { path, .. } = origin {
                    2 * path.len()
                } else {
                    0
                };
            self.binaries.push(Binary {
                origin: origin.clone(),
                functions: None,
            });
            self.binaries.len() - 1
        })
    }

    #[inline]
    pub fn frame(
        &mut self,
        recorder: &mut Recorder,
        binary: usize,
        place: u64,
        position: u64,
    ) -> u32 {
        let Binary { origin, functions } = &mut self.binaries[binary];
        let (functions, unnamed) = functions.get_or_insert_with(|| {
            let (functions, unnamed) = origin.read(recorder, position, self.is_foreign);
            self.bytes += functions
                .iter()
                .map(|function| size_of::<Function>() + function.name.len())
                .sum::<usize>();
            (functions, unnamed)
        });
        let after = functions.partition_point(|function| function.start <= place);
        match after.checked_sub(1).map(|index| &mut functions[index]) {
            Some(function) if place < function.end => *function.frame.get_or_insert_with(|| {
                recorder
                    .directory
                    .frame(demangle(&lossy(&function.name)).as_bytes())
            }),
            _ => *unnamed,
        }
    }
}

impl Origin {
    #[cold]
    fn read(
        &self,
        recorder: &mut Recorder,
        position: u64,
        is_foreign: bool,
    ) -> (Vec<Function>, u32) {
        let (functions, name) = match self {
            Self::File { path, .. } if is_foreign => (None, path.clone()),
            Self::Kernel { .. } if is_foreign => (None, KERNEL_NAME.into()),
            Self::Compiled { .. } if is_foreign => (None, b"compiled".into()),
            Self::File { path, build_id } => (read_binary(path, build_id), path.clone()),
            Self::Kernel {
                build_id,
                text,
                release,
            } => (read_kernel(build_id, *text, release), KERNEL_NAME.into()),
            Self::Compiled { pid } => (read_compiled(*pid), b"compiled".into()),
        };
        // The kernel's small shared object has no file.
        if functions.is_none() && name != b"[vdso]" {
            recorder.note(Oddity::MISSING_SYMBOLS, position);
        }
        let mut functions = functions.unwrap_or_default();
        // Of the names for one function, a plain one is what its source calls it.
        let underscores = |function: &Function| {
            function
                .name
                .iter()
                .take_while(|&&byte| byte == b'_')
                .count()
        };
        functions.sort_by_key(|function| {
            (
                function.start,
                function.end == u64::MAX,
                underscores(function),
            )
        });
        functions.dedup_by_key(|function| function.start);
        (functions, recorder.directory.unnamed_frame(&name))
    }
}

/// One of unknown size runs to the next.
fn function(start: u64, size: u64, name: &[u8]) -> Function {
    let end = if size == 0 {
        u64::MAX
    } else {
        start.saturating_add(size)
    };
    Function {
        start,
        end,
        name: name.into(),
        frame: None,
    }
}

/// A trace may name anything, and opening a pipe or a device could block.
fn open(path: impl AsRef<Path>) -> Option<File> {
    path.as_ref().is_file().then(|| File::open(path).ok())?
}

fn read_list(
    path: impl AsRef<Path>,
    parse: impl Fn(&[u8]) -> Option<Function>,
) -> Option<Vec<Function>> {
    let lines = BufReader::new(open(path)?.take(LIST_BYTES)).split(b'\n');
    Some(
        lines
            .map_while(Result::ok)
            .filter_map(|line| parse(&line))
            .collect(),
    )
}

/// `xx/rest` of a build id, as caches of binaries file it.
fn filed(build_id: &[u8]) -> Option<String> {
    let digits: String = hexadecimal_digits(build_id).map(char::from).collect();
    digits
        .split_at_checked(2)
        .map(|(first, rest)| format!("{first}/{rest}"))
}

/// A file that `perf record` or `perf archive` keeps for a build.
fn cached(build_id: &[u8], name: &str) -> Option<PathBuf> {
    Some(
        std::env::home_dir()?
            .join(".debug/.build-id")
            .join(filed(build_id)?)
            .join(name),
    )
}

fn read_binary(path: &[u8], build_id: &[u8]) -> Option<Vec<Function>> {
    let own = str::from_utf8(path)
        .ok()
        .filter(|path| path.starts_with('/'))
        .map(PathBuf::from);
    own.into_iter()
        .chain(cached(build_id, "elf"))
        .find_map(|path| {
            let cache = ReadCache::new(open(path)?);
            let binary = object::File::parse(&cache).ok()?;
            let own_id = binary.build_id().ok()?.unwrap_or_default();
            // Older files pad a short id with zeros.
            (build_id.is_empty() || (!own_id.is_empty() && build_id.starts_with(own_id)))
                .then_some(())?;
            let segments: Vec<_> = binary
                .segments()
                .map(|segment| (segment.address(), segment.file_range()))
                .collect();
            let mut functions = functions_of(&binary, &segments);
            let debug = filed(own_id)
                .and_then(|filed| open(format!("/usr/lib/debug/.build-id/{filed}.debug")));
            if let Some(debug) = debug.map(ReadCache::new) {
                functions.extend(
                    object::File::parse(&debug)
                        .iter()
                        .flat_map(|debug| functions_of(debug, &segments)),
                );
            }
            Some(functions)
        })
}

/// `segments` are each an address, and an offset and a size in the file.
fn functions_of<'a>(
    binary: &object::File<'a, &'a ReadCache<File>>,
    segments: &[(u64, (u64, u64))],
) -> Vec<Function> {
    let symbols = binary.symbols().chain(binary.dynamic_symbols());
    let functions = symbols.filter(|symbol| {
        symbol.kind() == SymbolKind::Text && !symbol.is_undefined() && symbol.size() > 0
    });
    let place = |symbol: object::Symbol<'a, '_, _>| {
        let (address, (offset, _)) = segments
            .iter()
            .find(|(address, (_, size))| symbol.address().wrapping_sub(*address) < *size)?;
        Some(function(
            offset.checked_add(symbol.address() - address)?,
            symbol.size(),
            symbol.name_bytes().ok()?,
        ))
    };
    functions.filter_map(place).collect()
}

fn read_kernel(build_id: &[u8], text: Option<u64>, release: &str) -> Option<Vec<Function>> {
    let notes = std::fs::read("/sys/kernel/notes").unwrap_or_default();
    let is_running = match build_id {
        // perf writes no build ids when it compresses, or writes to a pipe.
        [] => std::fs::read_to_string("/proc/sys/kernel/osrelease")
            .is_ok_and(|own| own.trim() == release),
        _ => memchr::memmem::find(&notes, build_id).is_some(),
    };
    let parse = |line: &[u8]| {
        let (address, rest) = first_word(line);
        let (kind, rest) = first_word(rest);
        // The addresses are zeros for a user who may not see them.
        let address = hexadecimal(address)
            .filter(|&address| address > 0 && matches!(kind, b"t" | b"T" | b"w" | b"W"))?;
        Some(function(address, 0, first_word(rest).0))
    };
    let lists = cached(build_id, "kallsyms")
        .into_iter()
        .chain(is_running.then(|| "/proc/kallsyms".into()));
    let mut functions = lists
        .filter_map(|list| read_list(list, parse))
        .find(|functions| !functions.is_empty())?;
    // The kernel is somewhere else after each boot.
    let now = functions
        .iter()
        .find(|function| &*function.name == b"_text")
        .map(|function| function.start);
    if let (Some(then @ 1..), Some(now)) = (text, now) {
        functions.iter_mut().for_each(|function| {
            function.start = function.start.wrapping_add(then.wrapping_sub(now))
        });
    }
    Some(functions)
}

fn read_compiled(pid: i64) -> Option<Vec<Function>> {
    let number = |word: &[u8]| hexadecimal(word.strip_prefix(b"0x").unwrap_or(word));
    let mut functions = read_list(format!("/tmp/perf-{pid}.map"), |line| {
        let (start, rest) = first_word(line);
        let (size, name) = first_word(rest);
        Some(function(
            number(start)?,
            number(size).filter(|&size| size > 0)?,
            name,
        ))
    })?;
    // Code that is compiled later takes the place of earlier code.
    functions.reverse();
    Some(functions)
}

/// Without parameters, as perf shows them.
fn demangle(name: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new()
        .no_params()
        .no_return_type();
    let cpp = || {
        cpp_demangle::Symbol::new(name)
            .ok()?
            .demangle_with_options(&options)
            .ok()
    };
    match rustc_demangle::try_demangle(name) {
        Ok(rust) => format!("{rust:#}"),
        Err(_) => name
            .starts_with("_Z")
            .then(cpp)
            .flatten()
            .unwrap_or_else(|| name.into()),
    }
}
