//! Who may look: whoever could log in to the process with the same credentials and run `INFO`.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use levee_common::acl::DEFAULT_USER;
use levee_common::net::{LinkError, Login};
use ring::digest::{SHA256, digest};
use tokio::sync::Semaphore;

use crate::host::{ForeignHost, KnownHosts};
use crate::latest::Latest;
use crate::sight::Sight;
use crate::subject::{Process, in_time};

/// How long a verdict stands while the process cannot be asked again, which is when one most wants to look.
const GRACE: Duration = Duration::from_secs(60);
const MAX_VIEWERS: usize = 256;
/// Each takes one of the process's client seats, and two of its descriptors.
static LOGINS: Semaphore = Semaphore::const_new(4);

/// The address that they came to, and a digest of their credentials.
type ViewerKey = (IpAddr, Vec<u8>);

pub struct Gate {
    known_hosts: KnownHosts,
    viewers: Mutex<HashMap<ViewerKey, Arc<Viewer>>>,
}

/// All who give the same credentials.
pub struct Viewer {
    pub user: String,
    pub sight: Latest<Arc<Sight>>,
    verdict: Latest<(Instant, Result<(), Refusal>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Unidentified,
    Forbidden(&'static str),
    Unavailable(String),
    ForeignHost,
}

impl Gate {
    pub fn new(hosts: &[String]) -> Self {
        Self { known_hosts: KnownHosts::new(hosts), viewers: Mutex::default() }
    }

    /// Goes by a login that is at most `tolerance` old.
    pub async fn admit(
        &self,
        process: &Process,
        entrance: IpAddr,
        headers: &HeaderMap,
        tolerance: Duration,
    ) -> Result<Arc<Viewer>, Refusal> {
        let login =
            headers.get(AUTHORIZATION).map(|header| basic(header.as_bytes()).ok_or(Refusal::Unidentified));
        let login = login.transpose()?;
        // Credentials prove nothing while the default user takes any password. A certificate vouches for the name.
        if process.trust.tls.is_none() && self.known_hosts.check(headers).is_err() {
            match self.check(process, entrance, None, tolerance).await {
                Ok(_) => return Err(Refusal::ForeignHost),
                Err(Refusal::Unidentified) if login.is_some() => {}
                Err(refusal) => return Err(refusal),
            }
        }
        self.check(process, entrance, login, tolerance).await
    }

    async fn check(
        &self,
        process: &Process,
        entrance: IpAddr,
        login: Option<Login>,
        tolerance: Duration,
    ) -> Result<Arc<Viewer>, Refusal> {
        let viewer = self.viewer(entrance, login.as_ref());
        let renew = |earlier: Option<(Instant, _)>| async move {
            match (try_out(process, entrance, login).await, earlier) {
                (
                    Err(Refusal::Unavailable(_)),
                    Some((at, verdict @ (Ok(()) | Err(Refusal::Unidentified)))),
                ) if at.elapsed() < GRACE => (at, verdict),
                (verdict, _) => (Instant::now(), verdict),
            }
        };
        viewer.verdict.get(tolerance, renew).await.1.map(|()| viewer)
    }

    fn viewer(&self, entrance: IpAddr, login: Option<&Login>) -> Arc<Viewer> {
        let user = login.and_then(|login| login.user.as_deref()).unwrap_or(DEFAULT_USER);
        let proof = login.map(|login| digest(&SHA256, format!("{user}:{}", login.password).as_bytes()));
        let key = (entrance, proof.map(|proof| proof.as_ref().to_vec()).unwrap_or_default());
        let mut viewers = self.viewers.lock().expect("a panic ends the process");
        if viewers.len() >= MAX_VIEWERS && !viewers.contains_key(&key) {
            viewers.clear();
        }
        let new =
            || Arc::new(Viewer { user: user.into(), sight: Latest::default(), verdict: Latest::default() });
        viewers.entry(key).or_insert_with(new).clone()
    }
}

/// An empty name stands for the default user.
fn basic(header: &[u8]) -> Option<Login> {
    let (scheme, encoded) = str::from_utf8(header).ok()?.split_once(' ')?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let user = if user.is_empty() { DEFAULT_USER } else { user };
    Some(Login { user: Some(user.into()), password: password.into() })
}

async fn try_out(process: &Process, entrance: IpAddr, login: Option<Login>) -> Result<(), Refusal> {
    if process.awaits_cluster() {
        return Err(Refusal::Unavailable("the router is waiting for the cluster to form".into()));
    }
    let is_anonymous = login.is_none();
    let attempt = in_time(async {
        let _turn = LOGINS.acquire().await;
        process.log_in(entrance, login).await?.text(&["INFO", "cluster"]).await
    });
    let Err(error) = attempt.await else { return Ok(()) };
    let code = if let LinkError::Refused(text) = &error { text.split(' ').next() } else { None };
    Err(match code {
        Some("NOPERM") if !is_anonymous => Refusal::Forbidden("this user may not run INFO"),
        Some("NOAUTH" | "WRONGPASS" | "NOPERM") => Refusal::Unidentified,
        Some("DENIED") => Refusal::Forbidden("in protected mode, only this machine is served"),
        _ => Refusal::Unavailable(format!("the process cannot check credentials: {error}")),
    })
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::Unidentified => {
                let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="Levee", charset="UTF-8""#)];
                let text = "give the name and password of a user who may run INFO\n";
                (StatusCode::UNAUTHORIZED, challenge, text).into_response()
            }
            Self::Forbidden(reason) => (StatusCode::FORBIDDEN, format!("{reason}\n")).into_response(),
            Self::Unavailable(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n").into_response(),
            Self::ForeignHost => ForeignHost.into_response(),
        }
    }
}
