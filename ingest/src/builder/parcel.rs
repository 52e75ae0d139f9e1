//! Some records as a reader gave them, packed with the texts that they refer to.
//!
//! A live feed keeps its parcels. Given to a collector in order, they leave the builder as
//! reading the source would have, so the rows that come of them are a file's.

use bytemuck::{Pod, Zeroable};
use tine_schema::Anomaly;

use super::interner::Interner;
use super::page;
use super::row::{NONE, Row, Rows, Stream};
use super::spans::split_prefix;

/// The rows of each [`Stream`].
pub type Streams = [Rows; Stream::ALL.len()];

#[derive(Clone, Debug)]
pub struct Parcel(Vec<u8>);

/// The stretch of a source that a parcel covers.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Stretch {
    /// Its rows' positions count from here.
    pub start: u64,
    pub length: u64,
    /// How many values of `seq` its rows take.
    pub seq: u64,
}

/// What the numbers in some rows stand for.
#[derive(Clone, Copy)]
pub struct Texts<'a> {
    pub names: &'a Interner,
    pub categories: &'a Interner,
    pub tracks: &'a Interner,
}

impl<'a> Texts<'a> {
    pub fn of_none(empty: &'a Interner) -> Self {
        Self {
            names: empty,
            categories: empty,
            tracks: empty,
        }
    }
}

pub struct Unpacked<'a> {
    pub stretch: Stretch,
    pub anomalies: Vec<Anomaly>,
    /// Names, categories and tracks.
    pub texts: [Vec<&'a [u8]>; 3],
    pub pages: Vec<(Stream, &'a [u8])>,
}

/// Numbers the texts that are used, in order of first use.
struct Used {
    numbers: Vec<u32>,
    originals: Vec<u32>,
}

impl Used {
    fn of(texts: &Interner) -> Self {
        Self {
            numbers: vec![0; texts.len() as usize],
            originals: Vec::new(),
        }
    }

    #[inline(always)]
    fn number(&mut self, original: u32) -> u32 {
        let Some(number) = self.numbers.get_mut(original as usize) else {
            return NONE;
        };
        if *number == 0 {
            self.originals.push(original);
            *number = self.originals.len() as u32;
        }
        *number - 1
    }
}

fn put(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + size_of::<u64>();
    out.resize(start, 0);
    write(out);
    let length = (out.len() - start) as u64;
    out[start - size_of::<u64>()..start].copy_from_slice(&length.to_le_bytes());
}

/// What each [`put`] wrote.
fn fields(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let field;
        (field, bytes) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
        Some(field)
    })
}

/// The fields that mostly rise from one record to the next.
fn rising(row: &mut Row) -> [&mut u64; 3] {
    [
        bytemuck::cast_mut(&mut row.ts),
        &mut row.tag,
        &mut row.origin,
    ]
}

/// The first row as it is, and then a page with each row's steps from the one before.
fn pack_rows(page: &mut Rows, out: &mut Vec<u8>) {
    let mut before = page.rows[0];
    out.extend_from_slice(bytemuck::bytes_of(&before));
    for row in &mut page.rows {
        for (field, before) in rising(row).into_iter().zip(rising(&mut before)) {
            *field = field.wrapping_sub(std::mem::replace(before, *field));
        }
    }
    page::pack(page, out);
}

/// Replaces `rows` with those of one of [`Unpacked::pages`], and returns what starts with their args.
pub fn unpack_rows<'a>(bytes: &'a [u8], rows: &mut Vec<Row>) -> &'a [u8] {
    let (mut before, bytes) = split_prefix::<Row>(bytes);
    let args_start = page::unpack(bytes, rows);
    for row in rows {
        for (field, before) in rising(row).into_iter().zip(rising(&mut before)) {
            *before = before.wrapping_add(*field);
            *field = *before;
        }
    }
    &bytes[args_start..]
}

