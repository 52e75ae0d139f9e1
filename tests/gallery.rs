//! The pictures in `docs/gallery.md` are the snapshots of the figures that its SQL draws.
//! After a change that is meant, run with `UPDATE_GALLERY=1` and look at `docs/images`.

use crate::support::{Tine, files_in, in_checkout};

#[test]
fn the_demo_and_the_gallery_draw_the_pictures_shown() {
    let page = std::fs::read_to_string(in_checkout("docs/gallery.md")).unwrap();
    let blocks = page.split("```").filter_map(|b| b.strip_prefix("sql\n"));
    let (bundled, others): (Vec<_>, Vec<_>) =
        blocks.partition(|sql| tine_queries::tuningfork_figures().any(|own| own == *sql));
    assert_eq!(bundled.len(), tine_queries::tuningfork_figures().count());

    let tine = Tine::new();
    tine.ok(&["demo", "--out", "."]);
    let recording = in_checkout("tests/traces/node-gc.json.gz");
    tine.ok(&["ingest", &recording.to_string_lossy()]);
    tine.ingest_named_in(&page);
    tine.ok(&["sql", "--", &others.concat()]);

    let mut drawn = files_in(&tine.path(""));
    drawn.retain(|file| file.extension().is_some_and(|extension| extension == "svg"));
    assert_eq!(drawn.len(), page.matches(".svg)").count());
    for file in drawn {
        let name = file.file_name().unwrap().to_string_lossy();
        let (kept, svg) = (
            in_checkout("docs/images").join(&*name),
            std::fs::read(&file).unwrap(),
        );
        if std::env::var_os("UPDATE_GALLERY").is_some() {
            std::fs::write(&kept, &svg).unwrap();
        }
        assert!(page.contains(&format!("(images/{name})")), "{name}");
        assert!(
            std::fs::read(kept).is_ok_and(|kept| kept == svg),
            "{name} has changed; if that is meant, run again with UPDATE_GALLERY=1"
        );
    }
}

#[test]
fn the_manual_has_every_kind_and_option() {
    let page = std::fs::read_to_string(in_checkout("docs/figures.md")).unwrap();
    for kind in tine_figures::Kind::ALL {
        assert!(page.contains(&format!("### {kind}\n")), "{kind}");
    }
    for option in tine_figures::OPTIONS {
        assert!(
            page.contains(&format!("`{}`", option.name)),
            "{}",
            option.name
        );
    }
}
