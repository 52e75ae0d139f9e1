//! The page's files, which `explorer/build.mjs` makes.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use rand::distr::{Alphanumeric, SampleString};

use super::Shared;

fn html(template: &str, token: &str) -> Response {
    // The editor adds a style sheet of its own.
    let nonce = Alphanumeric.sample_string(&mut rand::rng(), 24);
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; \
         connect-src 'self'; font-src 'self'; img-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    );
    let headers = [
        (CONTENT_TYPE, "text/html; charset=utf-8"),
        (CONTENT_SECURITY_POLICY, &policy),
    ];
    (
        headers,
        template
            .replace("{token}", token)
            .replace("{nonce}", &nonce),
    )
        .into_response()
}

pub(super) async fn index(explorer: Shared) -> Response {
    html(include_str!("../../page/index.html"), &explorer.token)
}

pub(super) async fn file(explorer: Shared, Path(name): Path<String>) -> Response {
    let (kind, bytes): (_, &[u8]) = match &*name {
        "help" => return html(include_str!("../../page/help.html"), &explorer.token),
        "explorer.js" => ("text/javascript", include_bytes!("../../page/explorer.js")),
        "explorer.css" => ("text/css", include_bytes!("../../page/explorer.css")),
        "icon.svg" => ("image/svg+xml", include_bytes!("../../page/icon.svg")),
        "figures.woff2" => ("font/woff2", tine_figures::WEB_FONT),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    ([(CONTENT_TYPE, kind)], bytes).into_response()
}
