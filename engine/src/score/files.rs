//! Where a score may read and write.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, ErrorKind, Result};

const MOST_TEXT_BYTES: u64 = 64 << 20;

/// The default touches no file.
#[derive(Clone, Debug, Default)]
pub struct Folders {
    /// Where scores and saved results are.
    pub inputs: Option<PathBuf>,
    /// Where files and evidence go.
    pub out: Option<PathBuf>,
    /// Whether a path may lead out of its folder, as the owner of the process may want.
    pub unconfined: bool,
    /// Whether `MATCHES` saves each result first.
    pub update: bool,
}

impl Folders {
    pub(crate) fn input(&self, name: &str) -> Result<PathBuf> {
        self.within(self.inputs.as_deref(), name, "--scores")
    }

    pub(crate) fn output(&self, name: &str) -> Result<PathBuf> {
        let path = self.within(self.out.as_deref(), name, "--out")?;
        make_parent(&path)?;
        Ok(path)
    }

    fn within(&self, folder: Option<&Path>, name: &str, flag: &str) -> Result<PathBuf> {
        let folder = folder.ok_or_else(|| {
            let message = format!("SQL from the network cannot use the server's file '{name}'");
            Error::new(ErrorKind::Denied, message).with_help(format!(
                "only a schedule may, and only under the folder of tine serve {flag}"
            ))
        })?;
        if !self.unconfined {
            check_confined(name)?;
        }
        Ok(folder.join(name))
    }
}

pub(crate) fn check_confined(name: &str) -> Result<()> {
    let mut parts = Path::new(name)
        .components()
        .filter(|part| *part != Component::CurDir)
        .peekable();
    if parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(_))) {
        return Ok(());
    }
    let message = format!("'{name}' is not within the folder that the server allows");
    Err(Error::new(ErrorKind::Denied, message).with_help("give a relative path without .."))
}

pub(crate) fn make_parent(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)
        .map_err(|error| Error::from(error).about(format_args!("cannot make {}", folder.display())))
}

fn cannot_read(path: &Path, error: io::Error) -> Error {
    Error::from(error).about(format_args!("cannot read {}", path.display()))
}

/// UTF-8, or UTF-16 with a byte order mark. `path` names the source in errors.
pub fn read_text(bytes: impl Read, path: &Path) -> Result<String> {
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
    match io::read_to_string(decoded.take(MOST_TEXT_BYTES + 1)) {
        Ok(text) if text.len() as u64 > MOST_TEXT_BYTES => {
            let problem = format!("it is larger than {} MB", MOST_TEXT_BYTES >> 20);
            Err(cannot_read(path, io::Error::other(problem)))
        }
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(cannot_read(path, error).with_help("save it as UTF-8"))
        }
        read => read.map_err(|error| cannot_read(path, error)),
    }
}

pub fn read_text_file(path: &Path) -> Result<String> {
    read_text(
        File::open(path).map_err(|error| cannot_read(path, error))?,
        path,
    )
}
