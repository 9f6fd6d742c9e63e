//! The engine's state, and the calls that the node makes on it apart from running requests.

use levee_common::acl::{Origin, Users};
use levee_common::command::ConnectionError;
use levee_common::monitoring::Event;

use crate::access::Access;
use crate::batch::Scratch;
use crate::client::blocking::Waiters;
use crate::client::gate::Gate;
use crate::client::transaction::Watchers;
use crate::client::{Clients, Mode};
use crate::cluster::Cluster;
use crate::commit::Ledger;
use crate::config::Config;
use crate::config::shared::Layers;
use crate::fills::{Fills, MAX_FILLS};
use crate::holds::Holds;
use crate::imports::Imports;
use crate::log::Settlement;
use crate::lua::Lua;
use crate::memory_limit::MemoryLimit;
use crate::monitoring::Monitoring;
use crate::outliers::{BigKeys, HotKeys};
use crate::persistence::Persistence;
use crate::pubsub::PubSub;
use crate::relay::Wakings;
use crate::replication::Replication;
use crate::stats::Stats;
use crate::store::{Backlog, Store};
use crate::tracking::Tracking;
use crate::{ClientId, ClientState, Endpoints, Host, UnixMillis};

/// A keyspace and its clients. It stays on the thread that made it.
pub struct Engine {
    pub store: Store,
    pub stats: Stats,
    pub persistence: Persistence,
    pub replication: Replication,
    pub(crate) settlement: Settlement,
    pub(crate) config: Config,
    pub(crate) layers: Layers,
    pub(crate) clients: Clients,
    pub(crate) access: Access,
    pub(crate) gate: Gate,
    pub(crate) holds: Holds,
    pub(crate) memory: MemoryLimit,
    pub(crate) ledger: Ledger,
    pub(crate) monitoring: Monitoring,
    pub(crate) hot_keys: HotKeys,
    pub(crate) big_keys: BigKeys,
    pub(crate) imports: Imports,
    pub(crate) waiters: Waiters,
    pub(crate) fills: Fills,
    pub(crate) watchers: Watchers,
    pub(crate) pubsub: PubSub,
    pub(crate) tracking: Tracking,
    pub(crate) wakings: Wakings,
    /// `None` on a standalone node.
    pub(crate) cluster: Option<Cluster>,
    pub(crate) lua: Lua,
    pub(crate) scratch: Scratch,
    /// When the rounds were last made that are due each second.
    last_round: UnixMillis,
}

impl Engine {
    pub fn new(config: Config) -> Self {
        let mut engine = Self {
            store: Store::new(config.databases, config.cluster_enabled),
            stats: Stats::default(),
            persistence: Persistence::default(),
            replication: Replication::default(),
            settlement: Settlement::default(),
            layers: Layers::default(),
            clients: Clients::default(),
            access: Access::new(&config),
            gate: Gate::default(),
            holds: Holds::default(),
            memory: MemoryLimit::default(),
            ledger: Ledger::default(),
            monitoring: Monitoring::default(),
            hot_keys: HotKeys::default(),
            big_keys: BigKeys::default(),
            imports: Imports::default(),
            waiters: Waiters::default(),
            fills: Fills::default(),
            watchers: Watchers::default(),
            pubsub: PubSub::default(),
            tracking: Tracking::default(),
            wakings: Wakings::default(),
            cluster: config.cluster_enabled.then(Cluster::unformed),
            lua: Lua::default(),
            scratch: Scratch::default(),
            last_round: UnixMillis::default(),
            config,
        };
        engine.config.access.password = engine.users().and_then(Users::required_password);
        engine.apply_config();
        engine
    }

