//! One turn of the event loop: read the ready connections, run their requests, write their replies.

use std::fmt::Display;
use std::mem;

use levee_engine::log::LogOffset;
use levee_engine::replication::Serving;
use levee_engine::{ClientId, ClientState, Engine, Input, Pause};

use super::buffers::Inbound;
use super::outbound::Outbound;
use super::sockets::Sockets;

/// Connections are served in groups: enough requests for their cache misses to overlap, and few enough that
/// the first clients have their replies, and are sending more, while the last are still being read.
const GROUP_CONNECTIONS: usize = 16;
const GROUP_BYTES: usize = 2048;
/// A turn ends early once this much waits for the log, which bounds its replies' delay and their buffers.
const TURN_LOG_BYTES: usize = 64 << 10;
const TURN_NEWLY_HELD: usize = 64;

struct Member {
    client: ClientId,
    /// Out of its connection while the engine borrows it.
    inbound: Inbound,
    output_room: usize,
}

impl Sockets {
    /// Serves each connection that is ready now, once.
    pub fn serve_ready(&mut self, engine: &mut Engine) {
        let (mut group, mut bytes) = (Vec::with_capacity(GROUP_CONNECTIONS), 0);
        let most_held = self.holding.len() + TURN_NEWLY_HELD;
        for _ in 0..self.ready.len() {
            let Some(client) = self.ready.pop_front() else { break };
            let is_apart =
                self.connection(client).is_some_and(|(it, _)| it.pause == Some(Pause::NeedsOwnRun));
            if is_apart && !group.is_empty() {
                self.serve_group(&mut group, engine);
            }
            let Some(member) = self.read(client, engine) else { continue };
            bytes += member.inbound.pending().len();
            group.push(member);
            if is_apart || group.len() == GROUP_CONNECTIONS || bytes >= GROUP_BYTES {
                self.serve_group(&mut group, engine);
                bytes = 0;
                if self.holding.len() >= most_held
                    || engine.store.changes.effects.open_len() >= TURN_LOG_BYTES
                {
                    break;
                }
            }
        }
        self.serve_group(&mut group, engine);
        self.attend(engine);
    }

    /// Sends what clients were given outside their own turns: messages, and the answers that they waited for.
    pub fn attend(&mut self, engine: &mut Engine) {
        while let Some(client) = engine.next_to_attend() {
            if self.connection(client).is_some_and(|(connection, _)| !connection.is_running) {
                self.write(client, engine);
            }
        }
        if engine.clients_take_too_much() {
            engine.evict_clients();
            self.attend(engine);
        }
    }

    /// To be called once a second.
    pub fn tick(&mut self, engine: &mut Engine) {
        for (index, connection) in self.connections.iter_mut().enumerate() {
            let Some(connection) = connection.as_mut().filter(|connection| connection.size() > 0) else {
                continue;
            };
            if connection.tick() {
                engine.break_deadlock(ClientId(index));
            }
            engine.note_buffers(ClientId(index), connection.outbound.len(), connection.size());
        }
        self.attend(engine);
    }

    /// Sends the replies that waited for the log to be safe up to `safe`.
    pub fn release(&mut self, safe: LogOffset, engine: &mut Engine) {
        if safe > engine.settled() {
            engine.settle(safe);
            self.revisit_held(engine, |outbound| outbound.release(safe));
        }
    }

    /// Stops waiting for a log that has failed. Replies that would have acknowledged a write become `error`.
    pub fn give_up_holding(&mut self, error: impl Display, engine: &mut Engine) {
        if engine.settled() < engine.store.changes.effects.head() {
            engine.kill_unsettled_subscribers();
            engine.settle(engine.store.changes.effects.head());
        }
        self.revisit_held(engine, |outbound| outbound.retract(&error));
    }

    /// Closes the connections whose replies wait for replicas, as nobody can say whether their writes will last.
    pub fn drop_held(&mut self, engine: &mut Engine) {
        for client in mem::take(&mut self.holding) {
            if self.connection(client).is_some_and(|(connection, _)| connection.outbound.has_held()) {
                self.close(client, engine);
            }
        }
        engine.drop_messages();
    }

