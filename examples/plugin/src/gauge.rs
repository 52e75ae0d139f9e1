//! A kind of figure: a bar from zero to the highest value, filled up to the mean.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type};
use tine_figures::{Anchor, Canvas, Error, FigureKind, Rows};

pub struct Gauge;

impl FigureKind for Gauge {
    fn name(&self) -> &'static str {
        "gauge"
    }

    fn draw(&self, rows: &dyn Rows, canvas: &mut Canvas) -> Result<(), Error> {
        let column = rows.schema().index_of("value");
        let column = column.map_err(|_| {
            Error::invalid("a gauge needs a column named value", "name one with AS")
        })?;
        let (mut count, mut sum, mut peak) = (0.0, 0.0, 0.0_f64);
        for batch in rows.scan(&[column])?.into_iter().flatten() {
            let values = arrow::compute::cast(batch?.column(0), &DataType::Float64)?;
            for value in values.as_primitive::<Float64Type>().iter().flatten() {
                (count, sum, peak) = (count + 1.0, sum + value, peak.max(value));
            }
        }
        if peak <= 0.0 {
            return Err(Error::invalid(
                "a gauge needs a value above zero",
                "check the query",
            ));
        }
        let ((width, _), mean) = (canvas.size(), sum / count);
        canvas.rect((0.0, 0.0), (width, 30.0), 0xe3e6ea, None);
        canvas.rect(
            (0.0, 0.0),
            (width * mean.max(0.0) / peak, 30.0),
            0x0072b2,
            None,
        );
        canvas.text(
            (0.0, 45.0),
            Anchor::Start,
            &format!("mean {mean:.1}, peak {peak:.1}"),
        );
        Ok(())
    }
}