    /// Passes the settings on to the parts that keep a copy.
    pub(crate) fn apply_config(&mut self) {
        self.store.limits = self.config.limits;
        self.store.jitter.clone_from(&self.config.ttl_jitter);
        self.clients.budget.configure(&self.config);
        self.fills.limit = if self.config.max_fills == 0 { MAX_FILLS } else { self.config.max_fills };
        self.choose_notifications();
        self.review_write_bar();
        self.choose_timing();
        self.store.configure_memory(&self.config.memory);
        self.reset_memory_limit();
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn connect(&mut self, endpoints: Endpoints, now: UnixMillis) -> Result<ClientId, ConnectionError> {
        self.check_room()?;
        self.stats.connections_received += 1;
        let client = self.clients.add(endpoints, now);
        let origin = Origin::of(endpoints.peer.ip(), self.config.protects(endpoints.local.port()));
        self.clients[client].profile.origin = origin;
        self.clients[client].log_in(self.access.first_login(origin));
        self.receive(client, now);
        Ok(client)
    }

    pub fn disconnect(&mut self, client: ClientId) {
        self.release(client);
        self.clients.remove(client);
    }

    /// Takes a client off every list that it is on.
    pub(crate) fn release(&mut self, client: ClientId) {
        self.abandon_wait(client);
        self.leave_line(client);
        self.orphan_intent(client);
        self.end_transaction(client);
        self.unsubscribe_from_all(client);
        self.stop_tracking(client);
        self.set_monitor(client, false);
    }

    /// Has the node close a connection without another word. It must not be the running command's.
    pub(crate) fn kill(&mut self, client: ClientId) {
        self.release(client);
        self.clients.attend(client).mode.insert(Mode::KILLED | Mode::CLOSING);
    }

    /// Counts bytes that the node has moved for a client.
    #[inline]
    pub fn count_traffic(&mut self, client: ClientId, received: usize, sent: usize) {
        self.stats.input_bytes += received as u64;
        self.stats.output_bytes += sent as u64;
        self.stats.reads += u64::from(received > 0);
        self.stats.writes += u64::from(sent > 0);
        if received + sent > 0 {
            self.clients[client].last_active = self.store.now();
        }
    }

    #[inline]
    pub fn unsent_pushes(&self, client: ClientId) -> usize {
        self.clients[client].unsent_pushes
    }

    /// Notes that a client has closed its side. What it sent still runs, up to a command that would block.
    pub fn hang_up(&mut self, client: ClientId) {
        let is_paused =
            self.clients[client].mode.contains(Mode::PAUSED) && self.gate.pause_end() != UnixMillis::NEVER;
        if is_paused || self.clients[client].mode.contains(Mode::BLOCKED) {
            self.abandon_wait(client);
            self.clients.attend(client).mode.insert(Mode::CLOSING);
        }
        self.clients[client].mode.insert(Mode::HUNG_UP);
    }

    /// The buffer that a client's replies are appended to. The node lends one before a run, and takes it after.
    #[inline]
    pub fn output(&mut self, client: ClientId) -> &mut Vec<u8> {
        &mut self.clients[client].reply.bytes
    }

    #[inline]
    pub fn state(&self, client: ClientId) -> ClientState {
        self.clients[client].state()
    }

    /// A client whose output or state has changed outside its own turn.
    #[inline]
    pub fn next_to_attend(&mut self) -> Option<ClientId> {
        self.clients.next_to_attend()
    }

    /// When [`keep_time`](Self::keep_time) next has something to do.
    #[inline]
    pub fn next_timeout(&self) -> UnixMillis {
        if self.waiters.has_ready_keys() && !self.gate.holds_writes() {
            return UnixMillis::default();
        }
        let waits =
            self.waiters.next_deadline().min(self.fills.next_deadline()).min(self.holds.line.next_review());
        let waits = waits.min(self.next_ledger_review()).min(self.gate.next_review());
        waits.min(self.gate.pause_end()).min(self.pubsub.peers.next_deadline())
    }

    /// Ends the waits and the pause whose time is up.
    pub fn keep_time(&mut self, host: &mut dyn Host) {
        let now = host.clock().into();
        self.store.set_time(now);
        if self.gate.pause_end().has_passed(now) {
            self.unpause();
        }
        if self.gate.next_review().has_passed(now) {
            self.release_held();
        }
        self.review_line(now);
        self.review_ledger(now);
        self.end_lapsed_loads();
        self.waiters.ring_alarms(now);
        self.serve_waiters(host);
        self.time_out_waiters(now);
        self.time_out_holds(now);
        self.send_broadcasts();
    }

    /// Serves those who wait for, or track, the keys that a replay has changed.
    #[inline]
    pub fn serve_changes(&mut self, host: &mut dyn Host) {
        self.serve_waiters(host);
        self.send_broadcasts();
    }

    /// Does some tens of microseconds of background work, and says how much is left.
    pub fn maintain(&mut self, host: &mut dyn Host) -> Backlog {
        self.store.set_time(host.clock().into());
        let now = self.store.now();
        if now.0.abs_diff(self.last_round.0) >= 1000 {
            self.last_round = now;
            self.stats.take_sample(now);
            self.age_samples();
            self.hot_keys.fade(now);
            self.close_idle_clients(now);
            self.dismiss_silent_guests(now);
            self.end_silent_imports(now);
            self.fills.warm_ups.forget(|warm_up| warm_up.has_lapsed(now));
            self.wakings.age();
            self.clients.cut_off_slow_readers();
        }
        self.stats.note_memory();
        self.big_keys.take_census_step(&self.store);
        self.drop_old_replies(now);
        self.pubsub.peers.retire_backlogs(now);
        let (room, time) = self.time(host, Self::maintain_memory);
        self.note_event(Event::Eviction, time);
        let backlog =
            room.max(self.maintain_store(host)).max(self.trim_tracked_keys()).max(self.drop_strays());
        self.announce_changes(|| None);
        self.serve_changes(host);
        backlog
    }

    fn maintain_store(&mut self, host: &dyn Host) -> Backlog {
        let expired = |store: &Store| store.changes.stats.expired + store.changes.stats.expired_fields;
        let before = expired(&self.store);
        let (backlog, time) = self.time(host, |engine| engine.store.maintain());
        if expired(&self.store) > before {
            self.stats.expiry_time += time;
            self.note_event(Event::Expiry, time);
        } else {
            self.note_event(Event::Upkeep, time);
        }
        backlog
    }

    fn close_idle_clients(&mut self, now: UnixMillis) {
        let limit = self.config.idle_timeout.as_secs();
        if limit == 0 {
            return;
        }
        let idle = self.clients.iter().filter(|(_, client)| {
            !client.mode.intersects(Mode::SUSPENDED | Mode::LISTENING | Mode::ROUTED)
                && now.seconds_since(client.last_active) >= limit
        });
        idle.map(|(id, _)| id).collect::<Vec<_>>().into_iter().for_each(|id| self.kill(id));
    }
}
