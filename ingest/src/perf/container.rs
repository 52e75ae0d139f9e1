//! The frame of a `perf.data`: its description of the events, and its records one by one.
//!
//! A file keeps the description in sections around the records, and a pipe among them.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};

use foldhash::HashMap;
use serde_json::{Map, Value};
use zstd_safe::{DCtx, InBuffer, OutBuffer};

use super::attribute::{Attribute, Cursor};
use super::formats::Formats;
use crate::anomaly::{Anomalies, Oddity};
use crate::directory::short_name;
use crate::error::{Error, Result, check_size};
use crate::input::check_growth;
use crate::text::before_nul;

pub const MAGIC: &[u8] = b"PERFILE2";
pub const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";

const PIPE_HEADER_BYTES: u64 = 16;
const FILE_HEADER_BYTES: u64 = 104;
const MOST_EVENTS: usize = 4096;
const MOST_IDS: usize = 1 << 20;

pub const SAMPLE: u32 = 9;
/// perf's own records, as opposed to the kernel's, start here.
const ATTRIBUTE: u32 = 64;
const TRACING_DATA: u32 = 66;
const BUILD_ID: u32 = 67;
pub const FINISHED_ROUND: u32 = 68;
const AUXILIARY_TRACE: u32 = 71;
const EVENT_UPDATE: u32 = 78;
const FEATURE: u32 = 80;
const COMPRESSED: u32 = 81;
const COMPRESSED_WITH_SIZE: u32 = 83;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: &'a [u8],
    pub position: u64,
}

impl<'a> Record<'a> {
    /// Moves past a record, if a whole one is next.
    #[inline]
    pub fn parse(bytes: &mut &'a [u8], position: u64) -> Option<Self> {
        let header = Cursor(bytes).u64()?;
        let body = bytes.get(8..(header >> 48) as usize)?;
        *bytes = &bytes[8 + body.len()..];
        Some(Self {
            kind: header as u32,
            misc: (header >> 32) as u16,
            body,
            position,
        })
    }
}

#[derive(Default)]
pub struct Description {
    pub attributes: Vec<Attribute>,
    by_id: HashMap<u64, usize>,
    pub formats: Formats,
    pub build_ids: HashMap<Vec<u8>, Vec<u8>>,
    pub wall_offset: Option<i64>,
    pub properties: Map<String, Value>,
}

impl Description {
    pub fn named(&self, id: u64) -> Option<&Attribute> {
        self.attributes.get(*self.by_id.get(&id)?)
    }

    #[inline]
    pub fn attribute(&self, record: Record) -> Option<&Attribute> {
        match &self.attributes[..] {
            [] => None,
            [only] => Some(only),
            [first, ..] => first
                .id(record.kind == SAMPLE, record.body)
                .and_then(|id| self.named(id))
                .or(Some(first)),
        }
    }

    fn add_attribute(&mut self, attribute: &[u8], ids: &[u8]) -> Option<()> {
        (self.attributes.len() < MOST_EVENTS && self.by_id.len() < MOST_IDS).then_some(())?;
        self.attributes.push(Attribute::parse(attribute)?);
        let index = self.attributes.len() - 1;
        self.by_id.extend(
            ids.as_chunks()
                .0
                .iter()
                .map(|&id| (u64::from_le_bytes(id), index)),
        );
        Some(())
    }

    fn add_feature(&mut self, feature: u64, mut bytes: Cursor) -> Option<()> {
        match feature {
            1 => self.formats.add(bytes.0),
            2 => std::iter::from_fn(|| Record::parse(&mut bytes.0, 0))
                .try_for_each(|record| self.add_build_id(record))?,
            3..=6 | 8 => {
                let key = [
                    "hostname",
                    "os_release",
                    "perf_version",
                    "architecture",
                    "",
                    "cpu",
                ][feature as usize - 3];
                self.properties
                    .insert(key.into(), short_name(bytes.string()?).into());
            }
            12 => {
                let (count, size) = (bytes.u32()?, bytes.u32()?);
                for index in 0..count as usize {
                    bytes.take(size.into())?;
                    let (ids, name) = (bytes.u32()?, bytes.string()?);
                    bytes.take(8 * u64::from(ids))?;
                    self.attributes.get_mut(index)?.rename(name);
                }
            }
            29 => {
                self.wall_offset =
                    (bytes.at(8).u64()? as i64).checked_sub(bytes.at(16).u64()? as i64)
            }
            _ => {}
        }
        Some(())
    }

