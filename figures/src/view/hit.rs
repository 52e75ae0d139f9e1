//! Finds what is at a place in a finished scene.

use serde::Serialize;

use super::Subject;
use crate::Scene;
use crate::scene::{Item, Point, Rect};

#[derive(Debug, Default, Serialize)]
pub struct Hit {
    pub tip: String,
    pub outline: Vec<Point>,
    pub subject: Option<Subject>,
}

/// Knows marks that are too many to describe beforehand.
pub(crate) trait Probe: Send + Sync {
    fn at(&self, point: Point) -> Option<Hit>;

    fn within(&self, _: Rect) -> Vec<Subject> {
        Vec::new()
    }
}

impl std::fmt::Debug for dyn Probe {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Probe")
    }
}

/// A ray from an inner point crosses the outline an odd number of times.
fn encloses(outline: &[Point], (x, y): Point) -> bool {
    let edges = outline.iter().zip(outline.iter().cycle().skip(1));
    let crossed = edges
        .filter(|(a, b)| (a.1 > y) != (b.1 > y) && x < a.0 + (b.0 - a.0) * (y - a.1) / (b.1 - a.1));
    crossed.count() % 2 == 1
}

fn find(items: &[Item], point: Point, hit: &mut Hit) {
    for item in items {
        match item {
            Item::Tip(outline, tip) if encloses(outline, point) => {
                (hit.tip, hit.outline) = (tip.clone(), outline.clone());
            }
            Item::Target(outline, subject) if encloses(outline, point) => {
                (hit.subject, hit.outline) = (Some(Subject::clone(subject)), outline.clone());
            }
            Item::Clipped(_, items) => find(items, point, hit),
            _ => {}
        }
    }
}

impl Scene {
    pub fn at(&self, point: (f64, f64)) -> Option<Hit> {
        let mut hit = Hit::default();
        find(&self.items, point, &mut hit);
        let found = (!hit.outline.is_empty()).then_some(hit);
        found.or_else(|| self.probes().find_map(|probe| probe.at(point)))
    }

    /// The outermost calls that lie between two corners.
    pub fn within(&self, a: (f64, f64), b: (f64, f64)) -> Vec<Subject> {
        let area = Rect::new((a.0.min(b.0), a.0.max(b.0)), (a.1.min(b.1), a.1.max(b.1)));
        self.probes().flat_map(|probe| probe.within(area)).collect()
    }

    fn probes(&self) -> impl Iterator<Item = &dyn Probe> {
        self.items.iter().filter_map(|item| match item {
            Item::Probe(probe) => Some(&**probe),
            _ => None,
        })
    }
}
