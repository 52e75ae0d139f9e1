use tine_figures::{Anchor, Canvas, Error, FigureKind, Rows, register};

use crate::svg;
use crate::table::{Table, ints};

struct Count;

impl FigureKind for Count {
    fn name(&self) -> &'static str {
        "count"
    }

    fn draw(&self, rows: &dyn Rows, canvas: &mut Canvas) -> Result<(), Error> {
        let batches = rows.scan(&[0])?.into_iter().flatten();
        let count: usize = batches
            .map(|batch| Ok(batch?.num_rows()))
            .sum::<Result<_, Error>>()?;
        canvas.rect((0.0, 0.0), (count as f64, 10.0), 0x123456, None);
        canvas.text((0.0, 30.0), Anchor::Start, &format!("<{count}>"));
        Ok(())
    }
}

#[test]
fn a_registered_kind_is_drawn_under_its_title() {
    register(&Count).unwrap();
    assert!(register(&Count).unwrap_err().contains("already"));
    let table = Table::new([("ts", ints(0..7))]);
    let scene = table.draw("count", "title=Rows").unwrap();
    assert_eq!(svg::labels(&scene), ["Rows", "<7>"]);
    assert!(svg::source(&scene).contains(r##"d="M14 36H21V46H14z" fill="#123456""##));
    assert!(table.draw("count", "log_y").is_err());
}