    fn add_build_id(&mut self, record: Record) -> Option<()> {
        const STATES_SIZE: u16 = 1 << 15;
        let (id, path) = record.body.get(4..)?.split_at_checked(24)?;
        let size = if record.misc & STATES_SIZE == 0 {
            20
        } else {
            id[20].min(20)
        };
        (self.build_ids.len() < 1 << 16).then(|| {
            drop(self.build_ids.insert(
                before_nul(path.get(..4096).unwrap_or(path)).into(),
                id[..size.into()].into(),
            ))
        })
    }

    /// Takes what one of perf's own records says.
    fn add_record(&mut self, record: Record) -> Option<()> {
        let mut bytes = Cursor(record.body);
        match record.kind {
            ATTRIBUTE => {
                let (attribute, ids) = record.body.split_at_checked(bytes.at(4).u32()? as usize)?;
                self.add_attribute(attribute, ids)
            }
            BUILD_ID => self.add_build_id(record),
            FEATURE => self.add_feature(bytes.u64()?, bytes),
            EVENT_UPDATE if bytes.u64()? == 2 => {
                let index = *self.by_id.get(&bytes.u64()?)?;
                self.attributes[index].rename(before_nul(bytes.0));
                Some(())
            }
            _ => Some(()),
        }
    }
}

pub struct Container {
    file: BufReader<File>,
    length: u64,
    position: u64,
    end_of_records: u64,
    limit: usize,
    pub description: Description,
    pub anomalies: Anomalies,
    /// Compressed records are one stream, which may cut those inside anywhere.
    decoder: DCtx<'static>,
    inflated: Vec<u8>,
    inflated_in_all: u64,
}

impl Container {
    /// `limit` is for the size of a section.
    pub fn open(file: File, length: u64, limit: usize) -> Result<Self> {
        let mut container = Self {
            file: BufReader::with_capacity(1 << 18, file),
            length,
            position: 0,
            end_of_records: length,
            limit,
            description: Description::default(),
            anomalies: Anomalies::default(),
            decoder: DCtx::create(),
            inflated: Vec::new(),
            inflated_in_all: 0,
        };
        let header = container
            .section(0, FILE_HEADER_BYTES.min(length))?
            .unwrap_or_default();
        let start = match Cursor(&header).at(8).u64() {
            Some(PIPE_HEADER_BYTES) => Some(PIPE_HEADER_BYTES),
            _ => container.read_description(Cursor(&header))?,
        };
        container.seek(
            start.ok_or_else(|| Error::damaged(8, "its header does not describe the events"))?,
        )?;
        Ok(container)
    }

    fn failed(&self) -> impl Fn(io::Error) -> Error + use<> {
        let position = self.position;
        move |cause| Error::Read { position, cause }
    }

    fn seek(&mut self, position: u64) -> Result<()> {
        self.position = position;
        self.file
            .seek(SeekFrom::Start(position.min(self.length)))
            .map(drop)
            .map_err(self.failed())
    }

    /// `None` if it is not within the file.
    fn section(&mut self, offset: u64, size: u64) -> Result<Option<Vec<u8>>> {
        if offset.saturating_add(size) > self.length {
            return Ok(None);
        }
        check_size("a section takes", size as usize, self.limit, offset)?;
        self.seek(offset)?;
        let mut bytes = vec![0; size as usize];
        self.file.read_exact(&mut bytes).map_err(self.failed())?;
        self.position += size;
        Ok(Some(bytes))
    }

    /// The section whose offset and size `place` starts with.
    fn section_at(&mut self, mut place: Cursor) -> Result<Option<Vec<u8>>> {
        place
            .u64()
            .zip(place.u64())
            .map_or(Ok(None), |(offset, size)| self.section(offset, size))
    }

