//! Puts a file in place only when it is whole.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::Result;

/// A file whose errors name it.
pub struct NamedFile(File, PathBuf);

impl Write for NamedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.0.write(bytes)).map_err(|error| cannot_write(&self.1, &error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// It has only the kind of `error`, whose text may name the staged file.
fn cannot_write(path: &Path, error: &io::Error) -> io::Error {
    let cause = match Path::new(".").join(path).parent().is_none_or(Path::exists) {
        true => error.kind().to_string(),
        false => "its folder does not exist".into(),
    };
    io::Error::new(
        error.kind(),
        format!("cannot write {}: {cause}", path.display()),
    )
}

/// Writes beside `path` and renames, so that a failure leaves what was there.
pub async fn write_file<T>(
    path: &Path,
    write: impl AsyncFnOnce(&mut BufWriter<NamedFile>) -> Result<T>,
) -> Result<T> {
    let cannot = |error: io::Error| cannot_write(path, &error);
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let existing = path.metadata().ok();
    // A pipe or a device cannot be renamed over.
    let (file, staged) = if existing.as_ref().is_some_and(|found| !found.is_file()) {
        (File::create(path).map_err(cannot)?, None)
    } else {
        let folder = target.parent().unwrap_or(Path::new(""));
        let (file, staged) = tempfile::Builder::new()
            .make_in(folder, |path| File::create_new(path))
            .map_err(cannot)?
            .into_parts();
        existing
            .map_or(Ok(()), |found| file.set_permissions(found.permissions()))
            .map_err(cannot)?;
        (file, Some(staged))
    };
    let mut file = BufWriter::new(NamedFile(file, path.to_owned()));
    let written = write(&mut file).await?;
    file.flush()?;
    staged
        .map_or(Ok(()), |staged| staged.persist(&target))
        .map_err(|refused| cannot(refused.error))?;
    Ok(written)
}
