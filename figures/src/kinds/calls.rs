//! What the figures of calls share: names, colours, tooltips and boxes.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use tine_calls::{Texts, names};

use crate::input::{Columns, Fields, Key, Objects, Unnumbered};
use crate::layout::page::{Legend, Swatch};
use crate::layout::palette::{self, AUTOMATIC};
use crate::layout::text;
use crate::layout::time::Timeline;
use crate::layout::units::{self, Unit, counted};
use crate::reduce::lanes::Mark;
use crate::reduce::threads::{Threads, Timed};
use crate::reduce::{Series, Tally};
use crate::scene::{Anchor, Color, Item, Rect, Text};
use crate::view::CallSheet;
use crate::{Error, Options};

pub(super) const LABEL_SIZE: f64 = 10.0;

pub(super) fn shown_name<'a>(name: &'a str, options: &Options) -> &'a str {
    if options.full_names {
        name
    } else {
        names::brief(name)
    }
}

/// The column that picks the colours, unless that is left to the kind.
pub(super) fn color_column<'a>(
    columns: &Columns,
    options: &'a Options,
) -> Result<Option<&'a str>, Error> {
    match options.color_by.as_deref() {
        None => Ok(columns.named("slice").map(|_| "slice")),
        Some(name @ "class") => Ok(Some(name)),
        Some(name @ "object") if columns.named("args").is_some() => Ok(Some(name)),
        Some(name) if columns.named(name).is_some() => Ok(Some(name)),
        Some(name) => Err(columns.missing(name, &format!("SELECT *, category AS {name}"))),
    }
}

/// What a batch says of its calls, which is looked up only for those that show.
pub(super) struct Particulars {
    objects: Objects,
    color_keys: Option<Unnumbered>,
    colors_by_object: bool,
}

impl Particulars {
    /// The columns that it needs, and the `others`.
    pub fn columns<'a>(color_column: &'a str, others: &[&'a str]) -> Vec<&'a str> {
        [&["name", color_column], &Objects::COLUMNS[..], others].concat()
    }

    pub fn of(fields: &Fields, color_column: &str) -> Result<Self, Error> {
        Ok(Self {
            objects: Objects::of(fields)?,
            color_keys: fields.unnumbered(color_column)?,
            colors_by_object: color_column == "object",
        })
    }

    pub fn fill(&self, mark: &mut Mark, row: &Timed, texts: &mut Texts) {
        let [class, object] = self.objects.get(row.row);
        let key = match &self.color_keys {
            _ if self.colors_by_object => object.as_deref(),
            keys => keys.as_ref().and_then(|keys| keys.get(row.row)),
        };
        [mark.class, mark.color_key] =
            [class.as_deref(), key].map(|text| text.map_or(0, |text| texts.number(text)));
        (mark.whole, mark.object) = (row.whole, object.map(Box::from));
    }
}

/// A mark's class: the one stated, else that of its name.
pub(crate) fn class_of<'a>(mark: &Mark, texts: &'a Texts) -> &'a str {
    match mark.class {
        0 => names::class_and_method(&texts[mark.call.name]).0,
        stated => &texts[stated],
    }
}

/// What picks a mark's colour. A function with no class is a class of its own.
pub(super) fn color_key<'a>(mark: &Mark, column: &str, texts: &'a Texts) -> &'a str {
    match (column, class_of(mark, texts)) {
        ("class", "") => names::short(&texts[mark.call.name]),
        ("class", class) => class,
        _ => &texts[mark.color_key],
    }
}

/// Colours for the keys that cover the most, and grey for the others.
pub(super) struct KeyColors<'a> {
    colors: HashMap<&'a str, Color>,
    entries: Vec<(Swatch, String)>,
}

impl<'a> KeyColors<'a> {
    pub fn new(marks: impl Iterator<Item = (&'a str, &'a Mark)>, options: &Options) -> Self {
        let mut areas = BTreeMap::<&str, f64>::new();
        for (key, mark) in marks {
            *areas.entry(key).or_default() += mark.length().max(1.0);
        }
        let has_none = areas.remove("").is_some();
        let mut keys: Vec<_> = areas.into_iter().collect();
        let is_named = |key: &str| options.color_position(key, key).is_some();
        keys.sort_by(|a, b| (is_named(b.0).cmp(&is_named(a.0))).then(b.1.total_cmp(&a.1)));
        let others = keys.len().saturating_sub(AUTOMATIC);
        keys.truncate(AUTOMATIC);
        let series = keys.iter().map(|&(key, _)| Series {
            key: Key {
                name: key.to_owned(),
                ..Key::default()
            },
            label: key.to_owned(),
            is_other: false,
            tally: Tally::default(),
            summary: (),
        });
        let colors = palette::assign(&series.collect::<Vec<_>>(), options);
        let colors: Vec<_> = keys.iter().map(|key| key.0).zip(colors).collect();
        let mut entries: Vec<_> = colors
            .iter()
            .map(|&(key, color)| (Swatch::Box(color), key.to_owned()))
            .collect();
        entries.sort_by_cached_key(|entry| text::natural_order(&entry.1));
        let rest = match others {
            0 => (has_none && !entries.is_empty()).then(|| "none".to_owned()),
            _ => Some(format!("other ({})", units::count(others as u64))),
        };
        entries.extend(rest.map(|label| (Swatch::Box(palette::GREY), label)));
        Self {
            colors: colors.into_iter().collect(),
            entries,
        }
    }

