//! How other threads reach the data thread.

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard};

use levee_common::topology::{MemberId, Topology};
use levee_engine::persistence::Shutdown;
use mio::{Registry, Waker};

use super::sockets::WAKER;
use crate::LinkEvent;

pub enum Message {
    Topology(MemberId, Arc<Topology>),
    Link(LinkEvent),
}

#[derive(Clone)]
pub struct Mailbox {
    sender: Sender<Message>,
    waker: Arc<Waker>,
    /// Apart from the messages, as it is also read while data loads and while a script runs.
    stop: Arc<Mutex<Option<Shutdown>>>,
}

impl Mailbox {
    pub(super) fn new(registry: &Registry) -> io::Result<(Self, Receiver<Message>)> {
        let (sender, receiver) = channel();
        Ok((Self { sender, waker: Arc::new(Waker::new(registry, WAKER)?), stop: Arc::default() }, receiver))
    }

    pub(super) fn waker(&self) -> Arc<Waker> {
        self.waker.clone()
    }

    pub fn stop(&self, how: Shutdown) {
        *self.stop_request() = Some(how);
        self.waker.wake().ok();
    }

    pub(super) fn stop_request(&self) -> MutexGuard<'_, Option<Shutdown>> {
        self.stop.lock().expect("a panic ends the process")
    }

    /// Never blocks. A message to a server that has stopped is dropped.
    pub fn send(&self, message: Message) {
        if self.sender.send(message).is_ok() {
            // Should the wake fail, the next background tick finds the message.
            self.waker.wake().ok();
        }
    }
}
