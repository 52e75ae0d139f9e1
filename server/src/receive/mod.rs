//! Takes traces over HTTP.

use std::sync::Arc;

use axum::Router;
use tine_engine::Engine;

/// The routes under `/v1`, which ask for the owner's password themselves.
pub(crate) fn routes(_engine: Arc<Engine>, _password: &str) -> Router {
    Router::new()
}
