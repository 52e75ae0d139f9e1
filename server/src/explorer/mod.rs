//! The explorer's page, and the routes that it calls. None has more rights than the user `tine`.

mod failure;
mod feeds;
mod frames;
mod page;
mod sql;
mod upload;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use tine_engine::explore::KeptResults;
use tine_engine::{Access, Engine, Session};

use self::failure::Result;
use self::frames::Panels;
use crate::lanes::Lanes;

struct Explorer {
    engine: Arc<Engine>,
    token: String,
    lanes: Lanes,
    kept: KeptResults,
    panels: Panels,
}

type Shared = axum::extract::State<Arc<Explorer>>;

impl Explorer {
    /// Works in a new session, on threads of its own, until done or until the client hangs up.
    async fn in_session<T, F>(&self, access: Access, work: impl FnOnce(Session) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = tine_engine::Result<T>> + Send + 'static,
    {
        let work = work(self.engine.session(access));
        Ok(self
            .lanes
            .spawn(work)
            .await
            .map_err(tine_engine::Error::from)??)
    }
}

pub(crate) fn routes(engine: Arc<Engine>, token: &str) -> Router {
    let explorer = Explorer {
        kept: KeptResults::new(&engine),
        panels: Panels::new(&engine),
        engine,
        token: token.to_owned(),
        lanes: Lanes::default(),
    };
    Router::new()
        .route("/", get(page::index))
        .route("/{file}", get(page::file))
        .route("/api/feeds", get(feeds::list))
        .route("/api/outline", get(feeds::outline))
        .route("/api/predefined", get(feeds::predefined))
        .route("/api/catalog", get(feeds::catalog))
        .route("/api/sql", post(sql::run))
        .route("/api/rows", post(sql::export))
        .route("/api/frame", post(frames::draw))
        .route("/api/hit", post(frames::hit))
        .route("/api/export", post(frames::export))
        .route("/api/upload", post(upload::receive))
        .with_state(Arc::new(explorer))
}
