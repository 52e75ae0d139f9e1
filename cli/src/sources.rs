//! Finds the files that the arguments name, and a feed name for each.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use tine_engine::Error;
use tine_ingest::{Source, without_extensions};

use crate::failure::Result;

pub struct SourceFile {
    /// `-` is standard input.
    pub path: PathBuf,
    pub feed: String,
    /// Found in a folder, where files that are no traces are passed over.
    pub in_folder: bool,
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn open(path: &Path) -> Source {
    match is_stdin(path) {
        true => Source::Stream(Box::new(io::stdin())),
        false => Source::File(path.into()),
    }
}

pub fn cannot_read(path: &Path, error: io::Error) -> Error {
    Error::from(error).about(format_args!("cannot read {}", path.display()))
}

pub fn find(arguments: &[PathBuf]) -> Result<Vec<SourceFile>> {
    let mut files = Vec::new();
    for path in arguments {
        if !is_stdin(path)
            && path
                .metadata()
                .map_err(|error| cannot_read(path, error))?
                .is_dir()
        {
            list_folder(path, &mut files)?;
        } else {
            files.push((path.clone(), false));
        }
    }
    let mut seen = HashSet::new();
    files.retain(|(path, _)| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    let paths: Vec<_> = files
        .iter()
        .map(|(path, _)| std::path::absolute(path))
        .collect::<io::Result<_>>()?;
    let named = files.into_iter().zip(feed_names(&paths));
    Ok(named
        .map(|((path, in_folder), feed)| SourceFile {
            path,
            feed,
            in_folder,
        })
        .collect())
}

/// In order of name, without hidden files or stores, and without following links to folders.
fn list_folder(folder: &Path, files: &mut Vec<(PathBuf, bool)>) -> Result<()> {
    // A store's Parquet files would pass for traces, and the usual one lies among the user's.
    if folder.join("log").is_dir() && folder.join("manifests").is_dir() {
        return Ok(());
    }
    let entries = folder
        .read_dir()
        .and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|error| cannot_read(folder, error))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(|entry| entry.file_name());
    for entry in entries {
        if entry.file_type()?.is_dir() {
            list_folder(&entry.path(), files)?;
        } else if entry.path().is_file() {
            files.push((entry.path(), true));
        }
    }
    Ok(())
}

pub fn has_known_extension(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    without_extensions(&name) != name
}

pub fn feed_name(path: &Path) -> String {
    feed_names(&[path.into()]).remove(0)
}

/// The file's name less its extensions, with as many folders as tell it from the others.
/// Files that differ only in their extensions keep them.
fn feed_names(paths: &[PathBuf]) -> Vec<String> {
    let mut parts: Vec<Vec<String>> = paths
        .iter()
        .map(|path| {
            path.iter()
                .map(|part| part.to_string_lossy().into())
                .collect()
        })
        .collect();
    let stripped: Vec<Vec<String>> = parts
        .iter()
        .map(|parts| {
            let (file, folders) = parts
                .split_last()
                .map_or(("", &[][..]), |(file, folders)| (file, folders));
            let stem = if file == "-" {
                "stdin"
            } else {
                without_extensions(file)
            };
            [folders, &[stem.to_owned()]].concat()
        })
        .collect();
    let alike = stripped.iter().counts();
    for (parts, stripped) in parts
        .iter_mut()
        .zip(&stripped)
        .filter(|(_, stripped)| alike[stripped] == 1)
    {
        parts.clone_from(stripped);
    }
    let mut lengths = vec![1; paths.len()];
    loop {
        let names: Vec<_> = parts
            .iter()
            .zip(&lengths)
            .map(|(parts, length)| parts[parts.len() - length..].join("/"))
            .collect();
        let alike = names.iter().counts();
        let clashing: Vec<_> = (0..names.len())
            .filter(|&file| alike[&names[file]] > 1 && lengths[file] < parts[file].len())
            .collect();
        if clashing.is_empty() {
            return names;
        }
        clashing.into_iter().for_each(|file| lengths[file] += 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_as_short_as_tells_them_apart() {
        let paths = [
            "/x/a/run.json.gz",
            "/x/b/run.json",
            "/x/v1.2.TRACE",
            "/x/c.json",
            "/x/c.json.gz",
            "/x/.json",
            "/x/-",
        ];
        let names = feed_names(&paths.map(PathBuf::from));
        assert_eq!(
            names,
            [
                "a/run",
                "b/run",
                "v1.2",
                "c.json",
                "c.json.gz",
                ".json",
                "stdin"
            ]
        );
    }
}
