//! The SQL that ships with Tine, a folder for each event type space.

/// A folder's `functions.sql` and `report.sql`.
pub struct Pack {
    pub name: &'static str,
    pub functions: &'static str,
    pub report: &'static str,
}

macro_rules! packs {
    ($($name:literal),*) => {
        &[$(Pack {
            name: $name,
            functions: include_str!(concat!("../", $name, "/functions.sql")),
            report: include_str!(concat!("../", $name, "/report.sql")),
        }),*]
    };
}

/// In the order of a report's chapters.
pub static PACKS: &[Pack] = packs![
    "tuningfork",
    "collectors",
    "linux",
    "threads",
    "pytorch",
    "otlp",
    "generic"
];

/// The classic figures. Each is one `COPY … (FIGURE …)` statement over the demo's feeds.
pub fn tuningfork_figures() -> impl Iterator<Item = &'static str> {
    [
        include_str!("../tuningfork/figure1.sql"),
        include_str!("../tuningfork/figure2.sql"),
        include_str!("../tuningfork/figure3.sql"),
        include_str!("../tuningfork/mmu.sql"),
    ]
    .into_iter()
}
