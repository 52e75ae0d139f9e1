//! Runs the real `tine` in a folder of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use tempfile::TempDir;

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Every file below a folder, in order.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().into_iter().flatten() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_in(&path));
        } else {
            files.push(path);
        }
    }
    files.sort();
    files
}

/// A working folder, with the default store in it.
pub struct Tine(TempDir);

impl Tine {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With the feeds `metronome`, `audio`, `basic` and `node-gc`.
    pub fn with_feeds() -> Self {
        static FILES: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
            let tine = Tine::new();
            let folders = ["cli/demo", "tests/traces"]
                .map(|folder| in_checkout(folder).display().to_string());
            tine.ok(&["ingest", &folders[0], &folders[1]]);
            let relative = |path: &Path| path.strip_prefix(tine.0.path()).unwrap().to_owned();
            files_in(tine.0.path())
                .iter()
                .map(|path| (relative(path), std::fs::read(path).unwrap()))
                .collect()
        });
        let tine = Self::new();
        for (path, bytes) in FILES.iter() {
            tine.write(path, bytes);
        }
        tine
    }

    /// Runs each line of a page or script that reads `tine ingest PATH` for a folder of the checkout.
    pub fn ingest_named_in(&self, text: &str) {
        let lines = text.lines().map(|line| line.trim_start_matches("# "));
        for folder in lines
            .filter_map(|line| line.strip_prefix("tine ingest "))
            .map(in_checkout)
        {
            if folder.is_dir() {
                self.ok(&["ingest", &folder.to_string_lossy()]);
            }
        }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tine"));
        command
            .args(args)
            .current_dir(self.0.path())
            .env_remove("TINE_STORE")
            .env_remove("TINE_PACKS")
            .env_remove("TINE_PASSWORD");
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(
            output.status.success(),
            "{args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// The standard error of a command that must fail.
    #[track_caller]
    pub fn error(&self, args: &[&str]) -> String {
        let output = self.run(args);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{args:?}: {message}");
        assert!(!message.contains("panicked"), "{message}");
        message
    }

    /// The lines of a query's CSV, without the header.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        self.ok(&["sql", "--format", "csv", sql])
            .lines()
            .skip(1)
            .map(str::to_owned)
            .collect()
    }
}
