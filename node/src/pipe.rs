//! How a pub/sub link's bytes pass between the control thread, which has the socket, and the data thread.

use bytes::BytesMut;
use levee_engine::Link;
use tokio::sync::mpsc::{Receiver, Sender};

/// The data thread's end of a link. Both directions are bounded, and dropping it closes the link.
#[derive(Debug)]
pub struct Pipe {
    pub(crate) incoming: Receiver<BytesMut>,
    pub(crate) outgoing: Sender<Vec<u8>>,
}

#[derive(Debug)]
pub enum LinkEvent {
    Opened(Link, Pipe),
    /// Some pipe has bytes, or room again, or has closed.
    Stirred,
    /// An attempt to open the link has failed.
    Failed(Link),
}
