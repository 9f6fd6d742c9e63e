//! The thread that speaks HTTP, and the limits on what a client can hold of it.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use axum::Router;
use axum::http::{HeaderValue, Request, header};
use axum::middleware::map_response;
use axum::response::Response;
use futures_util::future::select_all;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;

use crate::{Listener, WebError};

const MAX_CONNECTIONS: usize = 64;
/// When all seats are taken, the oldest connection loses its own at this age. So idlers cannot starve a health check.
const TENURE: Duration = Duration::from_secs(1);
const MAX_HEAD_BYTES: usize = 16 << 10;
/// For a TLS handshake, for the head of each request, and for the last response.
const PATIENCE: Duration = Duration::from_secs(5);
/// This also ends a client that does not read.
const LIFETIME: Duration = Duration::from_secs(60);
/// Gives a process that is out of file descriptors time to close some.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// The address of this machine that a request came to. Each request has it as an extension.
#[derive(Clone, Copy)]
pub struct Entrance(pub IpAddr);

/// Serves until the process ends.
pub fn spawn(listener: Listener, tls: Option<Arc<ServerConfig>>, routes: Router) -> Result<(), WebError> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(4).build()?;
    let sockets: Vec<_> = {
        let _context = runtime.enter();
        listener.sockets.into_iter().map(TcpListener::from_std).collect::<io::Result<_>>()?
    };
    let scheme = if tls.is_some() { "https" } else { "http" };
    for socket in &sockets {
        tracing::info!("serving {scheme}://{}/", socket.local_addr()?);
    }
    let serving = accept(sockets, tls.map(TlsAcceptor::from), routes.layer(map_response(protect)));
    thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(serving))?;
    Ok(())
}

async fn protect(mut response: Response) -> Response {
    response.headers_mut().extend(
        [
            (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::X_FRAME_OPTIONS, "DENY"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-store"),
            (header::HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        ]
        .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}

async fn accept(sockets: Vec<TcpListener>, tls: Option<TlsAcceptor>, routes: Router) {
    let (mut tasks, mut seats) = (JoinSet::new(), VecDeque::<(Instant, AbortHandle)>::new());
    loop {
        let (accepted, ..) = select_all(sockets.iter().map(|socket| Box::pin(socket.accept()))).await;
        let Ok((stream, _)) = accepted else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        while tasks.try_join_next().is_some() {}
        seats.retain(|(_, task)| !task.is_finished());
        if seats.len() >= MAX_CONNECTIONS
            && timeout_at(seats[0].0 + TENURE, tasks.join_next()).await.is_err()
            && let Some((_, oldest)) = seats.pop_front()
        {
            oldest.abort();
        }
        seats.push_back((Instant::now(), tasks.spawn(greet(stream, tls.clone(), routes.clone()))));
    }
}

async fn greet(stream: TcpStream, tls: Option<TlsAcceptor>, routes: Router) {
    let Ok(local) = stream.set_nodelay(true).and_then(|()| stream.local_addr()) else { return };
    let entrance = Entrance(local.ip());
    let Some(tls) = tls else { return converse(stream, entrance, routes).await };
    if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await {
        converse(stream, entrance, routes).await;
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, entrance: Entrance, routes: Router) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(entrance);
        routes.call(request)
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(MAX_HEAD_BYTES)
        .half_close(true);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if timeout(LIFETIME, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        timeout(PATIENCE, connection).await.ok();
    }
}