    /// Returns where the records start.
    fn read_description(&mut self, header: Cursor) -> Result<Option<u64>> {
        let words = [16, 40, 48, 72].map(|offset| header.at(offset).u64());
        let (
            [
                Some(entry @ 64..4096),
                Some(start),
                Some(size),
                Some(features),
            ],
            Some(entries),
        ) = (words, self.section_at(header.at(24))?)
        else {
            return Ok(None);
        };
        let mut id_bytes = 0;
        for entry in entries.chunks_exact(entry as usize) {
            let (attribute, ids) = entry.split_at(entry.len() - 16);
            let ids = self.section_at(Cursor(ids))?.unwrap_or_default();
            id_bytes += ids.len();
            if id_bytes > 8 * MOST_IDS || self.description.add_attribute(attribute, &ids).is_none()
            {
                return Ok(None);
            }
        }
        // A recorder that was killed has written no size and no features.
        let end = start.saturating_add(size);
        let table = self
            .section(end, 16 * u64::from(features.count_ones()))?
            .filter(|_| size > 0);
        if size > 0 {
            self.end_of_records = end.min(self.length);
        }
        if table.is_none() {
            self.anomalies.note(Oddity::TRUNCATED, self.length);
        }
        let present = (0..64).filter(|bit| features >> bit & 1 == 1);
        for (feature, place) in present.zip(table.unwrap_or_default().chunks(16)) {
            match self.section_at(Cursor(place))? {
                None => self.anomalies.note(Oddity::TRUNCATED, self.length),
                Some(bytes)
                    if self
                        .description
                        .add_feature(feature, Cursor(&bytes))
                        .is_none() =>
                {
                    self.anomalies.note(Oddity::MALFORMED_RECORD, end);
                }
                Some(_) => {}
            }
        }
        Ok(Some(start))
    }

    /// Gives `visit` the kernel's records and the ends of rounds, in the order of the file.
    pub fn for_each(
        &mut self,
        mut visit: impl FnMut(&Description, Record) -> Result<()>,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        while self.position < self.end_of_records {
            let position = self.position;
            match self.read_record(&mut bytes) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.anomalies.note(Oddity::TRUNCATED, position);
                    break;
                }
                outcome => outcome.map_err(self.failed())?,
            }
            let record = Record::parse(&mut &bytes[..], position + self.inflated_in_all);
            let record = record
                .ok_or_else(|| Error::damaged(position, "a record is shorter than its header"))?;
            let mut body = Cursor(record.body);
            match record.kind {
                ..ATTRIBUTE | FINISHED_ROUND => visit(&self.description, record)?,
                COMPRESSED => self.inflate(record.body, &mut visit)?,
                COMPRESSED_WITH_SIZE => self.inflate(
                    body.u64()
                        .and_then(|size| body.take(size))
                        .unwrap_or_default(),
                    &mut visit,
                )?,
                TRACING_DATA => match self.section(
                    self.position,
                    u64::from(body.u32().unwrap_or(0)).next_multiple_of(8),
                )? {
                    Some(formats) => self.description.formats.add(&formats),
                    None => {
                        return Err(Error::damaged(
                            position,
                            "the tracepoints' formats are cut short",
                        ));
                    }
                },
                AUXILIARY_TRACE => {
                    self.anomalies.note(Oddity::UNSUPPORTED, position);
                    self.seek(self.position.saturating_add(body.u64().unwrap_or(0)))?;
                }
                _ if self.description.add_record(record).is_none() => {
                    self.anomalies.note(Oddity::MALFORMED_RECORD, position)
                }
                _ => {}
            }
        }
        Ok(())
    }

    #[inline]
    fn read_record(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let mut header = [0; 8];
        self.file.read_exact(&mut header)?;
        bytes.resize(
            usize::from(u16::from_le_bytes([header[6], header[7]])).max(8),
            0,
        );
        bytes[..8].copy_from_slice(&header);
        self.position += bytes.len() as u64;
        self.file.read_exact(&mut bytes[8..])
    }

    fn inflate(
        &mut self,
        compressed: &[u8],
        visit: &mut impl FnMut(&Description, Record) -> Result<()>,
    ) -> Result<()> {
        let damaged = |problem: &str| {
            Error::damaged(
                self.position,
                format!("a compressed record is damaged: {problem}"),
            )
        };
        let (mut input, mut may_have_more) = (InBuffer::around(compressed), true);
        while may_have_more {
            let kept = self.inflated.len();
            self.inflated.reserve(1 << 18);
            self.decoder
                .decompress_stream(
                    &mut OutBuffer::around_pos(&mut self.inflated, kept),
                    &mut input,
                )
                .map_err(|code| damaged(zstd_safe::get_error_name(code)))?;
            may_have_more =
                input.pos() < compressed.len() || self.inflated.len() == self.inflated.capacity();
            let mut rest = &self.inflated[..];
            while let Some(record) = Record::parse(&mut rest, self.position + self.inflated_in_all)
            {
                self.inflated_in_all += 8 + record.body.len() as u64;
                visit(&self.description, record)?;
            }
            if rest.len() > u16::MAX.into() {
                return Err(damaged("it holds no records"));
            }
            self.inflated.drain(..self.inflated.len() - rest.len());
            check_growth(self.inflated_in_all, self.position, self.position)?;
        }
        Ok(())
    }
}
