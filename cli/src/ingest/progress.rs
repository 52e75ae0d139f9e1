//! The progress bar of one file's ingest.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tine_engine::output::printable;
use tine_ingest::Progress;

use crate::sources::SourceFile;

/// It is drawn only on a terminal, and goes when the closure is dropped.
pub fn bar(file: &SourceFile) -> impl Fn(Progress) + use<> {
    let style = |template| {
        ProgressStyle::with_template(template)
            .expect("the template is valid")
            .progress_chars("=> ")
    };
    let bar = match file.path.metadata().ok().filter(|found| found.is_file()) {
        Some(found) => ProgressBar::new(found.len()).with_style(style(
            "reading {msg} [{wide_bar}] {decimal_bytes} of {decimal_total_bytes}, {eta} left",
        )),
        None => {
            ProgressBar::no_length().with_style(style("reading {msg} {spinner} {decimal_bytes}"))
        }
    };
    let bar = bar
        .with_message(printable(&file.feed).into_owned())
        .with_finish(ProgressFinish::AndClear);
    let storing = std::sync::Once::new();
    move |progress| match progress {
        Progress::Read { bytes } => bar.set_position(bytes),
        Progress::Stored { rows, of } => {
            storing.call_once(|| {
                bar.set_style(style(
                    "storing {msg} [{wide_bar}] {human_pos} of {human_len} rows",
                ));
                bar.set_length(of);
            });
            bar.set_position(rows);
        }
    }
}