impl Parcel {
    /// Empties `streams`. The `new_tracks` are listed first, with rows or without, since a
    /// track's place among the feedlets is where it was first named.
    pub(crate) fn pack(
        streams: &mut Streams,
        texts: Texts,
        new_tracks: std::ops::Range<u32>,
        mut track_key: impl FnMut(&[u8], &mut Vec<u8>),
        stretch: Stretch,
        anomalies: &[Anomaly],
    ) -> Self {
        let texts = [texts.names, texts.categories, texts.tracks];
        let [mut names, mut categories, mut tracks] = texts.map(Used::of);
        new_tracks.for_each(|track| _ = tracks.number(track));
        let mut records = 0;
        for (stream, Rows { rows, .. }) in Stream::ALL.into_iter().zip(&mut *streams) {
            records += rows.len() as u64;
            for row in rows {
                row.name = names.number(row.name);
                row.category = categories.number(row.category);
                stream.renumber_tracks(row, |track| tracks.number(track));
            }
        }
        let mut out = Vec::from(records.to_le_bytes());
        put(&mut out, |out| out.extend(bytemuck::bytes_of(&stretch)));
        put(&mut out, |out| {
            serde_json::to_writer(out, anomalies).expect("they have no maps")
        });
        for (used, texts) in [names, categories].iter().zip(texts) {
            put(&mut out, |out| {
                for &original in &used.originals {
                    put(out, |out| out.extend_from_slice(texts.get(original)));
                }
            });
        }
        put(&mut out, |out| {
            for &original in &tracks.originals {
                put(out, |out| track_key(texts[2].get(original), out));
            }
        });
        for rows in streams {
            put(&mut out, |out| {
                if !rows.rows.is_empty() {
                    pack_rows(rows, out);
                }
            });
            rows.clear();
        }
        Self(out)
    }

    /// With no records, and of no length.
    pub fn empty() -> Self {
        let (streams, stretch) = (&mut Streams::default(), Stretch::default());
        Self::pack(
            streams,
            Texts::of_none(&Interner::default()),
            0..0,
            |_, _| {},
            stretch,
            &[],
        )
    }

    pub(crate) fn unpack(&self) -> Unpacked<'_> {
        let mut parts = fields(&self.0[size_of::<u64>()..]);
        let mut next = || parts.next().expect("a parcel has every part");
        Unpacked {
            stretch: bytemuck::pod_read_unaligned(next()),
            anomalies: serde_json::from_slice(next()).unwrap_or_default(),
            texts: [(); 3].map(|()| fields(next()).collect()),
            pages: (Stream::ALL.into_iter().zip(parts))
                .filter(|(_, page)| !page.is_empty())
                .collect(),
        }
    }

    pub fn records(&self) -> u64 {
        self.0
            .first_chunk()
            .map_or(0, |&count| u64::from_le_bytes(count))
    }

    /// Whether it has no records, takes no room in the source and tells of nothing.
    pub fn is_empty(&self) -> bool {
        self.records() == 0 && {
            let unpacked = self.unpack();
            unpacked.stretch.length == 0
                && unpacked.anomalies.is_empty()
                && unpacked.texts[2].is_empty()
        }
    }

    /// The positions in its source that it covers.
    pub fn range(&self) -> std::ops::Range<u64> {
        let Stretch { start, length, .. } = self.unpack().stretch;
        start..start + length
    }

    pub fn anomalies(&self) -> Vec<Anomaly> {
        self.unpack().anomalies
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// Appends it in the form that [`Self::read_all`] takes.
    pub fn write(&self, out: &mut Vec<u8>) {
        put(out, |out| out.extend_from_slice(&self.0));
    }

    /// `bytes` must be what [`Self::write`] wrote, as a checksum can vouch.
    pub fn read_all(bytes: &[u8]) -> Vec<Self> {
        fields(bytes).map(|parcel| Self(parcel.into())).collect()
    }
}
