//! The HTTP port: metrics, health checks and the dashboard, on a thread of its own.
//!
//! It learns what it shows as a client would, and only when asked, so the threads that serve clients know nothing of it.

mod access;
mod dashboard;
mod exposition;
mod health;
mod host;
mod latest;
mod listener;
mod metrics;
mod reading;
mod routes;
mod server;
mod sight;
mod subject;

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::routing::get;
use levee_common::net::Tls;

pub use self::exposition::{Exposition, Family, Kind};
use self::host::KnownHosts;
pub use self::listener::{Listener, WebError};
pub use self::metrics::describe;
pub use self::reading::Reading;
pub use self::subject::{Part, Subject};

/// Serves everything about a node or a router, until the process ends.
pub fn serve(listener: Listener, subject: Subject) -> Result<(), WebError> {
    let tls = subject.trust.tls.as_ref().map(Tls::server).transpose()?.cloned();
    let routes = routes::all(subject.at(listener.local_address()));
    server::spawn(listener, tls, routes)
}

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
