//! Who may ask: the token of the printed URL, and no page of another site.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

pub(super) struct Guard {
    pub token: String,
    /// With no certificate to vouch for a name, any name but loopback's is another site's.
    pub loopback: bool,
}

fn text(request: &Request, name: HeaderName) -> Option<&str> {
    let value = request.headers().get(name)?;
    Some(value.to_str().unwrap_or_default())
}

/// No cookie stands in for the token, since a browser shares cookies among a host's ports.
pub(super) async fn needs_token(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let bearer = text(&request, header::AUTHORIZATION).and_then(|it| it.strip_prefix("Bearer "));
    let mut pairs = request.uri().query().unwrap_or_default().split('&');
    let given = bearer.or_else(|| pairs.find_map(|pair| pair.strip_prefix("token=")));
    if given.is_some_and(|given| given.as_bytes().ct_eq(guard.token.as_bytes()).into()) {
        return next.run(request).await;
    }
    let help = "The token is missing or out of date. Open the URL that tine serve printed.\n";
    let scheme = [(header::WWW_AUTHENTICATE, "Bearer")];
    (StatusCode::UNAUTHORIZED, scheme, help).into_response()
}

fn is_loopback(host: &Authority) -> bool {
    let name = host.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

pub(super) async fn same_site(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let host = text(&request, header::HOST).and_then(|host| host.parse::<Authority>().ok());
    let is_own = |origin: &str| {
        (origin.parse::<Uri>()).is_ok_and(|origin| origin.authority() == host.as_ref())
    };
    let refusal = match &host {
        None => Some("The request names no host.\n"),
        Some(host) if guard.loopback && !is_loopback(host) => {
            Some("This server answers only to localhost and its addresses.\n")
        }
        _ if !text(&request, header::ORIGIN).is_none_or(is_own) => {
            Some("Pages of other sites may not use this server.\n")
        }
        _ => None,
    };
    let mut response = match refusal {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; frame-ancestors 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        let headers = response.headers_mut();
        headers
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}
