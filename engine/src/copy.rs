//! `COPY`: a query's rows or a figure of them, to a file or to the client.

use std::io::Write;
use std::path::Path;

use tine_figures::Scene;

use crate::output::{RowFormat, write_file, write_rows};
use crate::planning::{Planning, query_statement};
use crate::{Copy, CopyTarget, Error, ErrorKind, Outcome, Result};

impl Planning {
    pub async fn copy(&self, copy: &Copy) -> Result<Outcome> {
        if !copy.figures.is_empty() {
            return self.copy_figure(copy).await;
        }
        let plan = self.plan_read(query_statement(copy.query.clone())).await?;
        match &copy.target {
            CopyTarget::FromStdin { table } => {
                self.writable_table(table)?;
                Ok(Outcome::CopyIn(self.columns(plan)?))
            }
            CopyTarget::ToStdout => Ok(Outcome::CopyRows(self.run(plan).await?)),
            CopyTarget::ToFile(path) => {
                let format = RowFormat::for_copy(copy)?;
                let rows = self.run(plan).await?;
                let count = write_file(Path::new(path), async |file| {
                    write_rows(&format, rows, file).await
                })
                .await?;
                Ok(Outcome::Done(format!("COPY {count}")))
            }
        }
    }

    async fn copy_figure(&self, copy: &Copy) -> Result<Outcome> {
        let name = copy.format_name().unwrap_or_else(|| "svg".into());
        let format = tine_figures::Format::from_extension(&name).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidQuery,
                format!("a figure cannot be written as {name}"),
            )
            .with_help("use svg, png, pdf or html")
        })?;
        let mut scenes = Vec::new();
        for (figure, query) in &copy.figures {
            let plan = self.plan_read(query_statement(query.clone())).await?;
            scenes.push(figure.draw(self.state.clone(), plan).await?);
        }
        let scene = <[_; 1]>::try_from(scenes).map_or_else(Scene::beside, |[only]| only);
        let bytes = tokio::task::spawn_blocking(move || scene.render(format)).await??;
        match &copy.target {
            CopyTarget::ToFile(path) => {
                write_file(Path::new(path), async |file| Ok(file.write_all(&bytes)?)).await?;
                Ok(Outcome::Done("COPY 1".into()))
            }
            CopyTarget::ToStdout => Ok(Outcome::CopyBytes(bytes)),
            CopyTarget::FromStdin { .. } => Err(Error::new(
                ErrorKind::Syntax,
                "a figure cannot be copied in",
            )),
        }
    }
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
