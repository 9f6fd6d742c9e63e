//! `INFO` and `MEMORY STATS`: the router's own process and clients, and the masters' data added up.

use std::sync::atomic::Ordering::Relaxed;

use levee_common::clock::wall_clock;
use levee_common::monitoring::{Process, Report, Wanted};
use levee_common::resp::Value;
use levee_common::slot::Slot;

use super::calls::Call;
use super::{Errand, Outcome};
use crate::dispatch::Dispatcher;
use crate::error::Failure;
use crate::serve::Request;
use crate::session::{Busy, Mode, Session};
use crate::stats::Stats;
use crate::summary::{Summary, entry};
use crate::worker::Worker;

/// The sections that say nothing of the nodes.
const OWN: [&str; 4] = ["Server", "Clients", "Cluster", "Router"];
/// Those that are made from the nodes' records instead of their text.
const OF_CALLS: [&str; 2] = ["Commandstats", "Latencystats"];

/// The ratios in `MEMORY STATS`, each with the two sizes whose difference it is about.
const MEMORY_RATIOS: [(&str, &str, &str); 4] = [
    ("allocator-fragmentation.ratio", "allocator-fragmentation.bytes", "allocator.allocated"),
    ("allocator-rss.ratio", "allocator-rss.bytes", "allocator.active"),
    ("rss-overhead.ratio", "rss-overhead.bytes", "allocator.resident"),
    ("fragmentation", "fragmentation.bytes", "total.allocated"),
];

/// Whether the masters' values of a field make one that is true of the whole.
fn is_merged(title: &str, name: &str) -> bool {
    match title {
        "Replication" => name == "connected_slaves",
        // Some may share a machine.
        "Memory" => !name.starts_with("total_system_memory"),
        _ => !OWN.contains(&title) && !OF_CALLS.contains(&title),
    }
}

/// To be added up over all threads.
fn thread_report(Worker { clients, dispatcher, .. }: &mut Worker) -> String {
    let (mut report, Dispatcher { stats, near, links, now, .. }) = (Report::default(), dispatcher);
    let conversations = || clients.iter().map(|client| &client.conversation);
    let count =
        |is_counted: fn(&Session) -> bool| conversations().filter(|it| is_counted(&it.session)).count();
    let records = || clients.iter().map(|client| client.record(*now));
    report.begin_section("Clients");
    report.add("connected_clients", count(|_| true));
    report.add("client_recent_max_input_buffer", records().map(|it| it.unread).max().unwrap_or(0));
    report.add("client_recent_max_output_buffer", records().map(|it| it.unsent).max().unwrap_or(0));
    report.add("blocked_clients", count(|session| session.busy == Some(Busy::Blocked)));
    report.add("tracking_clients", count(|session| session.tracker.is_some()));
    report.add("pubsub_clients", count(|session| session.mode.contains(Mode::SUBSCRIBED)));
    report.add("watching_clients", count(|session| session.transaction.is_watching()));
    report.begin_section("Stats");
    report.add("total_commands_processed", stats.requests);
    report.add("near_cache_hits", near.hits);
    clients.overruns.fields().into_iter().for_each(|(name, count)| report.add(name, count));
    report.begin_section("Router");
    report.add("router_total_requests", stats.requests);
    report.add("router_ops_per_sec", stats.requests_per_second);
    report.add("router_requests_in_flight", conversations().map(|it| it.replies.awaited()).sum::<usize>());
    report.add("router_held_requests", conversations().map(|it| it.replies.held()).sum::<usize>());
    report.add("router_total_held_requests", stats.held);
    report.add("router_total_retries", stats.retries);
    report.add("router_error_replies", stats.errors.total);
    report.add("router_node_links", links.iter_mut().count());
    report.add(
        "router_client_buffers",
        records().map(|it| it.unread + it.unsent + it.queue_size).sum::<usize>(),
    );
    near.write(&mut report);
    report.into_text()
}

/// To be added to the masters'.
fn error_report(worker: &mut Worker) -> String {
    let (mut report, errors) = (Report::default(), &worker.dispatcher.stats.errors);
    report.begin_section("Stats");
    report.add("total_error_replies", errors.total);
    report.begin_section("Errorstats");
    errors.write(&mut report);
    report.into_text()
}

