//! Stacks or calls merged by path, each as wide as its share.

mod difference;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use tine_calls::{Nest, Paths, Texts};

use self::difference::Change;
use super::calls::{self, Fills};
use super::left_out;
use crate::input::{Columns, optional, scan};
use crate::layout::page::{MARGIN, Page};
use crate::layout::palette;
use crate::layout::units::{Unit, counted};
use crate::reduce::threads::Threads;
use crate::scene::{Item, Rect};
use crate::view::Subject;
use crate::{Error, Kind, Options, Rows, Scene};

const KIND: Kind = Kind::Flamegraph;
const ROW: f64 = 16.0;
const MOST_ROWS: usize = 100;
/// Past this many paths, all but the heaviest eighth are forgotten.
const MOST_PATHS: usize = 400_000;
const LEAST_WIDTH: f64 = 0.5;

/// A path's weight is its `dur`, and includes those of the paths under it.
struct Flames {
    paths: Paths,
    most_rows: usize,
    is_cut: bool,
    /// The most weight that forgetting has cost any one path.
    lost: i64,
    left_out: u64,
    /// Whether the rows are a result of `compare`.
    is_differential: bool,
}

const ROOT: u32 = 0;

impl Flames {
    fn new(most_rows: usize) -> Self {
        let mut paths = Paths::default();
        paths.add_root();
        Self {
            paths,
            most_rows,
            is_cut: false,
            lost: 0,
            left_out: 0,
            is_differential: false,
        }
    }

    fn weight(&self, node: u32) -> i64 {
        self.paths.totals(node).dur
    }

    /// The feed comes before the frames, which keeps runs apart.
    fn add(
        &mut self,
        feed: u32,
        frames: impl DoubleEndedIterator<Item = u32> + ExactSizeIterator,
        inverted: bool,
        dur: i64,
        change: Change,
    ) {
        if dur == 0 {
            return;
        }
        self.is_cut |= frames.len() > self.most_rows;
        let (mut node, mut frames) = (ROOT, frames);
        // A change is that of the innermost frame, which an inverted path begins with.
        let weight = if inverted { change } else { Change::default() }.with_weight(dur);
        self.paths.totals_mut(ROOT).add(change.with_weight(dur));
        let frames = std::iter::from_fn(|| {
            if inverted {
                frames.next_back()
            } else {
                frames.next()
            }
        });
        for name in std::iter::once(feed).chain(frames.take(self.most_rows)) {
            node = self.paths.child(node, name);
            self.paths.totals_mut(node).add(weight);
        }
        if !inverted {
            self.paths.totals_mut(node).add(change.with_weight(0));
        }
        if self.paths.count() > MOST_PATHS {
            self.forget_light_paths();
        }
    }

    fn forget_light_paths(&mut self) {
        let mut weights: Vec<_> = (0..self.paths.count() as u32)
            .map(|node| self.weight(node))
            .collect();
        let light = *weights
            .select_nth_unstable_by(MOST_PATHS / 8, |a, b| b.cmp(a))
            .1;
        self.lost = self.lost.saturating_add(light);
        let old = std::mem::take(&mut self.paths);
        let mut pending = vec![(ROOT, self.paths.add_root())];
        while let Some((from, to)) = pending.pop() {
            *self.paths.totals_mut(to) = old.totals(from);
            for child in old
                .children(from)
                .filter(|&child| old.totals(child).dur > light)
            {
                pending.push((child, self.paths.child(to, old.name(child))));
            }
        }
    }

