//! Why a figure could not be drawn.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The query that supplies the rows failed.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
    /// The kind, an option or the rows do not make a figure.
    #[error("{problem}\n  help: {help}")]
    Invalid { problem: String, help: String },
    #[error("the figure could not be rendered: {0}\n  help: write it as SVG instead")]
    Render(String),
}

impl Error {
    pub fn invalid(problem: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Invalid {
            problem: problem.into(),
            help: help.into(),
        }
    }

    /// `found` is none of the `known` names for a `thing`.
    pub(crate) fn unknown(thing: &str, found: &str, known: &[&str]) -> Self {
        let likeness = |name: &str| strsim::jaro_winkler(name, found);
        let nearest = known
            .iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
            .filter(|name| likeness(name) > 0.8);
        let help = match nearest {
            Some(name) => format!("did you mean {name}?"),
            None => format!("use one of {}", known.join(", ")),
        };
        Self::invalid(format!("there is no {thing} '{found}'"), help)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::Source(error.into())
    }
}
