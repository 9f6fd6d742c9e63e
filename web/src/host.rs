//! The guard against DNS rebinding, by which a page from elsewhere could read a port that asks for no password.

use std::net::IpAddr;

use axum::http::header::HOST;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

/// The names that the process was told to listen on.
pub struct KnownHosts(Vec<String>);

#[derive(Debug, PartialEq, Eq)]
pub struct ForeignHost;

impl KnownHosts {
    pub fn new(hosts: &[String]) -> Self {
        Self(hosts.iter().map(|host| host.trim_start_matches('-').to_ascii_lowercase()).collect())
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<(), ForeignHost> {
        // A browser always sends one.
        let Some(header) = headers.get(HOST) else { return Ok(()) };
        let authority = Authority::try_from(header.as_bytes()).map_err(|_| ForeignHost)?;
        let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        // Nobody can register an address, or a name without a dot.
        let is_known = name.parse::<IpAddr>().is_ok() || !name.contains('.') || self.0.contains(&name);
        if is_known { Ok(()) } else { Err(ForeignHost) }
    }
}

impl IntoResponse for ForeignHost {
    fn into_response(self) -> Response {
        let text = "without a password, this port answers only to an IP address, a name without dots, \
                    or the name that it listens on\n";
        (StatusCode::FORBIDDEN, text).into_response()
    }
}