    fn add_stacks(
        &mut self,
        rows: &dyn Rows,
        weight: &str,
        options: &Options,
    ) -> Result<(Texts, u64), Error> {
        let (mut texts, mut count) = (Texts::default(), 0);
        scan(rows, &["feed", "frames", weight], false, |fields| {
            let Some(stacks) = fields.column("frames") else {
                return Ok(());
            };
            let stacks = cast(stacks, &DataType::new_list(DataType::Utf8View, true))?;
            let stacks = stacks.as_list::<i32>();
            let frames = texts.numbers(stacks.values())?;
            let (feeds, weights) = (fields.texts("feed", &mut texts)?, fields.integers(weight)?);
            crate::reduce::check_key_count(texts.count())?;
            count += fields.len() as u64;
            for (row, ends) in stacks.offsets().windows(2).enumerate() {
                let weight = fields
                    .column(weight)
                    .map_or(Some(1), |_| optional(&weights, row));
                let outermost_first = frames[ends[0] as usize..ends[1] as usize]
                    .iter()
                    .rev()
                    .copied();
                match weight.filter(|&weight| weight >= 0 && stacks.is_valid(row)) {
                    Some(weight) => self.add(
                        feeds[row],
                        outermost_first,
                        options.inverted,
                        weight,
                        Change::default(),
                    ),
                    None => self.left_out += 1,
                }
            }
            Ok(())
        })?;
        Ok((texts, count))
    }

    /// Each call adds its self time to its path.
    fn add_calls(&mut self, rows: &dyn Rows, options: &Options) -> Result<(Texts, u64), Error> {
        let mut threads = Threads::new(KIND, rows, options)?;
        let (mut nest, mut current, mut count) = (Nest::<u32>::default(), usize::MAX, 0);
        let mut close_before = |nest: &mut Nest<u32>, next: Option<&_>| {
            while let Some(closed) = nest.close_before(next) {
                let name = |depth| nest.open.get(depth).unwrap_or(&closed).call.name;
                let frames = (0..nest.open.len() + 1).map(|depth: usize| name(depth));
                self.add(
                    closed.data,
                    frames,
                    options.inverted,
                    closed.self_dur,
                    Change::default(),
                );
            }
        };
        threads.pass(&["name"], true, |threads, fields, timed| {
            let feeds = fields.texts("feed", &mut threads.texts)?;
            count += fields.len() as u64;
            for row in timed {
                let is_same_thread = std::mem::replace(&mut current, row.thread) == row.thread;
                close_before(&mut nest, is_same_thread.then_some(&row.call));
                nest.enter(row.call, feeds[row.row]);
            }
            Ok(())
        })?;
        close_before(&mut nest, None);
        Ok((threads.texts, count))
    }

    /// The node, row and ends of each box that is wide enough. Siblings go in order of name.
    fn boxes(&self, texts: &Texts, left: f64, width: f64) -> Vec<(u32, usize, (f64, f64))> {
        let feeds: Vec<_> = self.paths.children(ROOT).collect();
        let top = if let [only] = feeds[..] { only } else { ROOT };
        let scale = width / self.weight(top) as f64;
        let (mut boxes, mut pending) = (Vec::new(), vec![(top, 0, left)]);
        while let Some((node, row, mut x)) = pending.pop() {
            let right = (x + self.weight(node) as f64 * scale).min(left + width);
            boxes.push((node, row, (x, right)));
            let is_wide = |&child: &u32| self.weight(child) as f64 * scale >= LEAST_WIDTH;
            let mut children: Vec<_> = self.paths.children(node).filter(is_wide).collect();
            children.sort_by_key(|&child| &texts[self.paths.name(child)]);
            for child in children {
                pending.push((child, row + 1, x.min(right)));
                x += self.weight(child) as f64 * scale;
            }
        }
        boxes
    }
}

