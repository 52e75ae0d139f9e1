//! Chooses the series that a figure shows, and gathers the rest as "other".
//!
//! Which series matter is known only at the end, so a pass keeps a summary for as many as it
//! has room for and a [`Tally`] for all. Only with more series than that does the query run
//! a second time, with the choice made.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::pass::{Pass, Track};
use super::{Summary, Tally};
use crate::input::{Key, Roles, Rows};
use crate::layout::{text, units};
use crate::{Error, Options};

/// More would not be legible.
const MAX_PANELS: usize = 32;

pub(crate) struct Series<S> {
    pub key: Key,
    /// What the legend calls it; empty where the query names nothing.
    pub label: String,
    /// Whether this stands for several series.
    pub is_other: bool,
    pub tally: Tally,
    pub summary: S,
}

pub(crate) struct Reduction<'a> {
    pub rows: &'a dyn Rows,
    pub roles: Roles,
    pub options: &'a Options,
    /// The most series in a panel, "other" included.
    pub shown: usize,
    /// How many summaries a partition may hold.
    pub room: usize,
    /// Series rank within their class, by weight, and each class has its own "other".
    pub rank: fn(&Tally) -> (u8, f64),
}

/// The series that stands for each key, and that series' label.
pub(crate) struct Choice {
    stands_for: HashMap<Key, Key>,
    labels: HashMap<Key, String>,
    /// The label of the series with the greatest value, shown or not.
    pub peak_label: String,
}

impl Reduction<'_> {
    /// Gives the summary of all rows and those of the chosen series, in the legend's order.
    pub fn run<W: Summary, S: Summary>(
        &self,
        whole: &W,
        part: &S,
    ) -> Result<(W, Vec<Series<S>>, Choice), Error> {
        let pass = Pass {
            whole,
            part,
            room: self.room,
            rename: &|key| key,
        };
        let (total, tracks) = pass.run(self.rows, self.roles)?;
        let choice = self.choose(&tracks)?;
        if tracks.values().all(|track| track.summary.is_some()) {
            return Ok((total, self.gather(tracks, &choice), choice));
        }
        drop(tracks);
        let (total, series) = self.run_again(&choice, whole, part)?;
        Ok((total, series, choice))
    }

    pub fn run_again<W: Summary, S: Summary>(
        &self,
        choice: &Choice,
        whole: &W,
        part: &S,
    ) -> Result<(W, Vec<Series<S>>), Error> {
        let rename = &|key| choice.stands_for.get(&key).cloned().unwrap_or(key);
        let pass = Pass {
            whole,
            part,
            room: choice.labels.len(),
            rename,
        };
        let (total, tracks) = pass.run(self.rows, self.roles)?;
        let known = |(key, track): (&Key, &Track<S>)| {
            choice.labels.contains_key(key) && track.summary.is_some()
        };
        if !tracks.iter().all(known) {
            return Err(Error::invalid(
                "the figure reads its query twice, and the names changed in between",
                "keep the rows with CREATE TEMP TABLE … AS, and draw that table",
            ));
        }
        Ok((total, self.gather(tracks, choice)))
    }

    fn choose<S>(&self, tracks: &BTreeMap<Key, Track<S>>) -> Result<Choice, Error> {
        let mut feeds = tracks
            .keys()
            .map(|key| &key.feed)
            .filter(|feed| !feed.is_empty());
        let first_feed = feeds.next();
        let several_feeds = feeds.any(|feed| Some(feed) != first_feed);
        let label = |key: &Key| match (key.name.as_str(), key.feed.as_str()) {
            ("", feed) if several_feeds && !feed.is_empty() => feed.to_owned(),
            ("", _) if tracks.len() > 1 && self.roles.name.is_some() => "(no name)".to_owned(),
            (name, feed) if several_feeds && !feed.is_empty() => format!("{name} ({feed})"),
            (name, _) => name.to_owned(),
        };
        let peak = tracks
            .iter()
            .max_by(|a, b| a.1.tally.peak.total_cmp(&b.1.tally.peak));
        let peak = peak.map(|(key, _)| key);

        let mut classes = BTreeMap::<_, Vec<(&Key, f64, f64)>>::new();
        for (key, track) in tracks {
            let (class, weight) = (self.rank)(&track.tally);
            let wanted = self
                .options
                .color_position(&key.name, &label(key))
                .is_some();
            let weight = if wanted || Some(key) == peak {
                f64::INFINITY
            } else {
                weight
            };
            let class = (&key.panel, &key.axis, &key.unit, class);
            classes
                .entry(class)
                .or_default()
                .push((key, weight, track.tally.peak));
        }
        let mut panels: Vec<_> = classes.keys().map(|class| class.0).collect();
        panels.dedup();
        if panels.len() > MAX_PANELS || classes.len() > 8 * MAX_PANELS {
            return Err(Error::invalid(
                format!("the rows have more than {MAX_PANELS} panels, axes or units"),
                "select fewer, or tell the series apart by name instead",
            ));
        }

        let mut choice = Choice {
            stands_for: HashMap::default(),
            labels: HashMap::default(),
            peak_label: peak.map(label).unwrap_or_default(),
        };
        for ((.., class), mut members) in classes {
            members.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.2.total_cmp(&a.2)));
            let kept = if members.len() > self.shown {
                self.shown - 1
            } else {
                members.len()
            };
            let (kept, rest) = members.split_at(kept);
            choice
                .labels
                .extend(kept.iter().map(|&(key, ..)| (key.clone(), label(key))));
            if let Some(&(member, ..)) = rest.first() {
                let other = Key {
                    feed: OTHER.into(),
                    name: class.to_string(),
                    ..member.clone()
                };
                let pairs = rest.iter().map(|&(key, ..)| (key.clone(), other.clone()));
                choice.stands_for.extend(pairs);
                let label = format!("other ({})", units::count(rest.len() as u64));
                choice.labels.insert(other, label);
            }
        }
        Ok(choice)
    }

    fn gather<S: Summary>(
        &self,
        tracks: BTreeMap<Key, Track<S>>,
        choice: &Choice,
    ) -> Vec<Series<S>> {
        let mut chosen = BTreeMap::<Key, Track<S>>::new();
        for (key, track) in tracks {
            let key = choice.stands_for.get(&key).cloned().unwrap_or(key);
            match chosen.get_mut(&key) {
                Some(earlier) => earlier.merge(track),
                None => drop(chosen.insert(key, track)),
            }
        }
        let series = chosen.into_iter().filter_map(|(key, track)| {
            Some(Series {
                label: choice.labels[&key].clone(),
                is_other: key.feed == OTHER,
                tally: track.tally,
                summary: *track.summary?,
                key,
            })
        });
        let mut series: Vec<_> = series.collect();
        series.sort_by_cached_key(|series| {
            let position = self.options.color_position(&series.key.name, &series.label);
            (
                series.is_other,
                position.unwrap_or(usize::MAX),
                text::natural_order(&series.label),
            )
        });
        series
    }
}

/// The feed of the key that stands for several; no feed's name holds a NUL.
const OTHER: &str = "\0other";
