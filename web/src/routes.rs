//! The paths, and which of them need credentials.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};

use crate::access::{Gate, Refusal, Viewer};
use crate::dashboard::{self, Survey};
use crate::health::{self, Outcome};
use crate::latest::Latest;
use crate::server::Entrance;
use crate::sight::Sight;
use crate::subject::{Process, in_time};
use crate::{Exposition, metrics};

/// How long an open dashboard goes by one login, so that its viewers cost the process no more than one.
const LOGIN_TOLERANCE: Duration = Duration::from_secs(3);

struct Site {
    process: Arc<Process>,
    gate: Gate,
    readiness: Latest<Outcome>,
    metrics: Latest<Exposition>,
    survey: Survey,
}

type Shared = State<Arc<Site>>;

pub(crate) fn all(process: Process) -> Router {
    let (gate, process) = (Gate::new(&process.hosts), Arc::new(process));
    let (survey, readiness, metrics) = (Survey::new(process.clone()), Latest::default(), Latest::default());
    let site = Arc::new(Site { process, gate, readiness, metrics, survey });
    dashboard::files()
        .route("/api/cluster", get(cluster))
        .route("/api/hot-keys", get(hot_keys))
        .route("/metrics", get(scrape))
        .route_layer(from_fn_with_state(site.clone(), guard))
        .route("/healthz", get(async || pronounce(health::liveness())))
        .route("/readyz", get(readyz))
        .fallback(async || (StatusCode::NOT_FOUND, "there are /, /metrics, /healthz and /readyz\n"))
        .with_state(site)
}

async fn guard(
    State(site): Shared,
    Extension(Entrance(entrance)): Extension<Entrance>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let tolerance =
        if matches!(request.uri().path(), "/" | "/metrics") { Duration::ZERO } else { LOGIN_TOLERANCE };
    let viewer = site.gate.admit(&site.process, entrance, request.headers(), tolerance).await?;
    request.extensions_mut().insert(viewer);
    Ok(next.run(request).await)
}

fn pronounce(outcome: Outcome) -> (StatusCode, String) {
    match outcome {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    }
}

async fn readyz(State(site): Shared) -> impl IntoResponse {
    pronounce(site.readiness.get(Duration::ZERO, |_| health::readiness(&site.process)).await)
}

async fn scrape(State(site): Shared) -> Exposition {
    site.metrics.get(Duration::ZERO, |_| metrics::gather(&site.process)).await
}

async fn cluster(State(site): Shared) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], site.survey.latest().await.view.clone())
}

async fn hot_keys(State(site): Shared, Extension(viewer): Extension<Arc<Viewer>>) -> Response {
    let look =
        async |_| Arc::new(in_time(Sight::of(&viewer.user, &site.process)).await.unwrap_or(Sight::Unknown));
    let (sight, findings) = tokio::join!(viewer.sight.get(LOGIN_TOLERANCE, look), site.survey.latest());
    Json(findings.hot_keys.seen_with(&sight)).into_response()
}
