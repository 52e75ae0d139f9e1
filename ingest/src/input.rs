//! A source's content: decompressed, decoded to UTF-8 if it has a byte order mark, and hashed.
//!
//! A compressed stream that is cut short ends where its data does. A damaged one is an error,
//! since what was decoded from it may be wrong.

use std::fs::File;
use std::io::{self, BufReader, Cursor, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use twox_hash::XxHash3_128;

use crate::anomaly::{Anomalies, Oddity};
use crate::error::{Error, Result};
use crate::{OnProgress, Progress, Source};

type Bytes<'a> = Box<dyn Read + Send + 'a>;

const MAGIC_BYTES: u64 = 8;
const COMPRESSED_BUFFER_BYTES: usize = 128 << 10;

pub struct Input<'a> {
    content: Bytes<'a>,
    magic: Vec<u8>,
    position: u64,
    hasher: XxHash3_128,
    is_cut: Arc<AtomicBool>,
}

impl<'a> Input<'a> {
    pub fn open(source: Source, progress: OnProgress<'a>) -> Result<Self> {
        let inner: Bytes = match source {
            Source::File(path) => Box::new(File::open(path).map_err(Error::Open)?),
            Source::Stream(stream) => stream,
        };
        let is_cut = Arc::default();
        let counted = Box::new(Counted {
            inner,
            bytes: 0,
            progress,
        });
        let (magic, content) =
            decode(counted, &is_cut).map_err(|cause| Error::Read { position: 0, cause })?;
        Ok(Self {
            content,
            magic,
            position: 0,
            hasher: XxHash3_128::new(),
            is_cut,
        })
    }

    pub fn starts_with(&self, magic: &[u8]) -> bool {
        self.magic.starts_with(magic)
    }

    /// How many bytes of content have been read.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Fills `buffer` and returns how many bytes that took: fewer only at the end.
    pub fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.content.read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => {
                    let position = self.position + filled as u64;
                    return Err(Error::Read { position, cause });
                }
            }
        }
        self.hasher.write(&buffer[..filled]);
        self.position += filled as u64;
        Ok(filled)
    }

    /// The hash of the content, and what was odd about its container.
    pub fn finish(self) -> (String, Anomalies) {
        let mut anomalies = Anomalies::default();
        if self.is_cut.load(Ordering::Relaxed) {
            anomalies.note(Oddity::TRUNCATED, self.position);
        }
        (format!("{:032x}", self.hasher.finish_128()), anomalies)
    }
}

fn decode<'a>(source: Bytes<'a>, is_cut: &Arc<AtomicBool>) -> io::Result<(Vec<u8>, Bytes<'a>)> {
    let (magic, source) = peek(source)?;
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
        .utf8_passthru(true)
        .strip_bom(true)
        .build(UpToCut { inner, is_cut });
    peek(Box::new(text))
}

fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut magic = Vec::new();
    bytes.by_ref().take(MAGIC_BYTES).read_to_end(&mut magic)?;
    Ok((magic.clone(), Box::new(Cursor::new(magic).chain(bytes))))
}

struct Counted<'a> {
    inner: Bytes<'a>,
    bytes: u64,
    progress: OnProgress<'a>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.bytes += count as u64;
        (self.progress)(Progress::Read { bytes: self.bytes });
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
