//! Filters that another crate adds.

use parking_lot::RwLock;

use crate::catalog::{self, FilterDoc, FilterKind};
use crate::kernels::{Fault, Kernel, Outcome, Output, Series};

/// A table filter from samples to samples. Tine checks, groups and orders its input.
pub trait SeriesFilter: Send + Sync {
    /// Its `arguments` start with one `table`. Then come any constants, each a `duration` or a
    /// number, and `by columns DEFAULT ()`. The result has `ts`, `value` and the group's keys.
    fn doc(&self) -> FilterDoc;

    /// Filters one whole series, given in time order and never empty. `constants` are in the
    /// order of the arguments, with durations in nanoseconds and `None` for NULL or left out.
    /// An error is shown to the user after the filter's name.
    fn apply(
        &self,
        ts: &[i64],
        values: &[f64],
        constants: &[Option<f64>],
    ) -> Result<Vec<(i64, f64)>, String>;
}

static FILTERS: RwLock<Vec<&'static dyn SeriesFilter>> = RwLock::new(Vec::new());

/// Makes a filter known to every session of this process.
pub fn register(filter: &'static dyn SeriesFilter) -> Result<(), String> {
    let doc = filter.doc();
    let tables: Vec<_> = doc.parameters().map(|p| p.is_table).collect();
    if doc.kind != FilterKind::Table || !tables[0] || tables[1..].contains(&true) {
        return Err(format!("{} must take one table, first", doc.name));
    }
    let mut filters = FILTERS.write();
    catalog::add(doc)?;
    filters.push(filter);
    Ok(())
}

pub(crate) fn find(name: &str) -> Option<&'static dyn SeriesFilter> {
    let filters = FILTERS.read();
    filters.iter().copied().find(|f| f.doc().name == name)
}

/// Holds a group's rows until all have come.
pub(crate) struct Whole {
    pub filter: &'static dyn SeriesFilter,
    pub constants: Vec<Option<f64>>,
}

impl Kernel for Whole {
    fn advance(&mut self, series: &mut Series, out: &mut Output) -> Outcome {
        if !series.closed || series.ts.is_empty() {
            return Ok(());
        }
        let refused = |problem| Fault::Refused(format!("{}: {problem}", self.filter.doc().name));
        let samples = self
            .filter
            .apply(&series.ts, &series.value, &self.constants);
        let mut samples = samples.map_err(refused)?;
        // Later operators rely on a kernel's rows being in time order.
        samples.sort_by_key(|&(ts, _)| ts);
        for (ts, value) in samples {
            out.push_sample(ts, value);
        }
        let _ = series.forget(series.ts.len());
        Ok(())
    }
}

impl From<Fault> for datafusion::common::DataFusionError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::OutOfRange(error) => error.into(),
            Fault::Refused(problem) => Self::Execution(problem),
        }
    }
}
