//! `INFO` and `MEMORY STATS`: the router's own process and clients, and the masters' data added up.

use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use levee_common::handshake::{LEVEE_VERSION, REDIS_VERSION};
use levee_common::number::in_units;
use levee_common::resp::Value;
use levee_common::slot::Slot;

use super::calls::Call;
use super::{Errand, Outcome};
use crate::crew::Crew;
use crate::error::Failure;
use crate::serve::Request;
use crate::session::{Busy, Mode, Session};
use crate::worker::Worker;

type Fields = Vec<(String, String)>;
/// Sections by title, in order.
type Report = Vec<(String, Fields)>;

/// The sections that say nothing of the nodes.
const OWN: [&str; 3] = ["Server", "Clients", "Cluster"];

/// Of one thread, and added up over all.
fn counts(worker: &mut Worker) -> [(&'static str, u64); 10] {
    let [evicted, too_long, too_slow] = worker.clients.overruns.fields();
    let count = |is_counted: fn(&Session) -> bool| {
        worker.clients.iter().filter(|client| is_counted(&client.conversation.session)).count() as u64
    };
    [
        ("connected_clients", count(|_| true)),
        ("blocked_clients", count(|session| session.busy == Some(Busy::Blocked))),
        ("tracking_clients", count(|session| session.tracker.is_some())),
        ("pubsub_clients", count(|session| session.mode.contains(Mode::SUBSCRIBED))),
        ("watching_clients", count(|session| session.transaction.is_watching())),
        ("total_commands_processed", worker.dispatcher.commands),
        ("near_cache_hits", worker.dispatcher.near.hits),
        evicted,
        too_long,
        too_slow,
    ]
}

fn own_report(crew: &Crew, counts: &[(&str, u64)], shards: usize, reporting: usize) -> Report {
    let section = |title: &str, fields: &[(&str, &dyn ToString)], counts: &[(&str, u64)]| {
        let fields = fields.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        (
            title.into(),
            counts.iter().map(|(name, count)| (name.to_string(), count.to_string())).chain(fields).collect(),
        )
    };
    let (uptime, (of_clients, of_requests)) = (crew.started.elapsed().as_secs(), counts.split_at(5));
    let server: &[(&str, &dyn ToString)] = &[
        ("redis_version", &REDIS_VERSION),
        ("redis_git_sha1", &"00000000"),
        ("levee_version", &LEVEE_VERSION),
        ("levee_role", &"router"),
        ("redis_mode", &"standalone"),
        ("os", &std::env::consts::OS),
        ("arch_bits", &usize::BITS),
        ("process_id", &std::process::id()),
        ("run_id", &crew.run_id),
        ("tcp_port", &crew.address.port()),
        ("http_port", &crew.settings.open_http_port),
        ("server_time_usec", &SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()),
        ("uptime_in_seconds", &uptime),
        ("uptime_in_days", &(uptime / 86_400)),
        ("router_threads", &crew.settings.threads),
    ];
    let stats: &[(&str, &dyn ToString)] = &[
        ("total_connections_received", &crew.connections.load(Relaxed)),
        ("rejected_connections", &crew.rejections.load(Relaxed)),
        ("shards", &shards),
        ("shards_reporting", &reporting),
    ];
    vec![
        section("Server", server, &[]),
        section("Clients", &[("maxclients", &crew.settings.max_clients)], of_clients),
        // Clients would wait for all of the data, though the router serves what is loaded.
        section("Persistence", &[("loading", &0)], &[]),
        section("Stats", stats, of_requests),
        section("Replication", &[("role", &"master")], &[]),
        section("Cluster", &[("cluster_enabled", &0)], &[]),
    ]
}

impl Errand {
    pub async fn info(&self, request: Request<'_>) -> Outcome {
        let wanted = &request.words[1..];
        let is_named = |title: &str| wanted.iter().any(|word| word.eq_ignore_ascii_case(title.as_bytes()));
        let wants_usual = wanted.is_empty() || ["default", "all", "everything"].into_iter().any(is_named);
        let is_own = |word: &&[u8]| OWN.iter().any(|title| word.eq_ignore_ascii_case(title.as_bytes()));
        let replies = match !wants_usual && wanted.iter().all(is_own) {
            true => Vec::new(),
            false => self.ask_well_masters(Call::of(request, Slot::default())).await?,
        };
        let (mut report, mut reporting) = (Report::new(), 0);
        for reply in &replies {
            if let Ok(Some((Value::Bulk(text), _))) = Value::decode(reply) {
                add_report(&mut report, &String::from_utf8_lossy(text));
                reporting += 1;
            }
        }
        let by_thread = self.ask_all(counts).await?;
        let totals: [_; 10] =
            std::array::from_fn(|at| (by_thread[0][at].0, by_thread.iter().map(|it| it[at].1).sum()));
        let own =
            self.with(|shared, _| own_report(&shared.crew, &totals, shared.routes.shards.len(), reporting))?;
        for (title, fields) in own.into_iter().filter(|(title, _)| wants_usual || is_named(title)) {
            let section = entry(&mut report, &title);
            let is_kept = |name: &str| {
                !OWN.contains(&&*title) && (title != "Replication" || name == "connected_slaves")
            };
            section.retain(|(name, _)| is_kept(name) && fields.iter().all(|(own, _)| own != name));
            section.splice(..0, fields);
        }
        self.write(|reply| reply.text(render(&report)))
    }

    pub async fn memory_stats(&self, request: Request<'_>) -> Outcome {
        let mut totals: Vec<(String, i64)> = Vec::new();
        for reply in self.ask_every_shard(Call::of(request, Slot::default())).await? {
            let reply = Failure::check(reply)?;
            let (figures, _) = Value::decode(&reply).ok().flatten().ok_or(Failure::Unmergeable)?;
            for pair in figures.items().unwrap_or_default().chunks(2) {
                if let [Value::Bulk(name), Value::Integer(figure)] = pair {
                    *entry(&mut totals, &String::from_utf8_lossy(name)) += figure;
                }
            }
        }
        let each = entry(&mut totals, "dataset.bytes").checked_div(*entry(&mut totals, "keys.count"));
        *entry(&mut totals, "keys.bytes-per-key") = each.unwrap_or(0);
        self.write(|reply| {
            reply.map(totals.len());
            for (name, figure) in totals {
                reply.bulk(name);
                reply.integer(figure);
            }
        })
    }
}

fn entry<'a, T: Default>(list: &'a mut Vec<(String, T)>, name: &str) -> &'a mut T {
    let at = list.iter().position(|(listed, _)| listed == name).unwrap_or_else(|| {
        list.push((name.into(), T::default()));
        list.len() - 1
    });
    &mut list[at].1
}

