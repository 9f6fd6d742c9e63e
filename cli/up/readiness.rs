//! Asks each process whether it serves, as a client would.

use std::num::NonZeroU16;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use levee_common::net::Dialer;
use tokio::time::{sleep, timeout};
use tracing::info;

use super::plan::{Role, Service};

const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

/// Has no deadline, since members on other machines may be started at any time.
///
/// Returns the HTTP port that each has opened.
pub async fn wait_for_all(started: &[(&Service, u32)], dialer: &Dialer) -> Vec<Option<NonZeroU16>> {
    let (mut last_report, mut http_ports) = (Instant::now(), Vec::new());
    for &(service, pid) in started {
        loop {
            let reason = match timeout(PROBE_TIMEOUT, probe(service, pid, dialer)).await {
                Ok(Ok(http_port)) => break http_ports.push(http_port),
                Ok(Err(error)) => error.to_string(),
                Err(_) => "no answer yet".into(),
            };
            if last_report.elapsed() >= REPORT_INTERVAL {
                info!("waiting for {} at {}: {reason}", service.name, service.address);
                last_report = Instant::now();
            }
            sleep(RETRY_INTERVAL).await;
        }
    }
    http_ports
}

async fn probe(service: &Service, pid: u32, dialer: &Dialer) -> Result<Option<NonZeroU16>> {
    let mut client = dialer.open(&service.address).await?;
    let (question, expected): (&[&str], _) = match service.role {
        Role::Router => (&["PING"], "PONG"),
        _ => (&["CLUSTER", "INFO"], "cluster_state:ok"),
    };
    let answer = client.text(question).await?;
    ensure!(
        answer.lines().any(|line| line == expected),
        "the cluster forms once all its members are running"
    );
    if let Role::Master { .. } | Role::Replica { .. } = service.role {
        let replication = client.text(&["INFO", "replication"]).await?;
        ensure!(!replication.contains("master_link_status:down"), "it has yet to catch up with its master");
    }
    // Another cluster may have won the race for this port.
    let (server, own_id) = (client.text(&["INFO", "server"]).await?, format!("process_id:{pid}"));
    ensure!(server.lines().any(|line| line == own_id), "another process answers there");
    Ok(server.lines().find_map(|line| line.strip_prefix("http_port:")?.parse().ok()))
}
