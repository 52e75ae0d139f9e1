//! A result of `compare` as a flame graph, coloured by each path's own change.

use tine_calls::{Texts, Totals};

use super::Flames;
use crate::input::{Columns, optional, scan};
use crate::layout::page::{Legend, Swatch};
use crate::scene::Color;
use crate::{Error, Rows};

pub const NOTE: &str = "Each path is as wide as in the slower of the two, and coloured by the \
                        change in its own time.";

const UNCHANGED: u32 = 0xdcdcdc;
const SLOWER: [u32; 4] = [0xfcc5b3, 0xf7937a, 0xe85440, 0xc21f1f];
const FASTER: [u32; 4] = [0xc3dcf2, 0x8ebde3, 0x4d93cf, 0x1b5fad];

#[derive(Clone, Copy, Default)]
pub struct Change {
    pub all: i64,
    /// The part that is more than noise.
    pub significant: i64,
}

impl Change {
    /// A flame graph has no other use for the count and the self time of its paths.
    pub fn with_weight(self, dur: i64) -> Totals {
        Totals {
            count: self.all,
            dur,
            self_dur: self.significant,
        }
    }

    pub fn of(totals: Totals) -> Self {
        Self {
            all: totals.count,
            significant: totals.self_dur.max(-i64::MAX),
        }
    }

    pub fn color(self, greatest: i64) -> Color {
        let share = self.significant.abs() as f64 / greatest.max(1) as f64;
        let shade = ((share.sqrt() * 4.0) as usize).min(3);
        Color::hex(match self.significant {
            0 => UNCHANGED,
            1.. => SLOWER[shade],
            _ => FASTER[shade],
        })
    }

    /// A further line of a tooltip.
    pub fn describe(self, amount: impl Fn(i64) -> String) -> String {
        let is_noise = self.all != 0 && self.significant == 0;
        let doubt = if is_noise { ", which may be noise" } else { "" };
        format!("\nits own time: {}{doubt}", signed(self.all, amount))
    }
}

pub fn signed(change: i64, amount: impl Fn(i64) -> String) -> String {
    let sign = if change < 0 { '−' } else { '+' };
    format!("{sign}{}", amount(change.saturating_abs()))
}

pub fn legend(page_width: f64) -> Legend {
    let entries = [
        (SLOWER[2], "slower, or new"),
        (FASTER[2], "faster, or gone"),
        (UNCHANGED, "no change beyond the noise"),
    ];
    let entry = |(rgb, label): (u32, &str)| (Swatch::Box(Color::hex(rgb)), label.to_owned());
    Legend::new(page_width, entries.map(entry))
}

/// The names of a path. Some of C++'s, such as `A<B<C> > f`, hold the separator themselves.
fn names(path: &str) -> Vec<&str> {
    let (mut names, mut start) = (Vec::new(), 0);
    for (at, separator) in path.match_indices(" > ") {
        let name = &path[start..at];
        if !name.ends_with('>') || name.matches('<').count() <= name.matches('>').count() {
            names.push(name);
            start = at + separator.len();
        }
    }
    names.push(&path[start..]);
    names
}

impl Flames {
    /// Also tells whether the amounts are samples.
    pub(super) fn add_changes(
        &mut self,
        columns: &Columns,
        rows: &dyn Rows,
    ) -> Result<(Texts, u64, bool), Error> {
        if columns.number("self_dur_a")?.is_none() {
            return Err(columns.missing("self_dur_a", "SELECT * FROM compare(a, b)"));
        }
        let (mut texts, mut count, mut are_samples) = (Texts::default(), 0, false);
        let wanted = [
            "path",
            "self_dur_a",
            "self_dur_b",
            "change",
            "verdict",
            "unit",
        ];
        scan(rows, &wanted, false, |fields| {
            let mut own = Texts::default();
            let (paths, verdicts) = (
                fields.texts("path", &mut own)?,
                fields.texts("verdict", &mut own)?,
            );
            let unit = fields.texts("unit", &mut own)?[0];
            are_samples |= &own[unit] == "samples";
            let (a, b) = (
                fields.integers("self_dur_a")?,
                fields.integers("self_dur_b")?,
            );
            let changes = fields.integers("change")?;
            count += fields.len() as u64;
            for row in 0..fields.len() {
                let (Some(a @ 0..), Some(b @ 0..)) = (optional(&a, row), optional(&b, row)) else {
                    self.left_out += 1;
                    continue;
                };
                let all = optional(&changes, row).unwrap_or(b - a);
                let is_noise = ["noise", "general"].contains(&&own[verdicts[row]]);
                let significant = if is_noise { 0 } else { all };
                let names = names(&own[paths[row]]).into_iter();
                let frames = Vec::from_iter(names.map(|name| texts.number(name))).into_iter();
                self.add(0, frames, a.max(b), Change { all, significant });
            }
            crate::reduce::check_key_count(texts.count())
        })?;
        Ok((texts, count, are_samples))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_parts_only_between_names() {
        let names = super::names("<module> > A<B<C> > f > operator< > g");
        assert_eq!(names, ["<module>", "A<B<C> > f", "operator<", "g"]);
    }
}
