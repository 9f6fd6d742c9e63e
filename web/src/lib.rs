//! The HTTP port, on a thread of its own.

mod exposition;
mod host;
mod listener;
mod server;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::routing::get;

pub use self::exposition::{Exposition, Family, Kind};
use self::host::KnownHosts;
pub use self::listener::{Listener, WebError};

/// Serves `/metrics` and `/healthz` for a process that has no clients, and so no credentials to ask for.
///
/// `describe` is called for each scrape, on another thread.
pub fn serve_metrics(
    host: &str,
    port: u16,
    describe: impl Fn(&mut Exposition) + Send + Sync + 'static,
) -> Result<(), WebError> {
    let hosts = [host.to_owned()];
    let shared = Arc::new((KnownHosts::new(&hosts), describe));
    let metrics = async move |headers: HeaderMap| {
        let ((known, describe), mut page) = (&*shared, Exposition::default());
        known.check(&headers).map(|()| {
            describe(&mut page);
            page
        })
    };
    let routes = Router::new().route("/metrics", get(metrics)).route("/healthz", get(async || "ok\n"));
    server::spawn(Listener::bind(&hosts, port)?, None, routes)
}
