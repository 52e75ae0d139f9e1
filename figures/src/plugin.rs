//! Kinds of figure that another crate adds.

use parking_lot::RwLock;

use crate::layout::page::{MARGIN, Page};
use crate::scene::{Anchor, Color, Item, Pen, Rect, Stroke, Text};
use crate::{Error, Kind, Options, Rows, Scene};

/// A kind of figure. It takes the options `title`, `width` and `height`.
pub trait FigureKind: Send + Sync {
    fn name(&self) -> &'static str;

    fn draw(&self, rows: &dyn Rows, canvas: &mut Canvas) -> Result<(), Error>;
}

static KINDS: RwLock<Vec<&'static dyn FigureKind>> = RwLock::new(Vec::new());

/// Makes a kind known to `tine plot`, `COPY`, `figure()` and the explorer in this process.
pub fn register(kind: &'static dyn FigureKind) -> Result<(), String> {
    if kind.name().parse::<Kind>().is_ok() {
        return Err(format!("there is already a figure called {}", kind.name()));
    }
    KINDS.write().push(kind);
    Ok(())
}

pub(crate) fn registered() -> Vec<&'static dyn FigureKind> {
    KINDS.read().clone()
}

pub(crate) fn draw(index: usize, options: &Options, rows: &dyn Rows) -> Result<Scene, Error> {
    let page = Page::new(Kind::Plugin(index), options, 400.0, &[]);
    let area = Rect::new(
        (MARGIN, page.width - MARGIN),
        (page.y, page.y + page.room(0.0)),
    );
    let mut canvas = Canvas { page, area };
    registered()[index].draw(rows, &mut canvas)?;
    canvas.page.y = area.bottom;
    Ok(canvas.page.finish())
}

/// The space under the title. Points are `(x, y)` in pixels from its top left corner, colours
/// are `0xrrggbb`, and later marks cover earlier ones. Text is never taken as markup.
pub struct Canvas {
    page: Page,
    area: Rect,
}

impl Canvas {
    /// The width and the height.
    pub fn size(&self) -> (f64, f64) {
        (self.area.width(), self.area.height())
    }

    fn place(&self, (x, y): (f64, f64)) -> (f64, f64) {
        (self.area.left + x, self.area.top + y)
    }

    /// Fills the rectangle between two corners. In HTML, `tip` shows under the pointer.
    pub fn rect(&mut self, from: (f64, f64), to: (f64, f64), rgb: u32, tip: Option<&str>) {
        let (from, to) = (self.place(from), self.place(to));
        let area = Rect::new((from.0, to.0), (from.1, to.1));
        self.page.push(Item::Boxes(vec![area], Color::hex(rgb)));
        let tip = tip.map(|tip| Item::tip(area, tip.to_owned()));
        self.page.items.extend(tip);
    }

    pub fn line(&mut self, points: &[(f64, f64)], rgb: u32) {
        let points = points.iter().map(|&point| self.place(point)).collect();
        let stroke = Stroke::new(Color::hex(rgb), 1.5, Pen::Round);
        self.page.push(Item::Lines(vec![points], stroke));
    }

    /// Text 12 pixels high, whose middle is at the height of `at`.
    pub fn text(&mut self, at: (f64, f64), anchor: Anchor, text: &str) {
        self.page.push(Text::new(self.place(at), anchor, text));
    }
}
