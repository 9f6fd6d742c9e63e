//! `MONITOR`. The router shows its own clients' requests, as they were sent and with their addresses. The masters add
//! what scripts run, and what comes to them by other ways.

use std::sync::Arc;

use levee_common::clock::wall_clock;
use levee_common::command::{self, Spec};
use levee_common::monitoring::{Source, is_shown_to_monitors, write_monitor_line};
use levee_common::resp::{Frame, RequestParser};

use crate::dispatch::{Conversation, Dispatcher};
use crate::link::Link;
use crate::serve::{EXEC, Request};
use crate::session::{Busy, Mode, Session};
use crate::transaction::database_after;
use crate::worker::Worker;

#[derive(Default)]
pub struct Feed {
    /// Whether any thread may have a monitor.
    pub is_on: bool,
    /// Those of this turn.
    lines: Vec<u8>,
}

impl Dispatcher {
    /// Shows a request that is about to be sent on or answered. `EXEC` follows the commands that were queued.
    #[cold]
    pub fn show(&mut self, Conversation { session, .. }: &Conversation, request: Request<'_>) {
        let (now, mut database) = (wall_clock(), session.dialect.database);
        let mut show = |spec: &'static Spec, words: &[&[u8]]| {
            database = database_after(Request { spec, words, encoded: b"" }, database);
            if is_shown_to_monitors(spec) {
                write_monitor_line(
                    now,
                    database.into(),
                    Source::Client(session.peer),
                    words,
                    &mut self.feed.lines,
                );
            }
        };
        let queue = &session.transaction.queue;
        if request.spec.command == EXEC && !queue.is_spoilt {
            let (mut rest, mut words) = (&queue.requests[..], Vec::new());
            while let Ok(Frame::Array { len }) = RequestParser::default().parse(rest, &mut words) {
                show(command::resolve(&words).expect("it was resolved to be queued"), &words);
                rest = &rest[len..];
                words.clear();
            }
        }
        show(request.spec, request.words);
    }
}

impl Link {
    pub fn monitor(&mut self, session: &Session, since: u64) {
        self.act_for(session.login.user(), since);
        self.post(&["MONITOR"]);
    }
}

impl Conversation {
    /// Takes whole lines. They count as pushes, so a monitor that falls behind is closed like a subscriber.
    pub fn push_lines(&mut self, lines: &[u8]) {
        if self.session.mode.contains(Mode::MONITORING) {
            self.replies.interject(b'+', lines, self.session.busy != Some(Busy::Working));
        }
    }
}

impl Worker {
    /// Gives this turn's lines to every monitor.
    pub fn feed_monitors(&mut self) {
        if self.dispatcher.feed.lines.is_empty() {
            return;
        }
        let (lines, crew) =
            (Arc::new(std::mem::take(&mut self.dispatcher.feed.lines)), self.dispatcher.crew.clone());
        let monitors = crew.monitors().clone();
        self.dispatcher.feed.is_on = !monitors.is_empty();
        for monitor in monitors {
            match (crew.thread_of(monitor), lines.clone()) {
                (thread, lines) if thread == self.dispatcher.thread => self.feed_monitor(monitor, &lines),
                (thread, lines) => crew.post(thread, move |worker| worker.feed_monitor(monitor, &lines)),
            }
        }
    }

    /// One that has gone or stopped is taken off the list here.
    fn feed_monitor(&mut self, monitor: i64, lines: &[u8]) {
        match self.clients.find(monitor).map(|client| &mut client.conversation) {
            Some(client) if client.session.mode.contains(Mode::MONITORING) => client.push_lines(lines),
            _ => _ = self.dispatcher.crew.monitors().remove(&monitor),
        }
    }
}
