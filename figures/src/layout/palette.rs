//! Colours that stay apart under the common kinds of colour blindness: Okabe and Ito's set,
//! with three of Paul Tol's.

use crate::Options;
use crate::reduce::Series;
use crate::scene::Color;

pub(crate) const INK: Color = Color::hex(0x222222);
pub(crate) const MUTED: Color = Color::hex(0x666666);
pub(crate) const GRID: Color = Color::hex(0xe8e8e8);
pub(crate) const PAPER: Color = Color::hex(0xffffff);

pub(crate) const SELECTED: Color = Color::hex(0xffe100);

/// How many of [`NAMED`], from the first, are given out unasked.
pub(crate) const AUTOMATIC: usize = 9;
/// How many of those are the easiest to tell apart.
const BEST: usize = 6;
pub(crate) const GREY: Color = Color::hex(0xa0a0a0);

pub(crate) const NAMED: [(&str, Color); 14] = [
    ("blue", Color::hex(0x0072b2)),
    ("orange", Color::hex(0xe69f00)),
    ("green", Color::hex(0x009e73)),
    ("pink", Color::hex(0xcc79a7)),
    ("sky", Color::hex(0x56b4e9)),
    ("vermilion", Color::hex(0xd55e00)),
    ("indigo", Color::hex(0x332288)),
    ("olive", Color::hex(0x999933)),
    ("purple", Color::hex(0x882255)),
    ("red", Color::hex(0xd7301f)),
    ("yellow", Color::hex(0xf0d020)),
    ("black", INK),
    ("grey", GREY),
    ("gray", GREY),
];

/// Reads a name from [`NAMED`], or `#rrggbb`.
pub(crate) fn parse(text: &str) -> Option<Color> {
    match text.strip_prefix('#') {
        Some(hex) if hex.len() == 6 => u32::from_str_radix(hex, 16).ok().map(Color::hex),
        _ => NAMED
            .iter()
            .find(|named| named.0.eq_ignore_ascii_case(text))
            .map(|named| named.1),
    }
}

/// A colour for each series. A name picks its colour by its hash, so it has the same one in
/// every figure unless another series of its panel has taken it.
pub(crate) fn assign<S>(series: &[Series<S>], options: &Options) -> Vec<Color> {
    let mut unnamed = options.colors.iter().filter(|entry| entry.0.is_none());
    let given = series.iter().map(|series| {
        let named = options.color_position(&series.key.name, &series.label);
        match named.map(|position| &options.colors[position]) {
            _ if series.is_other => Some(GREY),
            entry => entry.or_else(|| unnamed.next()).map(|entry| entry.1),
        }
    });
    let mut colors: Vec<_> = given.collect();
    let mut earlier = options.view.as_ref().map(|view| view.steady.colors.lock());
    for (index, own) in series.iter().enumerate() {
        let kept = earlier
            .as_ref()
            .and_then(|earlier| earlier.get(&own.label).copied());
        let is_taken = (series.iter().zip(&colors))
            .any(|(other, taken)| other.key.panel == own.key.panel && *taken == kept);
        colors[index] = colors[index].or(kept.filter(|_| !is_taken));
    }
    // First choices are granted before any series settles for another. Once the colours run
    // out, a curve may share one with shading or marks, but not with another curve.
    let look = |series: &Series<S>| (series.tally.values() > 0, series.tally.spans > 0);
    let rounds = [
        (1, share_a_hue as fn(_, _) -> _, false),
        (BEST, share_a_hue, false),
        (AUTOMATIC, are_alike, false),
        (AUTOMATIC, are_alike, true),
    ];
    for (attempts, clash, among_its_like) in rounds {
        for (index, own) in series.iter().enumerate() {
            let is_free = |color: &Color| {
                !series.iter().zip(&colors).any(|(other, taken)| {
                    other.key.panel == own.key.panel
                        && (!among_its_like || look(other) == look(own))
                        && taken.is_some_and(|taken| clash(taken, *color))
                })
            };
            let free = choices(&own.label).take(attempts).find(is_free);
            colors[index] = colors[index].or(free);
        }
    }
    let settled = series.iter().zip(colors);
    let settled = settled.map(|(own, color)| {
        let color = color.or(choices(&own.label).next()).unwrap_or(GREY);
        if let Some(earlier) = &mut earlier {
            earlier.insert(own.label.clone(), color);
        }
        color
    });
    settled.collect()
}

/// Such as red and vermilion; no two of the automatic colours are.
fn are_alike(a: Color, b: Color) -> bool {
    let channels = a.rgb.to_be_bytes().into_iter().zip(b.rgb.to_be_bytes());
    channels
        .map(|(a, b)| u32::from(a.abs_diff(b)).pow(2))
        .sum::<u32>()
        < 57 * 57
}

/// Blue and sky, or orange and vermilion, go together only when there is nothing else.
fn share_a_hue(a: Color, b: Color) -> bool {
    let [blue, orange, _, _, sky, vermilion, ..] = NAMED.map(|named| named.1);
    let pairs = [[blue, sky], [orange, vermilion]];
    are_alike(a, b)
        || pairs
            .iter()
            .any(|pair| pair.contains(&a) && pair.contains(&b))
}

/// Fixed, unlike a hash map's.
fn hash(label: &str) -> usize {
    let bytes = label.bytes();
    bytes.fold(0_u32, |hash, byte| {
        hash.wrapping_mul(31).wrapping_add(byte.into())
    }) as usize
}

/// A light colour for one of a great many names, on which the name can be read.
pub(crate) fn of_call(name: &str, options: &Options) -> Color {
    const LIGHT: [u32; 11] = [
        0x77aadd, 0x99ddff, 0x44bb99, 0xbbcc33, 0xeedd88, 0xee8866, 0xffaabb, 0xc2a5cf, 0xa6dba0,
        0xfdb863, 0x92c5de,
    ];
    match options.color_position(name, tine_calls::names::brief(name)) {
        Some(position) => options.colors[position].1,
        None => Color::hex(LIGHT[hash(name) % LIGHT.len()]),
    }
}

fn choices(label: &str) -> impl Iterator<Item = Color> {
    let first = hash(label) % BEST;
    let order = std::iter::once(first).chain((0..AUTOMATIC).filter(move |&index| index != first));
    order.map(|index| NAMED[index].1)
}

/// The colour of text that can be read on this one.
pub(crate) fn ink_on(background: Color) -> Color {
    if background.lightness() > 140.0 {
        INK.fixed()
    } else {
        PAPER.fixed()
    }
}

/// From light to dark as `share` goes from 0 to 1. Even the lightest stands out from paper.
pub(crate) fn ramp(share: f64) -> Color {
    const STOPS: [u32; 5] = [0x9ad6ae, 0x45b5c2, 0x1f8cbe, 0x24459c, 0x081d58];
    let position = share.clamp(0.0, 1.0) * (STOPS.len() - 1) as f64;
    let below = (position as usize).min(STOPS.len() - 2);
    let (from, to) = (STOPS[below].to_be_bytes(), STOPS[below + 1].to_be_bytes());
    let mix = |channel: usize| {
        let (from, to) = (f64::from(from[channel]), f64::from(to[channel]));
        (from + (to - from) * (position - below as f64)).round() as u8
    };
    Color::hex(u32::from_be_bytes(std::array::from_fn(mix)))
}
