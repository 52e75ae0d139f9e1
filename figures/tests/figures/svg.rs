//! Reads a figure back, with a parser and a text shaper that share no code with its layout.

use resvg::usvg::{self, Node, roxmltree};
use tine_figures::{Format, Scene};

pub fn source(scene: &Scene) -> String {
    String::from_utf8(scene.render(Format::Svg).unwrap()).unwrap()
}

pub fn page(scene: &Scene) -> String {
    String::from_utf8(scene.render(Format::Html).unwrap()).unwrap()
}

pub fn labels(scene: &Scene) -> Vec<String> {
    let source = source(scene);
    let document = roxmltree::Document::parse(&source).unwrap();
    let texts = document
        .descendants()
        .filter(|node| node.has_tag_name("text"));
    texts
        .map(|node| node.text().unwrap_or("").to_owned())
        .collect()
}

#[track_caller]
pub fn assert_labels(scene: &Scene, expected: &[&str]) {
    let found = labels(scene);
    for label in expected {
        assert!(
            found.iter().any(|found| found == label),
            "no {label:?} in {found:?}"
        );
    }
}

/// Names a label that leaves the page or touches another.
pub fn collision(scene: &Scene) -> Option<String> {
    let mut options = usvg::Options::default();
    options
        .fontdb_mut()
        .load_font_data(include_bytes!("../../font/arimo.ttf").to_vec());
    let tree = usvg::Tree::from_str(&source(scene), &options).unwrap();
    let mut boxes = Vec::new();
    collect(tree.root(), &mut boxes);
    assert_eq!(
        boxes.len(),
        labels(scene)
            .iter()
            .filter(|label| !label.is_empty())
            .count()
    );
    let page = tree.size();
    for (index, (label, a)) in boxes.iter().enumerate() {
        if a.left() < 0.0 || a.top() < 0.0 || a.right() > page.width() || a.bottom() > page.height()
        {
            return Some(format!("{label:?} leaves the page"));
        }
        if let Some((other, _)) = boxes[..index]
            .iter()
            .find(|(_, b)| a.intersect(b).is_some())
        {
            return Some(format!("{label:?} touches {other:?}"));
        }
    }
    None
}

fn collect(group: &usvg::Group, boxes: &mut Vec<(String, usvg::Rect)>) {
    for node in group.children() {
        match node {
            Node::Group(group) => collect(group, boxes),
            Node::Text(text) => {
                boxes.push((
                    text.chunks()[0].text().to_owned(),
                    text.abs_stroke_bounding_box(),
                ));
            }
            _ => {}
        }
    }
}
