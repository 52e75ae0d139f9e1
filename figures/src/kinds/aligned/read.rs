//! Reads the samples of several runs, intervals to find in them, or a finished path.

use std::collections::BTreeMap;

use arrow::array::Array;
use tine_align::{Cell, LARGEST_VALUE, Run};
use tine_calls::Texts;

use super::{Span, Trace};
use crate::input::{Columns, Fields, optional, scan};
use crate::kinds::left_out;
use crate::layout::text::{self, natural_order};
use crate::layout::units;
use crate::{Error, Kind, Options, Rows};

/// Aligning two million takes about 320 MB.
const MOST_VALUES: usize = 2_500_000;
const MOST_INTERVALS: usize = 2000;

/// `ts`, `seq` and `value`.
type Samples = Vec<(i64, i64, f64)>;

#[derive(Default)]
pub(super) struct Runs {
    /// The one that the others are aligned with comes first.
    pub traces: Vec<Trace>,
    /// The names of the series that each has.
    pub series: Vec<String>,
    /// Those of the first run, with their names.
    pub intervals: Vec<(Span, String)>,
    pub rows: u64,
    pub notes: Vec<String>,
}

fn check_size(values: usize) -> Result<(), Error> {
    if values <= MOST_VALUES {
        return Ok(());
    }
    let most = units::count(MOST_VALUES as u64);
    Err(Error::invalid(
        format!("the runs have more than {most} values"),
        "select fewer series, or thin the samples with resample",
    ))
}

/// Rows as they come, under the numbers of their run's and their own name.
#[derive(Default)]
struct Gathered {
    texts: Texts,
    samples: BTreeMap<(u32, u32), Samples>,
    intervals: Vec<(u32, u32, Span)>,
    rows: u64,
    values: usize,
    unusable: u64,
    surplus: u64,
}

impl Gathered {
    fn add(&mut self, fields: &Fields, [run, name, ts, value]: [&str; 4]) -> Result<(), Error> {
        let runs = fields.texts(run, &mut self.texts)?;
        let names = fields.texts(name, &mut self.texts)?;
        let (times, durs) = (fields.integers(ts)?, fields.integers("dur")?);
        let (seqs, values) = (fields.integers("seq")?, fields.floats(value)?);
        self.rows += fields.len() as u64;
        for (row, key) in runs.into_iter().zip(names).enumerate() {
            let value = values.is_valid(row).then(|| values.value(row));
            match (optional(&times, row), value, optional(&durs, row)) {
                (Some(ts), Some(value), _) if value.abs() <= LARGEST_VALUE => {
                    let seq = optional(&seqs, row).unwrap_or(0);
                    self.samples.entry(key).or_default().push((ts, seq, value));
                    self.values += 1;
                }
                (Some(_), None, Some(_)) if self.intervals.len() == MOST_INTERVALS => {
                    self.surplus += 1;
                }
                (Some(ts), None, Some(dur)) => {
                    (self.intervals).push((key.0, key.1, (ts, ts.saturating_add(dur))));
                }
                _ => self.unusable += 1,
            }
        }
        check_size(self.values)
    }
}

impl Runs {
    pub fn read(kind: Kind, options: &Options, rows: &dyn Rows) -> Result<Self, Error> {
        let columns = Columns::new(kind, rows);
        let example = "SELECT feed, ts, value FROM samples";
        let ts = columns
            .ts()?
            .ok_or_else(|| columns.missing("ts", example))?;
        let run = columns.named("run").or(columns.named("feed"));
        let value = columns.value(&[run])?;
        if value.or(columns.number("dur")?).is_none() {
            return Err(columns.missing("value", example));
        }
        let name = columns.series().name.filter(|&name| Some(name) != run);
        let parts = [run, name, Some(ts), value].map(|part| part.map_or("", |c| columns.name(c)));
        let mut found = Gathered::default();
        let wanted = [&parts[..], &["dur", "seq"]].concat();
        scan(rows, &wanted, false, |fields| found.add(fields, parts))?;

        let texts = &found.texts;
        let mut runs = BTreeMap::<u32, Vec<(&str, Samples)>>::new();
        let first_run = found.samples.keys().next().map(|key| key.0);
        let are_names_runs = found.samples.keys().all(|key| Some(key.0) == first_run);
        for ((run, name), samples) in found.samples {
            let (run, name) = if are_names_runs {
                (name, 0)
            } else {
                (run, name)
            };
            runs.entry(run).or_default().push((&texts[name], samples));
        }
        let mut runs = Vec::from_iter(runs);
        runs.sort_by_cached_key(|(run, _)| (natural_order(&texts[*run]), &texts[*run]));
        let first = match &options.run {
            Some(name) if !runs.is_empty() => {
                let known: Vec<_> = runs.iter().map(|(run, _)| &texts[*run]).collect();
                let place = known.iter().position(|known| known == name);
                Some(place.ok_or_else(|| Error::unknown("run", name, &known))?)
            }
            _ => (runs.iter()).position(|(run, _)| found.intervals.iter().any(|i| i.0 == *run)),
        };
        if let Some(first) = first {
            runs[..=first].rotate_right(1);
        }

        let is_of_first = |run: u32| run == 0 || are_names_runs || run == runs[0].0;
        let intervals = found.intervals.iter().filter(|i| is_of_first(i.0));
        let mut intervals: Vec<_> = intervals.map(|i| (i.2, texts[i.1].to_owned())).collect();
        intervals.sort();
        let of_others = (found.intervals.len() - intervals.len()) as u64;
        let mut read = Self {
            intervals,
            rows: found.rows,
            notes: left_out(&[
                (found.unusable, "with NULL, NaN or infinity"),
                (of_others, "with an interval of another run than the first"),
                (found.surplus, "past the first 2,000 intervals"),
            ]),
            ..Self::default()
        };
        for (run, series) in runs {
            read.add(&texts[run], series)?;
        }
        if let [only] = &read.traces[..] {
            return Err(Error::invalid(
                format!("the {kind} figure needs more runs than '{}'", only.name),
                "select the samples of several feeds, or tell the runs apart with a column run",
            ));
        }
        Ok(read)
    }

