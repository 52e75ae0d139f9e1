//! A source's content: decompressed, decoded to UTF-8 if it has a byte order mark, and hashed.
//!
//! A compressed stream that is cut short ends where its data does. A damaged one is an error,
//! since what was decoded from it may be wrong.

use std::fs::File;
use std::io::{self, BufReader, Cursor, ErrorKind, Read, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use twox_hash::XxHash3_128;

use crate::anomaly::{Anomalies, Oddity};
use crate::error::{Error, Result, check_size};
use crate::live::Arrivals;
use crate::{OnProgress, Progress, Source};

type Bytes<'a> = Box<dyn Read + Send + 'a>;

const MAGIC_BYTES: u64 = 8;
/// How much of the content a format is recognised from.
pub const HEAD_BYTES: u64 = 128 << 10;
/// Traces shrink by 5 to 50 times. Content that is large and shrank far more is a bomb.
const BOMB_RATIO: u64 = 500;
const BOMB_BYTES: u64 = 64 << 20;
const COMPRESSED_BUFFER_BYTES: usize = 128 << 10;

pub struct Input<'a> {
    content: Bytes<'a>,
    head: Vec<u8>,
    /// The source, if it is a file that holds the content as it is.
    plain_file: Option<PathBuf>,
    meter: Meter,
    position: u64,
    hasher: XxHash3_128,
    /// Set for a live source. What is read at once never goes past this place.
    pause_at: Option<u64>,
}

/// What decoding learns of a source.
#[derive(Clone, Default)]
pub(crate) struct Meter {
    source_bytes: Arc<AtomicU64>,
    is_cut: Arc<AtomicBool>,
}

impl Meter {
    /// The source's first bytes, and its content.
    pub fn decode<'a>(
        &self,
        inner: Bytes<'a>,
        encoding: Option<&'static Encoding>,
        progress: OnProgress<'a>,
    ) -> io::Result<(Vec<u8>, Bytes<'a>)> {
        let counted = Box::new(Counted {
            inner,
            bytes: Arc::clone(&self.source_bytes),
            progress,
        });
        let (magic, source) = peek(counted, MAGIC_BYTES)?;
        let content = decode(&magic, encoding, source, &self.is_cut)?;
        Ok((magic, content))
    }
}

impl<'a> Input<'a> {
    pub(crate) fn open(
        source: Source,
        encoding: Option<&'static Encoding>,
        progress: OnProgress<'a>,
    ) -> Result<Self> {
        let path = match &source {
            Source::File(path) if path.is_file() => Some(path.clone()),
            _ => None,
        };
        let inner: Bytes = match source {
            Source::File(path) => Box::new(File::open(path).map_err(Error::Open)?),
            Source::Stream(stream) => stream,
        };
        let meter = Meter::default();
        let unreadable = |cause| Error::Read { position: 0, cause };
        let (magic, content) = (meter.decode(inner, encoding, progress)).map_err(unreadable)?;
        let (head, content) = peek(content, HEAD_BYTES).map_err(unreadable)?;
        Ok(Self {
            content,
            plain_file: path.filter(|_| head.starts_with(&magic)),
            head,
            meter,
            position: 0,
            hasher: XxHash3_128::new(),
            pause_at: None,
        })
    }

    pub(crate) fn live(arrivals: Arrivals, head: Vec<u8>, meter: Meter, pause_at: u64) -> Self {
        Self {
            content: Box::new(arrivals),
            plain_file: None,
            head,
            meter,
            position: 0,
            hasher: XxHash3_128::new(),
            pause_at: Some(pause_at),
        }
    }

    /// Reads from its start what [`Self::seekable`] gave.
    pub(crate) fn of_copy(file: &File) -> Result<Self> {
        let mut file = file.try_clone().map_err(Error::Open)?;
        file.rewind().map_err(Error::Open)?;
        Self::open(Source::Stream(Box::new(file)), None, &|_| {})
    }

