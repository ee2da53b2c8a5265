//! Who gets in. The token is made at the start and lives only in memory. It is no cookie, since a browser would
//! also send that to whatever an agent serves on another port of this machine.

use crate::model::Error;
use crate::sys::text;
use anyhow::{Result, ensure};
use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use std::sync::Arc;
use subtle::ConstantTimeEq;

const LOOPBACK: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];
const FRAMES: &str = "/frame/";
const HEADERS: [(header::HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_DNS_PREFETCH_CONTROL, "off"),
];

pub struct Guard {
    token: String,
    /// The names that the person reaches it by, beside loopback's.
    hosts: Vec<String>,
}

#[derive(Deserialize)]
struct Credentials {
    token: String,
}

impl Guard {
    pub fn new(hosts: Vec<String>) -> Result<Self> {
        for host in &hosts {
            let is_a_name = host.parse::<Authority>().is_ok_and(|authority| authority.host() == host);
            ensure!(
                is_a_name,
                Error::usage(
                    format!("`{}` is not a host's name", text::line(host, 100)),
                    "give it without a scheme or port"
                )
            );
        }
        Ok(Self { token: uuid::Uuid::new_v4().simple().to_string(), hosts })
    }

    pub fn addresses(&self, port: u16) -> impl Iterator<Item = String> {
        let origins = [format!("http://127.0.0.1:{port}")]
            .into_iter()
            .chain(self.hosts.iter().map(|host| format!("https://{host}")));
        origins.map(|origin| format!("{origin}/?token={}", self.token))
    }

    /// A frame holds an agent's HTML, so its address has a token that opens nothing else.
    pub fn token_for(&self, path: &str) -> String {
        if path.starts_with(FRAMES) { text::sha256(format!("{path} {}", self.token)) } else { self.token.clone() }
    }

    fn check(&self, request: &Request) -> Result<(), (StatusCode, &'static str)> {
        let value = |name| request.headers().get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
        let (host, path) = (value(header::HOST).unwrap_or_default(), request.uri().path());
        let mut known = LOOPBACK.into_iter().chain(self.hosts.iter().map(String::as_str));
        if !host.parse::<Authority>().is_ok_and(|host| known.any(|name| name.eq_ignore_ascii_case(host.host()))) {
            return Err((StatusCode::FORBIDDEN, "Orca does not know this host name. Run `orca web --host NAME`."));
        }
        // A sandboxed frame has no origin.
        let is_own = |origin: &str| {
            origin.split_once("://").map_or(origin == "null" && path.starts_with(FRAMES), |(_, own)| own == host)
        };
        if !value(header::ORIGIN).is_none_or(is_own) {
            return Err((StatusCode::FORBIDDEN, "Orca takes no request from another site."));
        }
        let in_address = || Query::<Credentials>::try_from_uri(request.uri()).ok().map(|given| given.0.token);
        let given = value(header::AUTHORIZATION)
            .and_then(|value| value.strip_prefix("Bearer "))
            .map(String::from)
            .or_else(in_address);
        match given.unwrap_or_default().as_bytes().ct_eq(self.token_for(path).as_bytes()).into() {
            true => Ok(()),
            false => Err((StatusCode::UNAUTHORIZED, "Open the address that `orca web` printed, with its token.")),
        }
    }
}

pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    match guard.check(&request) {
        Ok(()) => (HEADERS, next.run(request).await).into_response(),
        Err(refusal) => (HEADERS, refusal).into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_host_its_own_origin_and_the_right_token_get_in() {
        let guard = Guard::new(vec!["desk.example".into()]).unwrap();
        let (token, of_frame) = (&*guard.token, &*guard.token_for("/frame/t/1"));
        for (path, given, host, origin, wanted) in [
            ("/", token, "127.0.0.1:1", None, 200),
            ("/", token, "localhost:9000", Some("http://localhost:9000"), 200),
            ("/", token, "Desk.example", None, 200),
            ("/", "", "127.0.0.1:1", None, 401),
            ("/", &token[1..], "127.0.0.1:1", None, 401),
            ("/", token, "localhost.example", None, 403),
            ("/", token, "", None, 403),
            ("/", token, "localhost:1", Some("http://localhost:2"), 403),
            ("/api/t/act", token, "localhost:1", Some("null"), 403),
            ("/frame/t/1", of_frame, "localhost:1", Some("null"), 200),
            ("/frame/t/2", of_frame, "localhost:1", None, 401),
            ("/api/board", of_frame, "localhost:1", None, 401),
        ] {
            let request = Request::get(format!("{path}?token={given}")).header("host", host);
            let request = origin.into_iter().fold(request, |request, origin| request.header("origin", origin));
            let status =
                guard.check(&request.body(().into()).unwrap()).map_or_else(|(status, _)| status.as_u16(), |()| 200);
            assert_eq!(status, wanted, "{path} {host} {origin:?}");
        }
    }
}