pub(super) fn draw(options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let columns = Columns::new(KIND, rows);
    let most_rows = options
        .height
        .map_or(MOST_ROWS, |height| ((height - 90.0) / ROW) as usize);
    let mut flames = Flames::new(most_rows);
    let mut unit = Some(Unit::Nanoseconds);
    let (texts, count) = match columns.named("frames") {
        _ if columns
            .named("path")
            .and(columns.named("self_dur_b"))
            .is_some() =>
        {
            let (texts, count, are_samples) = flames.add_changes(&columns, rows, options)?;
            unit = unit.filter(|_| !are_samples);
            (texts, count)
        }
        None if columns.named("dur").is_some() => flames.add_calls(rows, options)?,
        Some(frames) if rows.schema().field(frames).data_type().is_list() => {
            let weight = ["weight", "value", "dur"]
                .into_iter()
                .find(|name| columns.named(name).is_some());
            let is_time = columns
                .number(weight.unwrap_or("weight"))?
                .is_some_and(|weight| columns.is_duration(weight));
            unit = unit.filter(|_| is_time);
            flames.add_stacks(rows, weight.unwrap_or("weight"), options)?
        }
        _ => {
            return Err(columns.missing(
                "frames, an array with the innermost first, or else ts and dur",
                "SELECT ARRAY['leaf', 'main'] AS frames",
            ));
        }
    };
    let unit = options
        .unit
        .as_deref()
        .map(|given| Unit::new(Some(given), false))
        .or(unit);
    let amount = |weight: i64| match &unit {
        Some(unit) => unit.write(weight as f64, 3),
        None => counted(weight as u64, "sample"),
    };
    let mut notes = left_out(&[(flames.left_out, "with NULL or a negative weight")]);
    let total = flames.weight(ROOT);
    if total == 0 {
        return Ok(Page::blank(KIND, options, count, &notes));
    }
    let share = |weight: i64| Unit::Share.write(weight as f64 / total as f64, 3);
    notes.extend(
        options
            .inverted
            .then(|| "Inverted: each function is above its callers.".to_owned()),
    );
    notes.extend(
        flames
            .is_cut
            .then(|| format!("Paths are cut after {most_rows} frames.")),
    );
    notes.extend((flames.lost > 0).then(|| {
        format!(
            "The paths were too many to keep: a box may lack up to {} of the whole.",
            share(flames.lost)
        )
    }));

    notes.extend(flames.is_differential.then(|| difference::NOTE.to_owned()));

    let mut page = Page::new(KIND, options, 0.0, &notes);
    if flames.is_differential {
        page.add_legend(&difference::legend(page.width));
        page.y += 4.0;
    }
    let boxes = flames.boxes(&texts, MARGIN, page.width - 2.0 * MARGIN);
    let deepest = boxes.iter().map(|(_, row, _)| *row).max().unwrap_or(0);
    let change = |node| Change::of(flames.paths.totals(node));
    let changes = boxes
        .iter()
        .skip(1)
        .map(|&(node, ..)| change(node).significant.abs());
    let greatest = changes.max().unwrap_or(0);
    let (mut fills, mut above) = (Fills::default(), Vec::new());
    for (node, row, (left, right)) in boxes {
        let top = page.y + ROW * if options.inverted { row } else { deepest - row } as f64;
        let gap = if right - left > 3.0 { 0.5 } else { 0.0 };
        let area = Rect::new((left, right - gap), (top, top + ROW - 1.0));
        let (name, weight) = (&texts[flames.paths.name(node)], flames.weight(node));
        let (name, shown, color) = match row {
            0 if flames.is_differential => {
                let shown = format!("all: {}", difference::signed(change(ROOT).all, amount));
                ("all", shown, palette::GRID)
            }
            0 => ("all", format!("all: {}", amount(total)), palette::GRID),
            _ if flames.is_differential => (
                name,
                calls::shown_name(name, options).to_owned(),
                change(node).color(greatest),
            ),
            _ => (
                name,
                calls::shown_name(name, options).to_owned(),
                palette::of_call(name, options),
            ),
        };
        fills.add(area, color);
        above.extend(calls::label_in(area, &shown, color));
        if right - left >= 2.0 {
            let change = match flames.is_differential && row > 0 {
                true => change(node).describe(amount),
                false => String::new(),
            };
            above.push(Item::tip(
                area,
                format!("{name}\n{}, {}{change}", amount(weight), share(weight)),
            ));
            let name = name.to_owned();
            above.extend((row > 0).then(|| Item::target(area, Subject::Method { name })));
        }
    }
    page.items.extend(fills.into_items().chain(above));
    page.y += ROW * (deepest + 1) as f64;
    Ok(page.finish())
}
