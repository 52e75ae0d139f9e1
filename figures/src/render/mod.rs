//! Writes a scene as SVG, and that as the other formats, so that all four look alike.

mod screen;
mod svg;

use krilla::page::PageSettings;
use krilla_svg::{SurfaceExt, SvgSettings};
use resvg::tiny_skia;
use resvg::usvg::{self, fontdb};

pub use self::svg::WEB_FONT;
use crate::layout::text;
use crate::{Error, Scene};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Svg,
    Png,
    Pdf,
    Html,
}

impl Format {
    /// The format for an extension without its dot, in either case.
    pub fn from_extension(extension: &str) -> Option<Self> {
        match extension.to_lowercase().as_str() {
            "svg" => Some(Self::Svg),
            "png" => Some(Self::Png),
            "pdf" => Some(Self::Pdf),
            "html" | "htm" => Some(Self::Html),
            _ => None,
        }
    }
}

/// A PNG's pixels to each of the scene's, which keeps it sharp in print.
const PNG_SCALE: f32 = 2.0;
const POINTS_PER_PIXEL: f32 = 0.75;

impl Scene {
    pub fn render(&self, format: Format) -> Result<Vec<u8>, Error> {
        match format {
            Format::Svg => Ok(svg::write(self, false).into_bytes()),
            Format::Png => png(&parse(self)?),
            Format::Pdf => pdf(&parse(self)?),
            Format::Html => {
                let (title, svg) = (svg::escape(&self.title), svg::write(self, true));
                Ok(format!(include_str!("page.html"), title = title, svg = svg).into_bytes())
            }
        }
    }
}

fn failed(error: impl ToString) -> Error {
    Error::Render(error.to_string())
}

fn parse(scene: &Scene) -> Result<usvg::Tree, Error> {
    let svg = svg::write(scene, false);
    let mut options = usvg::Options::default();
    options.fontdb_mut().load_font_data(text::FONT.to_vec());
    // Listing the system's fonts takes longer than drawing most figures.
    if svg.chars().any(|c| !c.is_ascii() && !text::font_has(c)) {
        let fonts = options.fontdb_mut();
        fonts.load_system_fonts();
        // The first face that has a letter is used, even if it is bold or slanted.
        let unlike = fonts.faces().filter(|face| {
            face.style != fontdb::Style::Normal || !(300..=500).contains(&face.weight.0)
        });
        for id in unlike.map(|face| face.id).collect::<Vec<_>>() {
            fonts.remove_face(id);
        }
    }
    usvg::Tree::from_str(&svg, &options).map_err(failed)
}

fn png(tree: &usvg::Tree) -> Result<Vec<u8>, Error> {
    let size = tree.size().to_int_size().scale_by(PNG_SCALE);
    let pixmap = size.and_then(|size| tiny_skia::Pixmap::new(size.width(), size.height()));
    let mut pixmap = pixmap.ok_or_else(|| failed("it is too large"))?;
    let scale = tiny_skia::Transform::from_scale(PNG_SCALE, PNG_SCALE);
    resvg::render(tree, scale, &mut pixmap.as_mut());
    pixmap.encode_png().map_err(failed)
}

fn pdf(tree: &usvg::Tree) -> Result<Vec<u8>, Error> {
    let (width, height) = (tree.size().width(), tree.size().height());
    let size = krilla::geom::Size::from_wh(width * POINTS_PER_PIXEL, height * POINTS_PER_PIXEL);
    let size = size.ok_or_else(|| failed("it has no size"))?;
    let mut document = krilla::Document::new();
    let mut page = document.start_page_with(PageSettings::new(size));
    let mut surface = page.surface();
    surface.draw_svg(tree, size, SvgSettings::default());
    surface.finish();
    page.finish();
    document
        .finish()
        .map_err(|error| failed(format!("{error:?}")))
}
