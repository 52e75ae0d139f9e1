//! `COPY`: a query's rows or a figure of them, to a file or to the client.

use std::io::Write;
use std::path::Path;

use tine_figures::{Format, Scene};

use crate::output::{RowFormat, write_file, write_rows};
use crate::planning::Planning;
use crate::{Copy, CopyTarget, Error, ErrorKind, Outcome, Result};

impl Planning {
    pub async fn copy(&self, copy: &Copy) -> Result<Outcome> {
        let plan = || self.plan_query(copy.query.clone());
        Ok(match (&copy.target, copy.figures.is_empty()) {
            (CopyTarget::ToFile(path), _) => Outcome::Done(format!(
                "COPY {}",
                self.copy_to_file(copy, Path::new(path)).await?
            )),
            (CopyTarget::ToStdout, true) => Outcome::CopyRows(self.run(plan().await?).await?),
            (CopyTarget::ToStdout, false) => {
                Outcome::CopyBytes(self.render(copy, figure_format(copy)?).await?)
            }
            (CopyTarget::FromStdin { table }, true) => {
                self.check_writable(table)?;
                Outcome::CopyIn(self.columns(plan().await?)?)
            }
            (CopyTarget::FromStdin { .. }, false) => {
                return Err(Error::new(
                    ErrorKind::Syntax,
                    "a figure cannot be copied in",
                ));
            }
        })
    }

    /// Returns the number of rows, or 1 for a figure.
    pub async fn copy_to_file(&self, copy: &Copy, path: &Path) -> Result<u64> {
        if !copy.figures.is_empty() {
            let bytes = self.render(copy, figure_format(copy)?).await?;
            return write_file(path, async |file| Ok(file.write_all(&bytes).map(|()| 1)?)).await;
        }
        let plan = self.plan_query(copy.query.clone()).await?;
        let (format, rows) = (RowFormat::for_copy(copy)?, self.run(plan).await?);
        write_file(path, async |file| write_rows(&format, rows, file).await).await
    }

    pub async fn render(&self, copy: &Copy, format: Format) -> Result<Vec<u8>> {
        let mut scenes = Vec::new();
        for (figure, query) in &copy.figures {
            let plan = self.plan_query(query.clone()).await?;
            scenes.push(figure.draw(self.state.clone(), plan).await?);
        }
        let scene = <[_; 1]>::try_from(scenes).map_or_else(Scene::beside, |[only]| only);
        Ok(tokio::task::spawn_blocking(move || scene.render(format)).await??)
    }
}

fn figure_format(copy: &Copy) -> Result<Format> {
    let name = copy.format_name().unwrap_or_else(|| "svg".into());
    Format::from_extension(&name).ok_or_else(|| {
        Error::new(
            ErrorKind::InvalidQuery,
            format!("a figure cannot be written as {name}"),
        )
        .with_help("use svg, png, pdf or html")
    })
}

impl Copy {
    /// The `FORMAT` option, else the file's extension.
    pub fn format_name(&self) -> Option<String> {
        let option = self
            .options
            .iter()
            .rfind(|(name, _)| name == "format")
            .and_then(|(_, value)| value.as_deref());
        let extension = match &self.target {
            CopyTarget::ToFile(path) => Path::new(path)
                .extension()
                .and_then(|extension| extension.to_str()),
            _ => None,
        };
        option.or(extension).map(str::to_lowercase)
    }
}
