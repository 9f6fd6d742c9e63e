//! The data thread: an event loop that moves bytes between sockets and the engine.
//!
//! It drives mio directly rather than a task for each connection, because a turn works on many connections
//! at once: their requests are prefetched together, and their replies leave together.

mod buffers;
mod connection;
mod departure;
mod event_loop;
mod host;
mod links;
mod listener;
mod mailbox;
mod migration;
mod outbound;
mod pacer;
mod replication;
mod settings;
mod sockets;
mod turn;

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Receiver;

use levee_common::net::Tls;
use levee_engine::Engine;
use levee_engine::config::Config;
use mio::Poll;
use tokio::sync::mpsc::UnboundedSender;

use self::event_loop::EventLoop;
pub use self::host::SetLogLevel;
use self::host::Surroundings;
pub use self::listener::ListenError;
use self::listener::Listener;
pub use self::mailbox::Mailbox;
use self::migration::Migration;
pub use self::migration::wire as move_wire;
use self::replication::Replication;
pub use self::replication::wire as copy_wire;
use self::settings::SettingsDesk;
use self::sockets::Sockets;
use crate::NodeError;
use crate::coupling::{DataEnd, Message};
use crate::descriptors::{Role, make_room_for};
use crate::persistence::{Folder, Storage};

/// Where the data thread says that it has done, and the process may end.
pub type Ending = UnboundedSender<Result<(), NodeError>>;

/// A server that holds its port and its folder, ready to be moved to the data thread.
pub struct Server {
    config: Config,
    poll: Poll,
    listeners: Vec<Listener>,
    folder: (Folder, File),
    messages: Receiver<Message>,
    surroundings: Surroundings,
}

impl Server {
    pub fn bind(
        mut config: Config,
        tls: Option<&Tls>,
        set_log_level: SetLogLevel,
        ending: Ending,
    ) -> Result<(Self, Mailbox), NodeError> {
        config.maxclients = make_room_for(config.maxclients, Role::of_node(&config));
        let poll = Poll::new()?;
        let listeners = listener::bind_all(&config, tls)?;
        let folder = Folder::new(&config.dir);
        let lock = folder.lock()?;
        let (mailbox, messages) = Mailbox::new(poll.registry())?;
        let surroundings = Surroundings::new(&config, set_log_level, mailbox.clone(), ending);
        Ok((Self { config, poll, listeners, folder: (folder, lock), messages, surroundings }, mailbox))
    }

    /// A member has a coupling to its control thread.
    pub fn run(self, coupling: Option<DataEnd>) {
        let ending = self.surroundings.ending.clone();
        // As a release build does anyway: without this thread the process would only seem alive.
        let outcome = catch_unwind(AssertUnwindSafe(|| self.serve(coupling)));
        ending.send(outcome.unwrap_or_else(|_| std::process::abort())).ok();
    }

    fn serve(self, coupling: Option<DataEnd>) -> Result<(), NodeError> {
        let storage = Storage::new(self.folder.0, self.folder.1, self.surroundings.mailbox.waker())?;
        let desk = SettingsDesk::new(
            coupling.as_ref().map(|it| it.proposals.clone()),
            self.surroundings.mailbox.waker(),
        );
        let mut sockets = Sockets::new(self.poll, self.listeners, self.surroundings)?;
        let mut engine = Engine::new(self.config);
        coupling.iter().for_each(|coupling| settings::adopt(&coupling.settings, &mut engine, &mut sockets));
        let migration =
            Migration::new(coupling.as_ref().map(|it| it.gauges.clone()).unwrap_or_default(), &mut engine);
        let replication = coupling.map(|coupling| Replication::new(coupling, &mut engine));
        // The process is about to end, and freeing the keyspace key by key would only delay that.
        Box::leak(Box::new(EventLoop::new(
            engine,
            sockets,
            storage,
            replication,
            migration,
            desk,
            self.messages,
        )))
        .run()
    }
}