    /// The start of the content, which is still to be read.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// How many bytes of content have been read.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Fills `buffer` and returns how many bytes that took: fewer only at the end.
    pub fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        self.fill_at_least(buffer.len(), buffer)
    }

    /// As [`Self::fill`], but a live source gives what has arrived. Also says whether more may come.
    pub(crate) fn fill_some(&mut self, buffer: &mut [u8]) -> Result<(usize, bool)> {
        let Some(pause_at) = self.pause_at else {
            return self
                .fill(buffer)
                .map(|filled| (filled, filled == buffer.len()));
        };
        let room = match pause_at.saturating_sub(self.position) {
            0 => buffer.len(),
            left => left.min(buffer.len() as u64) as usize,
        };
        (self.fill_at_least(1, &mut buffer[..room])).map(|filled| (filled, filled > 0))
    }

    /// As [`Self::append`], likewise.
    pub(crate) fn append_some(&mut self, count: usize, buffer: &mut Vec<u8>) -> Result<bool> {
        if self.pause_at.is_none() {
            return self.append(count, buffer);
        }
        let start = buffer.len();
        buffer.resize(start + count, 0);
        let (filled, has_more) = self.fill_some(&mut buffer[start..])?;
        buffer.truncate(start + filled);
        Ok(has_more)
    }

    fn fill_at_least(&mut self, least: usize, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < least {
            match self.content.read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => {
                    self.position += filled as u64;
                    let position = self.position;
                    return Err(Error::Read { position, cause });
                }
            }
        }
        self.hasher.write(&buffer[..filled]);
        self.position += filled as u64;
        let source_bytes = self.meter.source_bytes.load(Ordering::Relaxed);
        check_growth(self.position, source_bytes, self.position)?;
        Ok(filled)
    }

    /// Appends up to `count` bytes, and says whether there were as many. A false count costs
    /// no memory.
    pub fn append(&mut self, count: usize, buffer: &mut Vec<u8>) -> Result<bool> {
        let end = buffer.len().saturating_add(count);
        while buffer.len() < end {
            let start = buffer.len();
            let step = (end - start).min(1 << 20);
            buffer.resize(start + step, 0);
            let filled = self.fill(&mut buffer[start..])?;
            buffer.truncate(start + filled);
            if filled < step {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Passes over what is left, which still counts towards the content's hash.
    pub fn skip_rest(&mut self) -> Result<()> {
        while self.fill(&mut [0; 1 << 14])? > 0 {}
        Ok(())
    }

    /// All that is left, for a format that cannot be read in pieces.
    pub fn read_whole(&mut self, limit: usize) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        self.append(limit + 1, &mut content)?;
        check_size("the profile takes", content.len(), limit, 0)?;
        Ok(content)
    }

    /// The whole content as a file, for a format that keeps its index at the end.
    pub fn seekable(&mut self) -> Result<File> {
        let mut file = match &self.plain_file {
            Some(path) => File::open(path).map_err(Error::Open)?,
            None => tempfile::tempfile().map_err(Error::Spill)?,
        };
        let mut buffer = vec![0; COMPRESSED_BUFFER_BYTES];
        while let filled @ 1.. = self.fill(&mut buffer)? {
            if self.plain_file.is_none() {
                file.write_all(&buffer[..filled]).map_err(Error::Spill)?;
            }
        }
        file.rewind().map_err(Error::Spill)?;
        Ok(file)
    }

    /// The hash of the content, and what was odd about its container.
    pub(crate) fn finish(self) -> (String, Anomalies) {
        let mut anomalies = Anomalies::default();
        if self.meter.is_cut.load(Ordering::Relaxed) {
            anomalies.note(Oddity::TRUNCATED, self.position);
        }
        (format!("{:032x}", self.hasher.finish_128()), anomalies)
    }
}

/// Refuses a source of which `source_bytes` have become `grown`, far more than any trace's do.
pub fn check_growth(grown: u64, source_bytes: u64, position: u64) -> Result<()> {
    if grown > BOMB_BYTES && grown / BOMB_RATIO > source_bytes {
        return Err(Error::invalid(
            format!(
                "byte {position}: it expands to over {BOMB_RATIO} times its size, as no trace does"
            ),
            "if it is what you meant, give it uncompressed",
        ));
    }
    Ok(())
}

fn decode<'a>(
    magic: &[u8],
    encoding: Option<&'static Encoding>,
    source: Bytes<'a>,
    is_cut: &Arc<AtomicBool>,
) -> io::Result<Bytes<'a>> {
    let buffered = |source| BufReader::with_capacity(COMPRESSED_BUFFER_BYTES, source);
    let inner: Bytes = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(buffered(source))),
        // Parallel compressors start with a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(buffered(source))?)
        }
        _ => source,
    };
    let is_cut = Arc::clone(is_cut);
    let text = DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(UpToCut { inner, is_cut });
    Ok(Box::new(text))
}

fn peek(mut bytes: Bytes, count: u64) -> io::Result<(Vec<u8>, Bytes)> {
    let mut magic = Vec::new();
    bytes.by_ref().take(count).read_to_end(&mut magic)?;
    Ok((magic.clone(), Box::new(Cursor::new(magic).chain(bytes))))
}

struct Counted<'a> {
    inner: Bytes<'a>,
    bytes: Arc<AtomicU64>,
    progress: OnProgress<'a>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let bytes = self.bytes.fetch_add(count as u64, Ordering::Relaxed) + count as u64;
        (self.progress)(Progress::Read { bytes });
        Ok(count)
    }
}

struct UpToCut<'a> {
    inner: Bytes<'a>,
    is_cut: Arc<AtomicBool>,
}

impl Read for UpToCut<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_cut.load(Ordering::Relaxed) {
            return Ok(0);
        }
        match self.inner.read(buffer) {
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
                self.is_cut.store(true, Ordering::Relaxed);
                Ok(0)
            }
            other => other,
        }
    }
}
