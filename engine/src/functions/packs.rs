//! Packs: folders of analyses for an event type space, built in or the user's own.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;

use crate::score::{Script, read_text_file};
use crate::sql::{Function, Value};
use crate::{Command, Engine, Error, ErrorKind, Result, parse};

pub(crate) struct Pack {
    pub name: String,
    pub functions: Vec<Arc<Function>>,
    pub report: String,
}

static BUILT_IN: LazyLock<Vec<Arc<Pack>>> = LazyLock::new(|| {
    let packs = tine_queries::PACKS.iter().map(|pack| Pack {
        name: pack.name.into(),
        functions: functions(pack.functions).expect("the tests parse every built-in pack"),
        report: pack.report.into(),
    });
    packs.map(Arc::new).collect()
});

fn functions(sql: &str) -> Result<Vec<Arc<Function>>> {
    let functions = parse(sql)?
        .into_iter()
        .map(|statement| match statement.command {
            Command::CreateFunction { function, .. } => Ok(function),
            _ => Err(
                Error::new(ErrorKind::InvalidQuery, "it may hold only CREATE FUNCTION")
                    .with_help("put queries and figures in report.sql"),
            ),
        });
    functions.collect()
}

/// The user's packs, the last added first, which hide the built-in ones' functions.
#[derive(Default)]
pub(crate) struct Packs(RwLock<Vec<Arc<Pack>>>);

impl std::fmt::Debug for Packs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Packs")
    }
}

impl Packs {
    pub fn all(&self) -> Vec<Arc<Pack>> {
        [&self.0.read()[..], &BUILT_IN].concat()
    }

    pub fn function(&self, name: &str) -> Option<Arc<Function>> {
        let packs = self.all();
        let mut functions = packs.iter().flat_map(|pack| &pack.functions);
        functions.find(|function| function.name == name).cloned()
    }

    pub fn function_names(&self) -> Vec<String> {
        let packs = self.all();
        let functions = packs.iter().flat_map(|pack| &pack.functions);
        functions.map(|function| function.name.clone()).collect()
    }

    pub fn holds(&self, function: &Arc<Function>) -> bool {
        self.function(&function.name)
            .is_some_and(|own| Arc::ptr_eq(&own, function))
    }
}

impl Engine {
    /// Adds the functions of a folder's `functions.sql`, and the chapters of its `report.sql`.
    pub fn add_pack(&self, folder: &Path) -> Result<()> {
        let [functions_file, report_file] =
            ["functions.sql", "report.sql"].map(|name| folder.join(name));
        if !functions_file.exists() && !report_file.exists() {
            return Err(
                Error::new(ErrorKind::Io, format!("{} is no pack", folder.display()))
                    .with_help("a pack is a folder with functions.sql, report.sql or both"),
            );
        }
        let read = |path: &Path| match path.exists() {
            true => read_text_file(path),
            false => Ok(String::new()),
        };
        let pack = Pack {
            name: folder.display().to_string(),
            functions: functions(&read(&functions_file)?)
                .map_err(|error| error.within(functions_file.display()))?,
            report: read(&report_file)?,
        };
        for function in &pack.functions {
            function
                .check()
                .map_err(|error| error.within(functions_file.display()))?;
        }
        let feed = [("feed".into(), Value::Text("feed".into()))];
        Script::new(&pack.report, feed.into())
            .map_err(|error| error.within(report_file.display()))?;
        self.packs.0.write().insert(0, Arc::new(pack));
        Ok(())
    }
}
