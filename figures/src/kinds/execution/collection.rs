//! The leftmost column: the collector's phases, and a mark for each collected object.

use std::collections::BTreeMap;

use foldhash::HashSet;
use tine_calls::{Call, Texts, names};

use super::Column;
use crate::Error;
use crate::input::Objects;
use crate::kinds::calls::{self, KeyColors};
use crate::layout::page::Page;
use crate::layout::palette::INK;
use crate::layout::time::Timeline;
use crate::layout::units::counted;
use crate::reduce::lanes::{Lanes, Mark, Ruler};
use crate::reduce::threads::Threads;
use crate::scene::{Item, Pen, Rect, Stroke};

pub(super) const WIDTH: f64 = 34.0;
/// What collectors call their phases, in Java, Node.js, Python and Jikes RVM.
const PHASES: &str = "gc, gc.collect, garbage collection, jdk.GarbageCollection, jdk.GCPhase*, \
    MinorGC, MajorGC, V8.GC*, GC Cycle";
/// The name of the event that marks an object's end.
pub const COLLECTED: &str = "collected";

pub fn is_collector_phase(name: &str) -> bool {
    names::matches(PHASES, name)
}

/// Tells a collector's phases from calls, by their name or their category.
#[derive(Default)]
pub(super) struct Phases(Vec<bool>);

impl Phases {
    pub fn learn(&mut self, texts: &Texts) {
        let new = self.0.len() as u32..texts.count() as u32;
        self.0
            .extend(new.map(|text| is_collector_phase(&texts[text])));
    }

    pub fn include(&self, call: &Call, category: u32) -> bool {
        self.0[call.name as usize] || self.0[category as usize]
    }
}

pub(super) struct Collection {
    ruler: Ruler,
    /// The longest that starts in each row of pixels.
    phases: BTreeMap<i64, Call>,
    /// For each row of pixels, how many objects of each class were collected.
    marks: BTreeMap<i64, BTreeMap<u32, u64>>,
    /// Those of the drawn objects that were collected: their feed, their class and their name.
    collected: HashSet<(u32, u32, Box<str>)>,
}

impl Collection {
    pub fn new(ruler: Ruler) -> Self {
        Self {
            ruler,
            phases: BTreeMap::new(),
            marks: BTreeMap::new(),
            collected: HashSet::default(),
        }
    }

    pub fn add_phase(&mut self, call: Call) {
        let pixel = self.ruler.at(call.ts) as i64;
        let kept = self.phases.entry(pixel).or_insert(call);
        if (call.dur(), kept.ts) > (kept.dur(), call.ts) {
            *kept = call;
        }
    }

    pub fn read_objects(&mut self, threads: &mut Threads, columns: &[Column]) -> Result<(), Error> {
        let mut drawn = HashSet::default();
        for Column { calls, feed, .. } in columns {
            let object = |(_, mark): (_, &Mark)| Some((*feed, mark.class, mark.object.clone()?));
            drawn.extend(calls.marks().filter_map(object));
        }
        let collected = threads.texts.number(COLLECTED);
        let wanted = [&["name"], &Objects::COLUMNS[..]].concat();
        threads.pass(&wanted, false, |threads, fields, timed| {
            let objects = Objects::of(fields)?;
            for row in (timed.iter()).filter(|row| row.is_instant && row.call.name == collected) {
                let [class, object] = objects.get(row.row);
                let class = threads.texts.number(class.as_deref().unwrap_or(""));
                let counts = self.marks.entry(self.ruler.at(row.call.ts) as i64);
                *counts.or_default().entry(class).or_default() += 1;
                let feed = threads.all[row.thread].feed;
                let drawn = object.and_then(|object| drawn.take(&(feed, class, object.into())));
                self.collected.extend(drawn);
            }
            Ok(())
        })
    }

    pub fn is_empty(&self) -> bool {
        self.marks.is_empty() && self.phases.is_empty()
    }

    pub fn has_collected(&self, feed: u32, mark: &Mark) -> bool {
        (mark.object.clone())
            .is_some_and(|object| self.collected.contains(&(feed, mark.class, object)))
    }

    /// Marks have their class's colour, if `colors` are by class.
    pub fn draw(
        &self,
        page: &mut Page,
        area: Rect,
        texts: &Texts,
        time: &Timeline,
        colors: Option<&KeyColors>,
    ) {
        let (mut phases, mut bars) = (Lanes::default(), Vec::new());
        for &call in self.phases.values() {
            phases.add(0, 1, call, self.ruler.span(&call), |_| {});
        }
        for (_, mark) in phases.marks() {
            let (from, to) = calls::pixels(mark);
            let bar = Rect::new(
                (area.left + 2.0, area.left + 9.0),
                (area.top + from, area.top + to),
            );
            page.push(Item::tip(bar, calls::describe(mark, "", texts, time)));
            bars.push(bar);
        }
        page.push(Item::Boxes(bars, INK));
        for (&pixel, classes) in &self.marks {
            let mut classes: Vec<_> = classes
                .iter()
                .map(|(&class, &count)| (&texts[class], count))
                .collect();
            classes.sort_by_key(|&(class, count)| (std::cmp::Reverse(count), class));
            let (y, left, right) = (
                area.top + pixel as f64 + 0.5,
                area.left + 12.0,
                area.right - 4.0,
            );
            let share = (right - left) / classes.len().min(3) as f64;
            for (index, (class, _)) in (0..3).map(f64::from).zip(&classes) {
                let stroke = Stroke::new(
                    colors.map_or(INK, |colors| colors.of(class)),
                    2.0,
                    Pen::Crisp,
                );
                page.push(Item::line(
                    (left + index * share, y),
                    (left + (index + 1.0) * share, y),
                    stroke,
                ));
            }
            let counts = classes
                .iter()
                .take(20)
                .map(|(class, count)| format!("\n{} {class}", counted(*count, "object")));
            page.push(Item::tip(
                Rect::new((left, right), (y - 1.5, y + 1.5)),
                format!("collected{}", counts.collect::<String>()),
            ));
        }
    }
}
