use tine_udfs::{FilterDoc, FilterKind, SeriesFilter, register};

use crate::harness::*;

struct Delayed;

impl SeriesFilter for Delayed {
    fn doc(&self) -> FilterDoc {
        FilterDoc {
            name: "delayed",
            kind: FilterKind::Table,
            arguments: "stream table, delay duration, gain double precision DEFAULT 1, by columns DEFAULT ()",
            returns: "TABLE(ts, value)",
            description: "The samples, later and louder",
        }
    }

    fn apply(
        &self,
        ts: &[i64],
        values: &[f64],
        constants: &[Option<f64>],
    ) -> Result<Vec<(i64, f64)>, String> {
        let (delay, gain) = (
            constants[0].ok_or("the delay is NULL")?,
            constants[1].unwrap_or(1.0),
        );
        let samples = ts.iter().zip(values).rev();
        Ok(samples
            .map(|(ts, value)| (ts + delay as i64, value * gain))
            .collect())
    }
}

#[test]
fn a_registered_filter_is_called_like_any_other() {
    register(&Delayed).unwrap();
    assert!(register(&Delayed).unwrap_err().contains("already"));
    let session = Session::with_views(&[
        "s(name, ts, value) AS VALUES ('x', 5, 1), ('y', 0, 7), ('x', 0, 2), ('x', 9, NULL)",
    ]);
    assert_eq!(
        session.lines("SELECT * FROM delayed(s, '1us', gain => 2, by => name) ORDER BY name, ts"),
        ["1000 4.0 x", "1005 2.0 x", "1000 14.0 y"]
    );
    assert!(
        session
            .error("SELECT * FROM delayed(s, 1)")
            .contains("mixes several names")
    );
    let refused = session.error("SELECT * FROM delayed(s, NULL, by => name)");
    assert!(refused.contains("delayed: the delay is NULL"));
}
