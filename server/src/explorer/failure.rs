//! An error as the page gets it.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tine_engine::Error;

pub(super) type Result<T> = std::result::Result<T, Failure>;

pub(super) struct Failure(Error);

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl Failure {
    pub fn to_json(&self) -> Value {
        let Error {
            message,
            help,
            position,
            ..
        } = &self.0;
        json!({ "message": message, "help": help, "position": position })
    }
}

impl IntoResponse for Failure {
    /// A query that fails is an answer like any other, which a browser should not log as a fault.
    fn into_response(self) -> Response {
        (
            StatusCode::OK,
            [("tine-failed", "true")],
            Json(self.to_json()),
        )
            .into_response()
    }
}
