//! The leftmost column: the collector's phases, and a mark for each collected object.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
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

/// Tells a collector's phases from calls, by their name or their category.
#[derive(Default)]
pub(super) struct Phases(Vec<bool>);

impl Phases {
    pub fn learn(&mut self, texts: &Texts) {
        let new = self.0.len() as u32..texts.count() as u32;
        self.0
            .extend(new.map(|text| names::matches(PHASES, &texts[text])));
    }

    pub fn include(&self, call: &Call, category: u32) -> bool {
        self.0[call.name as usize] || self.0[category as usize]
    }
}

#[derive(Default)]
pub(super) struct Collection {
    phases: Lanes,
    /// For each row of pixels, how many objects of each class were collected.
    marks: BTreeMap<i64, BTreeMap<u32, u64>>,
    /// Those of the drawn objects that were collected, by feed and class.
    collected: HashMap<(u32, u32), HashSet<Box<str>>>,
}

impl Collection {
    pub fn read(
        threads: &mut Threads,
        phases: &mut Phases,
        ruler: Ruler,
        columns: &[Column],
    ) -> Result<Self, Error> {
        let mut drawn = HashSet::default();
        for column in columns {
            let marks = column.calls.marks();
            drawn.extend(
                marks.filter_map(|(_, mark)| {
                    Some((column.feed, mark.class, mark.object.as_deref()?))
                }),
            );
        }
        let (mut collection, mut longest) = (Self::default(), BTreeMap::<i64, Call>::new());
        let collected = threads.texts.number("collected");
        threads.pass(
            &["name", "category", "class", "object"],
            false,
            |threads, fields, timed| {
                let [feeds, categories, classes] = ["feed", "category", "class"]
                    .map(|name| fields.texts(name, &mut threads.texts));
                let (feeds, categories, classes, objects) =
                    (feeds?, categories?, classes?, Objects::of(fields)?);
                phases.learn(&threads.texts);
                for row in timed {
                    let (call, pixel) = (row.call, ruler.at(row.call.ts) as i64);
                    let (feed, class) = (feeds[row.row], classes[row.row]);
                    if !row.is_instant && phases.include(&call, categories[row.row]) {
                        let kept = longest.entry(pixel).or_insert(call);
                        if (call.dur(), kept.ts) > (kept.dur(), call.ts) {
                            *kept = call;
                        }
                    } else if row.is_instant && call.name == collected {
                        *collection
                            .marks
                            .entry(pixel)
                            .or_default()
                            .entry(class)
                            .or_default() += 1;
                        if let Some(object) = objects
                            .get(row.row)
                            .filter(|&object| drawn.contains(&(feed, class, object)))
                        {
                            collection
                                .collected
                                .entry((feed, class))
                                .or_default()
                                .insert(object.into());
                        }
                    }
                }
                Ok(())
            },
        )?;
        for call in longest.into_values() {
            collection.phases.add(0, 1, call, ruler.span(&call), |_| {});
        }
        Ok(collection)
    }

    pub fn is_empty(&self) -> bool {
        self.marks.is_empty() && self.phases.drawn == 0
    }

    pub fn has_collected(&self, feed: u32, mark: &Mark) -> bool {
        let objects = self.collected.get(&(feed, mark.class));
        objects
            .zip(mark.object.as_ref())
            .is_some_and(|(objects, object)| objects.contains(object))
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
        let mut bars = Vec::new();
        for (_, mark) in self.phases.marks() {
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
