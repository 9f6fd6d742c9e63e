//! `MONITOR`. While there is one, every command is timed, and that path feeds it. So none costs anything otherwise.

use levee_common::command::Flags;
use levee_common::monitoring::{Source, is_shown_to_monitors, write_monitor_line};
use levee_common::relay::MONITORED;

use crate::client::Mode;
use crate::context::{Call, Context, Nesting};
use crate::{ClientId, Engine};

#[derive(Default)]
pub(super) struct Monitors {
    clients: Vec<ClientId>,
    /// The client whose script is running.
    script_owner: Option<ClientId>,
}

impl Monitors {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.clients.is_empty()
    }
}

impl Engine {
    pub(crate) fn set_monitor(&mut self, id: ClientId, is_on: bool) {
        if self.clients[id].mode.contains(Mode::MONITORING) != is_on {
            self.clients[id].mode.set(Mode::MONITORING, is_on);
            let monitors = &mut self.monitoring.monitors;
            monitors.clients.retain(|&other| other != id);
            monitors.clients.extend(is_on.then_some(id));
            monitors.script_owner.take_if(|_| monitors.clients.is_empty());
            self.choose_timing();
        }
    }
}

impl Context<'_> {
    pub(super) fn show_script(&mut self, call: Call<'_>) {
        self.show(call);
        self.engine.monitoring.monitors.script_owner = Some(self.client);
    }

    /// Follows a command. One that waits is shown when it starts to.
    pub(super) fn show_command(&mut self, call: Call<'_>) {
        if call.spec.is(Flags::SKIP_MONITOR) {
            self.engine.monitoring.monitors.script_owner = None;
        } else if self.nesting != Nesting::Retry {
            self.show(call);
        }
    }

    fn show(&mut self, Call { spec, request, .. }: Call<'_>) {
        let is_replayed = self.engine.gate.is_replaying();
        let now = if is_replayed { self.engine.present() } else { self.host.clock() };
        let Engine { clients, monitoring, .. } = self.engine;
        let (client, is_scripted) =
            (&clients[self.client], monitoring.monitors.script_owner == Some(self.client));
        if !is_shown_to_monitors(spec) || client.sets_up_link(spec) && !is_scripted {
            return;
        }
        let source = if is_scripted { Source::Script } else { Source::Client(client.profile.endpoints.peer) };
        let (mut notice, router) = (MONITORED.to_vec(), client.profile.router.filter(|_| !is_scripted));
        write_monitor_line(now, client.database, source, request, &mut notice);
        for &monitor in &monitoring.monitors.clients {
            match clients[monitor].mode.contains(Mode::ROUTED) {
                false => clients.push_verbatim(monitor, &notice[MONITORED.len()..]),
                // A router shows its own clients' commands, with their addresses. A master has shown what is replayed.
                true if is_replayed || router.is_some() && router == clients[monitor].profile.router => {}
                true => clients.push_verbatim(monitor, &notice),
            }
        }
    }
}
