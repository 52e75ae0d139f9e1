//! The files that commands write.

use std::io::Write;
use std::path::{Path, PathBuf};

use tine_engine::Error;
use tine_engine::output::write_file;

use crate::failure::{Failure, Result};
use crate::terminal::say;

/// In lower case, and empty if there is none.
pub fn extension(file: &Path) -> String {
    let extension = file.extension().unwrap_or_default();
    extension.to_string_lossy().to_lowercase()
}

pub fn unknown_format(file: &Path, help: &str) -> Failure {
    let problem = format!("cannot tell what format {} should have", file.display());
    Failure::usage(problem, help)
}

/// Refuses an extension that would belie the `content`.
pub fn check_name(file: &Path, known: &[&str], content: &str, endings: &str) -> Result<()> {
    let extension = extension(file);
    if extension.is_empty() || known.contains(&&*extension) {
        return Ok(());
    }
    let problem = format!("{} would hold {content}", file.display());
    Err(Failure::usage(
        problem,
        &format!("end its name in {endings}"),
    ))
}

pub fn check_page_name(file: &Path) -> Result<()> {
    check_name(file, &["html", "htm"], "a web page", ".html")
}

pub fn check_not_among<'a>(
    file: &Path,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let Some(existing) = file.canonicalize().ok().filter(|found| found.is_file()) else {
        return Ok(());
    };
    let mut inputs = inputs.into_iter().flat_map(|input| input.canonicalize());
    if inputs.any(|input| input == existing) {
        let problem = format!("the output would overwrite its input {}", file.display());
        return Err(Failure::usage(problem, "write to another file"));
    }
    Ok(())
}

pub fn make_folder(folder: &Path) -> Result<()> {
    let cannot = |error| Error::from(error).about(format_args!("cannot make {}", folder.display()));
    Ok(std::fs::create_dir_all(folder).map_err(cannot)?)
}

pub async fn write(file: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    Ok(write_file(file, async |out| Ok(out.write_all(bytes.as_ref())?)).await?)
}

pub fn announce(file: &Path) {
    say(format_args!("Wrote {}", file.display()));
}