fn add_report(report: &mut Report, text: &str) {
    for section in text.split("# ").skip(1) {
        let mut lines = section.lines();
        let title = lines.next().unwrap_or_default();
        let fields = entry(report, title);
        for (name, value) in lines.filter_map(|line| line.split_once(':')) {
            let total = entry(fields, name);
            *total = if total.is_empty() { value.into() } else { combine(title, name, total, value) };
        }
    }
}

/// Two shards' values of one field as one.
fn combine(title: &str, name: &str, left: &str, right: &str) -> String {
    if left.contains('=') {
        return combine_lists(left, right);
    }
    let (Ok(a), Ok(b)) = (left.parse::<f64>(), right.parse::<f64>()) else {
        return if right == "err" { right } else { left }.into();
    };
    let is_extensive =
        title != "Persistence" || ["_size", "_bytes", "_since_last_save"].iter().any(|it| name.ends_with(it));
    let total = match name {
        "connected_slaves" | "rdb_last_save_time" => a.min(b),
        _ if !is_extensive || name.ends_with("_max") || name.ends_with("_ratio") => a.max(b),
        _ => a + b,
    };
    like(left, total)
}

/// Lists such as `keys=2,expires=1,avg_ttl=50`.
fn combine_lists(left: &str, right: &str) -> String {
    let figures = |list: &str, name: &str| -> Option<f64> {
        list.split(',').find_map(|item| item.strip_prefix(name)?.strip_prefix('='))?.parse().ok()
    };
    let items = left.split(',').filter_map(|item| item.split_once('=')).map(|(name, text)| {
        let weight = match name {
            "avg_ttl" => Some("expires"),
            "usec_per_call" => Some("calls"),
            _ => None,
        };
        let weight_in = |list| weight.and_then(|weight| figures(list, weight));
        match (figures(left, name).zip(figures(right, name)), weight_in(left).zip(weight_in(right))) {
            (Some((a, b)), Some((m, n))) => {
                format!("{name}={}", like(text, (a * m + b * n) / (m + n).max(1.0)))
            }
            (Some((a, b)), None) => format!("{name}={}", like(text, a + b)),
            (None, _) => format!("{name}={text}"),
        }
    });
    Vec::from_iter(items).join(",")
}

/// A number with as many decimals as `model`.
fn like(model: &str, number: f64) -> String {
    format!("{number:.*}", model.split_once('.').map_or(0, |(_, decimals)| decimals.len()))
}

fn render(report: &Report) -> String {
    let mut text = String::new();
    for (title, fields) in report {
        text += &format!("{}# {title}\r\n", if text.is_empty() { "" } else { "\r\n" });
        for (name, value) in fields {
            let exact =
                name.strip_suffix("_human").and_then(|exact| fields.iter().find(|(name, _)| name == exact));
            let human = exact.and_then(|(_, bytes)| bytes.parse().ok()).map(in_units);
            _ = write!(text, "{name}:{}\r\n", human.as_ref().unwrap_or(value));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shards_reports_add_up() {
        let shard = |memory: u32, status: &str, keyspace: &str| {
            format!(
                "# Memory\r\nused_memory:{memory}\r\nused_memory_human:{}\r\n\r\n# Persistence\r\naof_enabled:1\r\n\
                 aof_last_write_status:{status}\r\n\r\n# Keyspace\r\ndb0:{keyspace}\r\n",
                in_units(memory as usize)
            )
        };
        let mut report = Report::new();
        add_report(&mut report, &shard(1024, "ok", "keys=5,expires=1,avg_ttl=100"));
        add_report(&mut report, &shard(2048, "err", "keys=7,expires=3,avg_ttl=500"));
        assert_eq!(render(&report), shard(3072, "err", "keys=12,expires=4,avg_ttl=400"));
    }
}
