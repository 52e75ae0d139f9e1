//! The figures that a TuningFork feed asks for, with properties such as
//! `Figure Histogram:Durations` = `Request,Work`.

use serde_json::Map;

use crate::sql::{Value, Variables};

/// A feed should not be able to make a report take for ever.
const MOST_FIGURES: usize = 32;

/// TuningFork's name for each kind, ours, and the columns that it draws.
const KINDS: [(&str, &str, &str); 4] = [
    ("Histogram", "histogram", "ts, name, {measure}"),
    ("Oscilloscope", "oscilloscope", "ts, dur, name"),
    ("Pie Chart", "pie", "name, {measure}"),
    ("Time Series", "timeseries", "*"),
];

/// The statements that draw them. The feed's text reaches those only through `variables`.
pub(crate) fn script(
    properties: &Map<String, serde_json::Value>,
    variables: &mut Variables,
) -> String {
    let figures = properties.iter().filter_map(|(key, streams)| {
        let (kind, title) = key.strip_prefix("Figure ")?.split_once(':')?;
        let drawing = KINDS.iter().find(|known| known.0 == kind)?;
        Some((drawing, title, streams.as_str()?))
    });
    let mut script = String::from("ASSERT true AS 'Figures that the trace asks for';\n");
    for (number, ((_, kind, columns), title, streams)) in figures.take(MOST_FIGURES).enumerate() {
        variables.insert(format!("title{number}"), Value::Text(title.into()));
        variables.insert(format!("streams{number}"), Value::Text(streams.into()));
        let streams = format!("named_streams(:feed, :streams{number})");
        // A figure of amounts has one unit, so timers and values are drawn apart.
        let variants = match columns.strip_suffix("{measure}") {
            None => vec![format!("SELECT {columns} FROM {streams}")],
            Some(others) => Vec::from(["dur", "value"].map(|measure| {
                format!("SELECT {others}{measure} FROM {streams} WHERE {measure} IS NOT NULL")
            })),
        };
        for query in variants {
            script += &format!(
                "COPY ({query})\nTO STDOUT (FIGURE {kind}, TITLE :title{number}, WIDTH 920);\n"
            );
        }
    }
    script
}
