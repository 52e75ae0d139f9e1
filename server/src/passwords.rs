//! The two logins' passwords, and the file in libpq's format that holds them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rand::distr::{Alphanumeric, SampleString};
use tempfile::{NamedTempFile, TempPath};
use tine_engine::{Error, ErrorKind, Result};

use crate::{OWNER, READER};

#[derive(Clone)]
pub struct Passwords {
    /// Of the user `tine`.
    pub owner: String,
    /// Of the user `reader`.
    pub reader: String,
}

/// A password file that only its owner can read.
pub enum Passfile {
    Kept(PathBuf),
    /// Removed when dropped.
    Temporary(TempPath),
}

impl Passfile {
    pub fn path(&self) -> &Path {
        match self {
            Self::Kept(path) => path,
            Self::Temporary(path) => path,
        }
    }
}

fn line_start(user: &str) -> String {
    format!("*:*:{OWNER}:{user}:")
}

impl Passwords {
    pub fn random() -> Self {
        let [owner, reader] = [(); 2].map(|()| Alphanumeric.sample_string(&mut rand::rng(), 24));
        Self { owner, reader }
    }

    /// The passwords in the file, which is made with random ones if it is not there.
    pub fn kept_in(path: &Path) -> Result<(Self, Passfile)> {
        let about = |error: io::Error| {
            Error::from(error)
                .about(format_args!("cannot keep passwords in {}", path.display()))
                .with_help("set TINE_PASSWORD, or XDG_STATE_HOME to a folder that can be written")
        };
        let folder = path.parent().unwrap_or(Path::new("."));
        if !path.exists() {
            std::fs::create_dir_all(folder).map_err(about)?;
            let made = Self::random().write_in(folder).map_err(about)?;
            made.persist(path).map_err(|refused| about(refused.error))?;
        }
        let unusable = |why: &str| {
            Error::new(ErrorKind::Denied, format!("{} {why}", path.display()))
                .with_help("delete it to get new passwords")
        };
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&path.metadata().map_err(about)?) & 0o077 != 0 {
            return Err(unusable("holds passwords, but is open to other users"));
        }
        let text = std::fs::read_to_string(path).map_err(about)?;
        let [owner, reader] = [OWNER, READER].map(|user| {
            let found = text
                .lines()
                .find_map(|line| line.strip_prefix(&line_start(user)));
            let found = found.filter(|password| !password.is_empty());
            found
                .map(|password| password.replace("\\:", ":").replace("\\\\", "\\"))
                .ok_or_else(|| unusable(&format!("has no password for {user}")))
        });
        let passwords = Self {
            owner: owner?,
            reader: reader?,
        };
        Ok((passwords, Passfile::Kept(path.to_owned())))
    }

    pub fn temporary_passfile(&self) -> Result<Passfile> {
        let folder = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        let folder = folder.filter(|folder| folder.is_dir());
        let file = self.write_in(&folder.unwrap_or_else(std::env::temp_dir))?;
        Ok(Passfile::Temporary(file.into_temp_path()))
    }

    fn write_in(&self, folder: &Path) -> io::Result<NamedTempFile> {
        let mut file = NamedTempFile::with_prefix_in("tine-pgpass-", folder)?;
        for (user, password) in [(OWNER, &self.owner), (READER, &self.reader)] {
            let escaped = password.replace('\\', "\\\\").replace(':', "\\:");
            writeln!(file, "{}{escaped}", line_start(user))?;
        }
        Ok(file)
    }
}
