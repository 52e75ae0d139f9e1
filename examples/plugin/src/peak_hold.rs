//! A filter: the needle of a level meter, which jumps to each peak and then sinks.

use tine_udfs::{FilterDoc, FilterKind, SeriesFilter};

pub struct PeakHold;

impl SeriesFilter for PeakHold {
    fn doc(&self) -> FilterDoc {
        FilterDoc {
            name: "peak_hold",
            kind: FilterKind::Table,
            arguments: "stream table, half_life duration, by columns DEFAULT ()",
            returns: "TABLE(ts, value)",
            description: "The highest value so far, halved with each half_life since",
        }
    }

    fn apply(
        &self,
        ts: &[i64],
        values: &[f64],
        constants: &[Option<f64>],
    ) -> Result<Vec<(i64, f64)>, String> {
        let half_life = constants[0].filter(|&ns| ns > 0.0);
        let half_life = half_life.ok_or("the half-life must be above zero")?;
        let held = ts
            .iter()
            .zip(values)
            .scan((ts[0], values[0]), |last, (&ts, &value)| {
                let sunk = last.1 * (-(ts.abs_diff(last.0) as f64) / half_life).exp2();
                *last = (ts, value.max(sunk));
                Some(*last)
            });
        Ok(held.collect())
    }
}