    fn add(&mut self, run: &str, mut series: Vec<(&str, Samples)>) -> Result<(), Error> {
        series.sort_by_cached_key(|(name, _)| (natural_order(name), *name));
        let names: Vec<_> = series.iter().map(|(name, _)| (*name).to_owned()).collect();
        match self.traces.first() {
            None => self.series = names,
            Some(_) if names == self.series => {}
            // Lone series align whatever they are called.
            Some(_) if names.len() == 1 && self.series.len() == 1 => self.series[0].clear(),
            Some(first) => {
                let odd = names.iter().chain(&self.series);
                let mut odd =
                    odd.filter(|name| !(names.contains(name) && self.series.contains(name)));
                return Err(Error::invalid(
                    text::printable(&format!(
                        "only one of the runs '{}' and '{run}' has the series '{}'",
                        first.name,
                        odd.next().map_or("", String::as_str)
                    )),
                    "select the same names in all, with WHERE name IN (…)",
                ));
            }
        }
        let mut times: Vec<_> = series.iter().flat_map(|s| &s.1).map(|s| s.0).collect();
        times.sort_unstable();
        times.dedup();
        let held = self.traces.iter().map(|trace| trace.run.ts.len());
        check_size((held.sum::<usize>() + times.len()) * series.len())?;
        let columns = series.into_iter().map(|(_, mut samples)| {
            samples.sort_by_key(|&(ts, seq, _)| (ts, seq));
            samples.into_iter().map(|s| (s.0, s.2)).unzip()
        });
        let columns: Vec<(Vec<_>, Vec<_>)> = columns.collect();
        let columns: Vec<_> = columns.iter().map(|(t, v)| (&t[..], &v[..])).collect();
        self.traces.push(Trace {
            name: run.to_owned(),
            run: Run::new(&columns),
        });
        Ok(())
    }

    /// Two runs without series, and the path that rows of `ts_a` and `ts_b` take through them.
    pub fn of_path(rows: &dyn Rows) -> Result<(Self, Vec<Cell>), Error> {
        let (mut read, mut steps) = (Self::default(), Vec::new());
        scan(rows, &["ts_a", "ts_b"], false, |fields| {
            let (a, b) = (fields.integers("ts_a")?, fields.integers("ts_b")?);
            steps.extend(a.iter().zip(&b).filter_map(|(a, b)| Some([a?, b?])));
            read.rows += fields.len() as u64;
            check_size(steps.len())
        })?;
        read.notes = left_out(&[(read.rows - steps.len() as u64, "with NULL")]);
        steps.sort_unstable();
        steps.dedup();
        if let Some(pair) = steps.windows(2).find(|pair| pair[1][1] < pair[0][1]) {
            return Err(Error::invalid(
                format!("ts_b goes back at ts_a {}", pair[1][0]),
                "select one path",
            ));
        }
        let mut times = [Vec::new(), Vec::new()];
        let cell = |step: &[i64; 2]| {
            for (times, ts) in times.iter_mut().zip(step) {
                times.extend(Some(ts).filter(|&ts| times.last() != Some(ts)));
            }
            (times[0].len() - 1, times[1].len() - 1)
        };
        let path: Vec<_> = steps.iter().map(cell).collect();
        let traces = ["a", "b"].into_iter().zip(times).map(|(name, ts)| Trace {
            name: name.to_owned(),
            run: Run {
                ts,
                series: Vec::new(),
            },
        });
        read.traces = traces.filter(|_| !path.is_empty()).collect();
        Ok((read, path))
    }
}
