//! How other threads reach the data thread.

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard};

use levee_engine::Engine;
use levee_engine::persistence::Shutdown;
use mio::{Registry, Waker};

use super::sockets::WAKER;
use crate::coupling::Message;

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

    /// For work that cannot be taken up again, such as loading.
    pub(super) fn is_told_to_stop(&self, engine: &mut Engine) -> bool {
        self.stop_request().is_some() || engine.take_shutdown().is_some()
    }

    /// Never blocks. A message to a server that has stopped is dropped.
    pub fn send(&self, message: Message) {
        if self.sender.send(message).is_ok() {
            // Should the wake fail, the next background tick finds the message.
            self.waker.wake().ok();
        }
    }
}