fn process_report(Dispatcher { crew, routes, .. }: &Dispatcher, shards_reporting: usize) -> Report {
    let mut report = Report::default();
    report.begin_section("Server");
    Process::write_versions(&mut report);
    report.add("levee_role", "router");
    report.add("redis_mode", "standalone");
    report.add("tcp_port", crew.address.port());
    report.add("http_port", crew.settings.open_http_port);
    crew.process.write(wall_clock(), &mut report);
    report.add("router_threads", crew.settings.threads);
    report.begin_section("Clients");
    report.add("maxclients", crew.settings.max_clients);
    // Clients would wait for all of the data, though the router serves what is loaded.
    report.begin_section("Persistence");
    report.add("loading", 0);
    report.begin_section("Stats");
    report.add("total_connections_received", crew.connections.load(Relaxed));
    report.add("rejected_connections", crew.rejections.load(Relaxed));
    report.add("shards", routes.shards.len());
    report.add("shards_reporting", shards_reporting);
    report.begin_section("Replication");
    report.add("role", "master");
    report.begin_section("Cluster");
    report.add("cluster_enabled", 0);
    report.begin_section("Router");
    report.add("router_total_connections", crew.connections.load(Relaxed));
    crew.process.resident_bytes().inspect(|&bytes| report.add_bytes("router_used_memory_rss", bytes));
    crew.process.cpu_time().write("router_", "", &mut report);
    report
}

impl Errand {
    pub async fn info(&self, request: Request<'_>) -> Outcome {
        let wanted = Wanted(&request.words[1..]);
        let is_own = |word: &&[u8]| OWN.iter().any(|title| word.eq_ignore_ascii_case(title.as_bytes()));
        let replies = match !wanted.0.is_empty() && wanted.0.iter().all(is_own) {
            true => Vec::new(),
            false => self.ask_well_masters(Call::of(request, Slot::default())).await?,
        };
        let (mut summary, mut own, mut reporting) = (Summary::default(), Summary::default(), 0);
        for reply in &replies {
            if let Ok(Some((Value::Bulk(text), _))) = Value::decode(reply) {
                summary.add(&String::from_utf8_lossy(text));
                reporting += 1;
            }
        }
        summary.retain(is_merged);
        let mut report = self.with(|shared, _| process_report(shared, reporting))?;
        if OF_CALLS.iter().any(|title| wanted.includes(title)) {
            let calls = self.calls().await?;
            report.begin_section("Commandstats");
            calls.write_counts(&mut report);
            report.begin_section("Latencystats");
            calls.write_percentiles(&mut report);
        }
        own.add(&report.into_text());
        for (counts, errors) in self.ask_all(|worker| (thread_report(worker), error_report(worker))).await? {
            own.add(&counts);
            summary.add(&errors);
        }
        summary.overlay(own);
        self.write(|reply| reply.text(summary.render(|title| wanted.includes(title))))
    }

    pub async fn reset_own_stats(&self) -> Result<(), Failure> {
        let reset =
            |Worker { clients, dispatcher: Dispatcher { stats, near, crew, .. }, .. }: &mut Worker| {
                (*stats, near.hits, near.misses, clients.overruns) = (Stats::new(), 0, 0, Default::default());
                crew.rejections.store(0, Relaxed);
            };
        self.ask_all(reset).await.map(drop)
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
        let total = |wanted: &str| Some(totals.iter().find(|(name, _)| name == wanted)?.1 as f64);
        let ratio = |a: &str, b: &str| Some(total(a)? / total(b).filter(|&b| b > 0.0)?);
        let ratios =
            MEMORY_RATIOS.iter().filter_map(|&(name, excess, part)| Some((name, 1.0 + ratio(excess, part)?)));
        let of_peak = ratio("total.allocated", "peak.allocated").unwrap_or(0.0);
        let ratios = Vec::from_iter(ratios.chain([("peak.percentage", 100.0 * of_peak)]));
        self.write(|reply| {
            reply.map(totals.len() + ratios.len());
            for (name, figure) in &totals {
                reply.bulk(name);
                reply.integer(*figure);
            }
            for (name, ratio) in ratios {
                reply.bulk(name);
                reply.double(ratio);
            }
        })
    }

    /// Each shard's text, under its master's address.
    pub async fn describe_shards(&self, request: Request<'_>) -> Outcome {
        let mut text = Vec::new();
        for shard in self.with(|shared, _| shared.routes.shards.clone())? {
            let replies = self.canvass(vec![shard.master], Call::of(request, shard.slot)).await?;
            let master = self.with(|shared, _| shared.routes.node(shard.master).map(ToString::to_string))?;
            let part = match replies.first().map(|reply| Value::decode(reply)) {
                Some(Ok(Some((Value::Bulk(part) | Value::Error(part), _)))) => part.trim_ascii_end(),
                _ => b"It does not answer.",
            };
            text.push(format!("{}\n{}\n", master.unwrap_or_default(), String::from_utf8_lossy(part)));
        }
        self.write(|reply| reply.text(text.join("\n")))
    }
}