    /// Keeps back what a master has just answered, if another may have taken its place by then. The replies wait
    /// for a new mark in the log, which cannot settle without a lease.
    #[inline]
    fn check_lease(&mut self, group: &[Member], engine: &mut Engine) {
        let has_lapsed =
            self.lease.as_ref().is_some_and(|lease| engine.serving() == Serving::Open && !lease.holds());
        // The master of a shard that is being removed has only redirected them, and will never get another lease.
        if has_lapsed && engine.has_slots() {
            engine.begin_epoch(engine.store.changes.effects.position().epoch);
            group.iter().for_each(|member| engine.hold_output(member.client));
            engine.set_serving(Serving::Paused);
        }
    }

    fn revisit_held(&mut self, engine: &mut Engine, visit: impl Fn(&mut Outbound)) {
        let count = self.holding.len();
        for index in 0..count {
            let client = self.holding[index];
            if let Some((connection, _)) =
                self.connection(client).filter(|(connection, _)| connection.is_holding)
            {
                connection.is_holding = false;
                visit(&mut connection.outbound);
                self.write(client, engine);
            }
        }
        self.holding.drain(..count);
    }

    fn read(&mut self, client: ClientId, engine: &mut Engine) -> Option<Member> {
        let (connection, pool) = self.connection(client)?;
        connection.is_queued = false;
        if connection.is_running {
            return None;
        }
        connection.input_limit = engine.config().client_limits.query_bytes;
        let Ok(received) = connection.receive(pool) else {
            self.close(client, engine);
            return None;
        };
        engine.count_traffic(client, received, 0);
        pool.equip(engine.output(client));
        (connection.is_running, connection.unsent_pushes) = (true, engine.unsent_pushes(client));
        Some(Member {
            client,
            output_room: connection.output_room(),
            inbound: mem::take(&mut connection.inbound),
        })
    }

    fn serve_group(&mut self, group: &mut Vec<Member>, engine: &mut Engine) {
        let mut outcomes = [(0, None); GROUP_CONNECTIONS];
        let mut inputs: Vec<_> = group
            .iter()
            .map(|member| Input::new(member.client, member.inbound.pending(), member.output_room))
            .collect();
        engine.run(&mut inputs, self);
        outcomes.iter_mut().zip(inputs).for_each(|(outcome, input)| *outcome = (input.consumed, input.pause));
        // A script that is serving others is checked when it ends, and they have been told only that it is busy.
        if !engine.is_mid_script() {
            self.check_lease(group, engine);
        }

        for (Member { client, mut inbound, .. }, (consumed, pause)) in group.drain(..).zip(outcomes) {
            if let Some((connection, pool)) = self.connection(client) {
                inbound.consume(consumed, pool);
                (connection.inbound, connection.pause, connection.is_running) = (inbound, pause, false);
                self.write(client, engine);
            }
        }
        if engine.clients_take_too_much() {
            self.attend(engine);
        }
    }

    /// Sends what the engine has for a client, and decides what happens to the connection next.
    fn write(&mut self, client: ClientId, engine: &mut Engine) {
        let Some((connection, pool)) = self.connection(client) else { return };
        engine.check_output(client, connection.outbound.len());
        let state = engine.state(client);
        match state {
            ClientState::Killed => return self.close(client, engine),
            ClientState::Withheld => {
                engine.note_buffers(client, connection.outbound.len(), connection.size());
                if connection.should_read() {
                    self.enqueue(client);
                }
                return;
            }
            ClientState::Ready if connection.pause == Some(Pause::Suspended) => {
                connection.pause = Some(Pause::Yielded);
            }
            _ => {}
        }
        let dependency = engine.take_dependency(client);
        let (replies, loans) = (mem::take(engine.output(client)), engine.take_loans(client));
        connection.outbound.push(replies, loans, dependency, engine.settled(), pool);
        let starts_holding =
            connection.outbound.has_held() && !mem::replace(&mut connection.is_holding, true);
        let Ok(sent) = connection.send(pool) else { return self.close(client, engine) };
        engine.count_traffic(client, 0, sent);
        engine.note_buffers(client, connection.outbound.len(), connection.size());
        connection.unsent_pushes = engine.unsent_pushes(client);
        let is_done = state == ClientState::Closing || connection.is_exhausted();
        if (is_done && connection.outbound.len() == 0) || state == ClientState::Dismissed {
            self.close(client, engine);
        } else if connection.has_work() {
            self.enqueue(client);
        }
        self.holding.extend(starts_holding.then_some(client));
    }
}
