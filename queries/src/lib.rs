//! The SQL that ships with Tine, a folder for each event type space.

use include_dir::{Dir, include_dir};

static TUNINGFORK: Dir = include_dir!("$CARGO_MANIFEST_DIR/tuningfork");

/// The classic figures, in order of file name. Each is one `COPY … (FIGURE …)` statement over
/// the demo's feeds.
pub fn tuningfork_figures() -> impl Iterator<Item = &'static str> {
    TUNINGFORK.files().filter_map(|file| file.contents_utf8())
}
