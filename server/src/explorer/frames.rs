//! Draws the page's figures, and keeps each one's last scene to say what is under the pointer.

use std::sync::Arc;

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};
use tine_engine::explore::Frame;
use tine_engine::{Access, Engine, Error, ErrorKind, Figure};
use tine_figures::view::{Exact, Steady, View};
use tine_figures::{Format, Scene};

use super::{Result, Shared};

/// About how many times as much memory a scene takes as what is sent of it.
const SCENE_FACTOR: u64 = 12;
const LEAST_KEPT_BYTES: usize = 32 << 20;

#[derive(Clone)]
struct Panel {
    /// The kind, the query and the edition.
    shows: [String; 3],
    steady: Arc<Steady>,
    scene: Arc<Scene>,
    sent_bytes: usize,
}

#[derive(Clone)]
struct Bytes;

impl quick_cache::Weighter<String, Panel> for Bytes {
    fn weight(&self, _: &String, panel: &Panel) -> u64 {
        SCENE_FACTOR * (panel.sent_bytes as u64 + 4096)
    }
}

/// Of all open pages. One that is forgotten has no tooltips until it is drawn again.
pub(super) struct Panels(quick_cache::sync::Cache<String, Panel, Bytes>);

impl Panels {
    pub fn new(engine: &Engine) -> Self {
        let bytes = (engine.memory() / 32).clamp(LEAST_KEPT_BYTES, 16 * LEAST_KEPT_BYTES);
        Self(quick_cache::sync::Cache::with_weighter(
            16,
            bytes as u64,
            Bytes,
        ))
    }
}

#[derive(Deserialize)]
pub(super) struct Asked {
    panel: String,
    kind: String,
    sql: String,
    options: Vec<(String, Option<String>)>,
    window: Option<(Exact, Exact)>,
    view: View,
    /// Changes when a feed is replaced or closed, so that its threads may be others.
    #[serde(default)]
    edition: String,
    #[serde(default)]
    dark: bool,
    /// Of an export.
    #[serde(default)]
    format: String,
}

impl Asked {
    async fn draw(self, explorer: &Shared, is_probed: bool) -> Result<Panel> {
        let figure = Figure::new(&self.kind, self.options)?;
        let shows = [self.kind, self.sql.clone(), self.edition];
        let before = explorer
            .panels
            .0
            .get(&self.panel)
            .filter(|it| it.shows == shows);
        let steady = before.map(|it| it.steady).unwrap_or_default();
        let frame = Frame {
            figure,
            sql: self.sql,
            window: self.window.map(|(start, end)| (start.0, end.0)),
            view: View {
                steady: Arc::clone(&steady),
                is_probed,
                ..self.view
            },
        };
        let shared = Arc::clone(explorer);
        let scene = explorer.in_session(Access::ReadOnly, |mut session| async move {
            session.draw_frame(frame, &shared.kept).await
        });
        Ok(Panel {
            shows,
            steady,
            scene: Arc::new(scene.await?),
            sent_bytes: 0,
        })
    }
}

pub(super) async fn draw(explorer: Shared, Json(asked): Json<Asked>) -> Result<Vec<u8>> {
    let (name, is_dark) = (asked.panel.clone(), asked.dark);
    let panel = asked.draw(&explorer, true).await?;
    let bytes = panel.scene.for_screen(is_dark);
    explorer.panels.0.insert(
        name,
        Panel {
            sent_bytes: bytes.len(),
            ..panel
        },
    );
    Ok(bytes)
}

pub(super) async fn export(explorer: Shared, Json(asked): Json<Asked>) -> Result<Vec<u8>> {
    let format = Format::from_extension(&asked.format).ok_or_else(|| {
        Error::new(
            ErrorKind::InvalidQuery,
            "the format is not svg, png, pdf or html",
        )
    })?;
    let scene = asked.draw(&explorer, false).await?.scene;
    Ok(tokio::task::spawn_blocking(move || scene.render(format)).await??)
}

#[derive(Deserialize)]
pub(super) struct Place {
    panel: String,
    at: (f64, f64),
    /// The other corner of a rectangle.
    to: Option<(f64, f64)>,
}

pub(super) async fn hit(explorer: Shared, place: Json<Place>) -> Json<Value> {
    let scene = explorer.panels.0.get(&place.panel).map(|panel| panel.scene);
    Json(match place.to {
        Some(corner) => json!(scene.map_or_else(Vec::new, |scene| scene.within(place.at, corner))),
        None => json!(scene.and_then(|scene| scene.at(place.at))),
    })
}
