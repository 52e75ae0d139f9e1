//! Parquet's two packings of integers: bit-packed runs, and blocks of deltas.

/// Deltas share a base in blocks, and a width in quarters of those.
const DELTA_BLOCK: usize = 128;
const GROUP: usize = 32;

fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn write_signed(value: i64, out: &mut Vec<u8>) {
    write_varint((value << 1 ^ value >> 63) as u64, out);
}

/// Writes the low `width` bits of each value. The other bits must be zero.
fn write_group(values: &[u64; GROUP], width: u32, out: &mut Vec<u8>) {
    /// With the width known, every shift is a constant and the loop unrolls.
    fn write<const WIDTH: usize>(values: &[u64; GROUP], out: &mut Vec<u8>) {
        write_words(values, WIDTH, out);
    }

    #[inline(always)]
    fn write_words(values: &[u64; GROUP], width: usize, out: &mut Vec<u8>) {
        let mut words = [0; GROUP + 1];
        for (index, &value) in values.iter().enumerate() {
            let (word, shift) = (index * width / 64, index * width % 64);
            words[word] |= value << shift;
            words[word + 1] |= value.unbounded_shr(64 - shift as u32);
        }
        let start = out.len();
        for word in &words[..width.div_ceil(2)] {
            out.extend_from_slice(&u64::to_le_bytes(*word));
        }
        out.truncate(start + width * GROUP / 8);
    }

    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                0 => {}
                $($width => write::<$width>(values, out),)*
                _ => write_words(values, width as usize, out),
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28);
}

/// Writes a run of `count` equal values of up to eight bits.
pub fn write_repeated(value: u8, count: usize, out: &mut Vec<u8>) {
    write_varint((count as u64) << 1, out);
    out.push(value);
}

/// Starts a run of `count` packed values, which must be padded to a multiple of eight.
pub fn start_packed(count: usize, out: &mut Vec<u8>) {
    write_varint((count.div_ceil(8) as u64) << 1 | 1, out);
}

/// Writes indices into a dictionary of `entries`, as `RLE_DICTIONARY` has them.
pub fn write_indices(indices: &[u32], entries: usize, out: &mut Vec<u8>) {
    // No index straddles two bytes, so the compressor's entropy coder sees whole indices.
    let width = entries.next_power_of_two().ilog2().next_power_of_two();
    out.push(width as u8);
    if entries <= 1 {
        return write_repeated(0, indices.len(), out);
    }
    start_packed(indices.len(), out);
    let end = out.len() + indices.len().div_ceil(8) * width as usize;
    for indices in indices.chunks(GROUP) {
        let mut group = [0; GROUP];
        group
            .iter_mut()
            .zip(indices)
            .for_each(|(wide, &index)| *wide = index.into());
        write_group(&group, width, out);
    }
    out.truncate(end);
}

/// Writes `DELTA_BINARY_PACKED`. With `as_bytes`, deltas that fit a byte get a whole one, and
/// the same base, which compresses better where most of them are tiny and a few are not.
pub fn write_deltas(values: &[i64], as_bytes: bool, out: &mut Vec<u8>) {
    for count in [DELTA_BLOCK, DELTA_BLOCK / GROUP, values.len()] {
        write_varint(count as u64, out);
    }
    write_signed(values.first().copied().unwrap_or_default(), out);
    let mut deltas = [0; DELTA_BLOCK];
    for start in (1..values.len()).step_by(DELTA_BLOCK) {
        let deltas = &mut deltas[..DELTA_BLOCK.min(values.len() - start)];
        for ((delta, value), before) in deltas
            .iter_mut()
            .zip(&values[start..])
            .zip(&values[start - 1..])
        {
            *delta = value.wrapping_sub(*before);
        }
        let is_constant = deltas
            .iter()
            .fold(0, |bits, delta| bits | (delta ^ deltas[0]))
            == 0;
        let fit_bytes = || {
            deltas
                .iter()
                .fold(0, |bits, delta| bits | delta.wrapping_add(128) as u64)
                < 256
        };
        let base = match () {
            () if is_constant => deltas[0],
            () if as_bytes && fit_bytes() => -128,
            () => least(deltas),
        };
        write_signed(base, out);
        let widths_at = out.len();
        out.extend_from_slice(&[0; DELTA_BLOCK / GROUP]);
        if is_constant {
            continue;
        }
        for (index, deltas) in deltas.chunks(GROUP).enumerate() {
            let mut group = [0; GROUP];
            group
                .iter_mut()
                .zip(deltas)
                .for_each(|(above, delta)| *above = delta.wrapping_sub(base) as u64);
            let width = 64
                - group
                    .iter()
                    .fold(0, |bits, above| bits | above)
                    .leading_zeros();
            out[widths_at + index] = width as u8;
            write_group(&group, width, out);
        }
    }
}

/// Four comparisons at a time do not wait for each other.
fn least(values: &[i64]) -> i64 {
    let (fours, rest) = values.as_chunks::<4>();
    let leasts = fours.iter().fold([i64::MAX; 4], |leasts, four| {
        std::array::from_fn(|lane| leasts[lane].min(four[lane]))
    });
    leasts.iter().chain(rest).copied().fold(i64::MAX, i64::min)
}