    pub fn of(&self, key: &str) -> Color {
        self.colors.get(key).copied().unwrap_or(palette::GREY)
    }

    pub fn legend(&self, page_width: f64) -> Legend {
        Legend::new(page_width, self.entries.iter().cloned())
    }
}

/// Boxes gathered by colour, since a figure may have thousands.
#[derive(Default)]
pub(super) struct Fills(BTreeMap<u32, Vec<Rect>>);

impl Fills {
    /// A box that goes on from the latest of its colour becomes part of that.
    pub fn add(&mut self, area: Rect, color: Color) {
        let boxes = self.0.entry(color.rgb).or_default();
        match boxes.last_mut() {
            Some(last)
                if area.columns(last.left, last.right) == *last
                    && (last.left..=last.right).contains(&area.left) =>
            {
                last.right = last.right.max(area.right);
            }
            Some(last)
                if area.rows(last.top, last.bottom) == *last
                    && (last.top..=last.bottom).contains(&area.top) =>
            {
                last.bottom = last.bottom.max(area.bottom);
            }
            _ => boxes.push(area),
        }
    }

    pub fn into_items(self) -> impl Iterator<Item = Item> {
        (self.0.into_iter()).map(|(rgb, boxes)| Item::Boxes(boxes, Color::hex(rgb)))
    }
}

/// The pixels that show a mark: at least one, and with a gap before the next if it is long.
pub(super) fn pixels(mark: &Mark) -> (f64, f64) {
    match mark.length() {
        ..3.0 => (
            mark.from.floor(),
            mark.to.round().max(mark.from.floor() + 1.0),
        ),
        _ => (mark.from.round(), mark.to.round() - 0.5),
    }
}

pub(super) fn has_room_for_text(area: Rect) -> bool {
    area.height() >= 13.0 && area.width() > 12.0
}

/// The name within its box, if some of it fits.
pub(super) fn label_in(area: Rect, name: &str, color: Color) -> Option<Item> {
    let fits =
        has_room_for_text(area) && area.width() >= 8.0 + text::width(name, LABEL_SIZE).min(30.0);
    fits.then(|| {
        let at = (area.left + 3.0, area.top + area.height() / 2.0);
        let label = Text::new(
            at,
            Anchor::Start,
            text::fit(name, LABEL_SIZE, area.width() - 8.0),
        );
        label
            .sized(LABEL_SIZE)
            .colored(palette::ink_on(color))
            .into()
    })
}

pub(super) fn duration(ns: i64) -> String {
    Unit::Nanoseconds.write(ns as f64, 3)
}

pub(crate) fn describe(mark: &Mark, thread: &str, texts: &Texts, time: &Timeline) -> String {
    let Mark {
        call,
        count,
        object,
        whole: (start, end),
        ..
    } = mark;
    let parts = [
        ("thread", thread),
        ("class", class_of(mark, texts)),
        ("object", object.as_deref().unwrap_or("")),
    ];
    let parts = parts.iter().filter(|part| !part.1.is_empty());
    let mut lines = vec![texts[call.name].to_owned()];
    lines.extend(parts.map(|(what, text)| format!("{what} {text}")));
    lines.push(format!(
        "{} from {}",
        duration(end - start),
        time.write(*start)
    ));
    lines.extend(
        (*count > 1).then(|| format!("the longest of {} that start here", counted(*count, "call"))),
    );
    lines.join("\n")
}

/// The most tooltips of calls in a figure. The longest marks get them.
const MOST_TIPS: usize = 4000;

/// The length from which a mark gets a tooltip.
pub(super) fn least_with_tip<'a>(marks: impl Iterator<Item = &'a Mark>, options: &Options) -> f64 {
    if options.is_probed() {
        return f64::INFINITY;
    }
    let mut lengths: Vec<_> = marks.map(Mark::length).collect();
    lengths.sort_by(|a, b| b.total_cmp(a));
    lengths
        .get(MOST_TIPS)
        .map_or(0.0, |length| length.next_up())
}

/// What the explorer needs of a figure of calls, given where each shown thread's marks are.
pub(super) fn for_explorer(
    threads: Threads,
    shown: &[usize],
    marks: Vec<Vec<(Rect, Mark)>>,
    (time, options): (Timeline, &Options),
) -> Vec<Item> {
    let Some((view, scroll)) = options.view.as_ref().zip(threads.scroll) else {
        return Vec::new();
    };
    let named = shown.iter().zip(threads.labels(shown)).zip(marks);
    let sheet = CallSheet {
        threads: named
            .map(|((&thread, label), marks)| (threads.id(thread), label, marks))
            .collect(),
        texts: threads.texts,
        time,
        is_thinned: view.is_thinned,
    };
    vec![Item::Scroll(scroll), Item::Probe(Arc::new(sheet))]
}

pub(super) fn too_deep(calls: u64, lanes: usize) -> Option<String> {
    (calls > 0).then(|| {
        format!(
            "Not drawn: {} more than {lanes} deep.",
            counted(calls, "call")
        )
    })
}
