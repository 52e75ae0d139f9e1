//! Takes traces over HTTP. An answer of 200 means that the rows are durable.

mod otlp;
mod streamed;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use subtle::ConstantTimeEq;
use tine_engine::{Engine, Error, ErrorKind};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::OWNER;

/// OTLP requests are held whole, so this bounds their memory. Others wait for a while.
const REQUESTS_AT_ONCE: usize = 8;
/// Each takes two threads and a few megabytes.
const STREAMS_AT_ONCE: usize = 64;
const PATIENCE: Duration = Duration::from_secs(2);
/// Slows the guessing of passwords.
const REFUSAL_DELAY: Duration = Duration::from_millis(200);

struct Receiver {
    engine: Arc<Engine>,
    requests: Arc<Semaphore>,
    streams: Arc<Semaphore>,
}

/// The routes under `/v1`, which ask for the owner's password themselves.
pub(crate) fn routes(engine: Arc<Engine>, password: &str) -> Router {
    let receiver = Receiver {
        engine,
        requests: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)),
        streams: Arc::new(Semaphore::new(STREAMS_AT_ONCE)),
    };
    Router::new()
        .route("/v1/traces", post(otlp::receive))
        .route("/v1/metrics", post(otlp::receive))
        .route("/v1/logs", post(otlp::receive))
        .route("/v1/feeds/{feed}", post(streamed::receive))
        .route("/v1/feeds/{feed}/close", post(streamed::close))
        .route_layer(from_fn_with_state(Arc::from(password), needs_password))
        .with_state(Arc::new(receiver))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

fn given_password(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, given) = text(headers, "authorization")?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let login = BASE64_STANDARD.decode(given.trim()).ok()?;
        return Some(login.strip_prefix(format!("{OWNER}:").as_bytes())?.into());
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| given.into())
}

async fn needs_password(
    State(password): State<Arc<str>>,
    request: Request,
    next: Next,
) -> Response {
    let given = given_password(request.headers());
    if given.is_some_and(|given| given.ct_eq(password.as_bytes()).into()) {
        return next.run(request).await;
    }
    tokio::time::sleep(REFUSAL_DELAY).await;
    let help = "The password is missing or wrong. Send the header Authorization: Bearer PASSWORD, \
        with the password of the user tine.\n";
    let scheme = [(header::WWW_AUTHENTICATE, "Bearer")];
    (StatusCode::UNAUTHORIZED, scheme, help).into_response()
}

/// Why a request was not taken. Senders try again after a 503, and after nothing else.
struct Refusal(StatusCode, String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::InUse | ErrorKind::AlreadyExists => StatusCode::CONFLICT,
            ErrorKind::UndefinedObject => StatusCode::NOT_FOUND,
            ErrorKind::Io | ErrorKind::OutOfMemory => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Damaged | ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self(status, error.to_string())
    }
}

impl Refusal {
    fn with_body(&self, body: impl IntoResponse) -> Response {
        let retry =
            (self.0 == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "1")]);
        (self.0, retry, body).into_response()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        self.with_body(format!("{}\n", self.1))
    }
}

async fn turn(turns: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit, Refusal> {
    let turn = tokio::time::timeout(PATIENCE, Arc::clone(turns).acquire_owned()).await;
    turn.ok().and_then(Result::ok).ok_or_else(|| {
        let why = "the server is busy, and has stored none of this; send it again";
        Refusal(StatusCode::SERVICE_UNAVAILABLE, why.into())
    })
}

/// gzip and zstd are known by their content.
fn check_encoding(headers: &HeaderMap) -> Result<(), Refusal> {
    match text(headers, "content-encoding") {
        None | Some("identity" | "gzip" | "zstd") => Ok(()),
        Some(_) => Err(Refusal(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the body must be plain, or compressed with gzip or zstd".into(),
        )),
    }
}
