//! How other threads reach the data thread.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use levee_common::topology::{MemberId, Topology};
use mio::{Registry, Waker};

use super::sockets::WAKER;
use crate::LinkEvent;

pub enum Message {
    Topology(MemberId, Arc<Topology>),
    Link(LinkEvent),
    Stop,
}

#[derive(Clone)]
pub struct Mailbox {
    sender: Sender<Message>,
    waker: Arc<Waker>,
}

impl Mailbox {
    pub(super) fn new(registry: &Registry) -> io::Result<(Self, Receiver<Message>)> {
        let (sender, receiver) = channel();
        Ok((Self { sender, waker: Arc::new(Waker::new(registry, WAKER)?) }, receiver))
    }

    /// Never blocks. A message to a server that has stopped is dropped.
    pub fn send(&self, message: Message) {
        if self.sender.send(message).is_ok() {
            // Should the wake fail, the next background tick finds the message.
            self.waker.wake().ok();
        }
    }
}
