//! The data thread: an event loop that moves bytes between sockets and the engine.
//!
//! It drives mio directly rather than a task for each connection, because a turn works on many connections
//! at once: their requests are prefetched together, and their replies leave together.

mod buffers;
mod connection;
mod host;
mod links;
mod listener;
mod mailbox;
mod pacer;
mod sockets;
mod turn;

use std::io;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use levee_engine::config::Config;
use levee_engine::{Engine, Host, UnixMillis};
use mio::Poll;
use mio::net::TcpListener;

pub use self::host::SetLogLevel;
use self::host::Surroundings;
use self::links::Links;
pub use self::listener::ListenError;
pub use self::mailbox::{Mailbox, Message};
use self::pacer::Pacer;
use self::sockets::Sockets;
use crate::NodeError;

/// A server that holds its port, ready to be moved to the data thread.
pub struct Server {
    config: Config,
    poll: Poll,
    listeners: Vec<TcpListener>,
    messages: Receiver<Message>,
    surroundings: Surroundings,
}

impl Server {
    pub fn bind(mut config: Config, set_log_level: SetLogLevel) -> Result<(Self, Mailbox), NodeError> {
        config.maxclients = listener::make_room_for(config.maxclients);
        let poll = Poll::new()?;
        let listeners = listener::bind_all(&config)?;
        let (mailbox, messages) = Mailbox::new(poll.registry())?;
        let surroundings = Surroundings::new(&config, set_log_level);
        Ok((Self { config, poll, listeners, messages, surroundings }, mailbox))
    }

    pub fn run(self) -> io::Result<()> {
        let mut sockets = Sockets::new(self.poll, self.listeners, self.surroundings)?;
        // The process is about to end, and freeing the keyspace key by key would only delay that.
        let engine = Box::leak(Box::new(Engine::new(self.config)));
        let (mut pacer, mut links) = (Pacer::new(), Links::default());
        // A topology may arrive before any request has set the engine's clock.
        engine.keep_time(&mut sockets);
        let mut turn_end = Instant::now();
        loop {
            let has_work = sockets.has_work() || engine.has_link_output();
            let patience = if has_work { Duration::ZERO } else { pacer.time_until_due(turn_end) };
            sockets.wait(patience.min(time_until(engine.next_timeout(), &sockets)), engine)?;
            let turn_start = Instant::now();
            for message in self.messages.try_iter() {
                match message {
                    Message::Topology(me, topology) => engine.set_topology(me, topology),
                    Message::Link(event) => links.note(event, engine),
                    Message::Stop => return Ok(()),
                }
            }
            sockets.accept(engine);
            sockets.serve_ready(engine);
            if time_until(engine.next_timeout(), &sockets).is_zero() {
                engine.keep_time(&mut sockets);
            }
            turn_end = pacer.work_if_due(|| engine.maintain(&mut sockets));
            links.exchange(engine);
            sockets.attend(engine);
            engine.stats.count_turn(turn_end - turn_start);
        }
    }
}

/// How long it is until `deadline` has passed.
fn time_until(deadline: UnixMillis, host: &impl Host) -> Duration {
    match deadline {
        UnixMillis::NEVER => Duration::MAX,
        _ => Duration::from_millis(deadline.0 as u64 + 1).saturating_sub(host.clock()),
    }
}
