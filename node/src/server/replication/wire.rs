//! A link between a master and a replica, once the peer handshake is over.
//!
//! The replica sends its position, and from then on acknowledgements: 16 bytes each. The master sends frames up to
//! `Continue` or `End`, and after that nothing but the log's own bytes. The peer protocol's version covers this.
//!
//! ```text
//! frame: kind: u8 | payload length: u32 | payload's CRC-32C: u32 | payload
//! ```

use std::io::{self, ErrorKind, Write};

use levee_common::history::{pair_from_bytes, pair_to_bytes};
use levee_common::net::Stream;
use levee_engine::log::{LogOffset, LogPosition, record};
use levee_engine::rdb::Version;

use crate::server::sockets::Stir;

const HEADER_LEN: usize = 9;
pub const MAX_PAYLOAD: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it closed the connection")]
    Closed,
    #[error("it sent something damaged or out of place")]
    Malformed,
    #[error("it has stopped reading")]
    Stalled,
    #[error("the image could not be finished")]
    Abandoned,
    #[error("the keys were flushed")]
    Flushed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// The log follows from where the replica is. This is where the master is.
    Continue(LogOffset),
    /// An image of this position follows, mixed with the log from there on.
    Image(LogPosition),
    Piece(&'a [u8]),
    Log(&'a [u8]),
    End(Version),
}

impl<'a> Frame<'a> {
    pub fn encode(self) -> Vec<u8> {
        let (kind, payload): (u8, &[u8]) = match self {
            Self::Continue(head) => (b'C', &head.0.to_le_bytes()),
            Self::Image(position) => (b'I', &position.to_bytes()),
            Self::Piece(bytes) => (b'P', bytes),
            Self::Log(bytes) => (b'L', bytes),
            Self::End(version) => (b'E', &version.header()),
        };
        let (len, checksum) = (payload.len() as u32, record::checksum(payload));
        [&[kind][..], &len.to_le_bytes(), &checksum.to_le_bytes(), payload].concat()
    }

    /// The first frame and its length, if it is all there.
    pub fn decode(bytes: &'a [u8]) -> Result<Option<(Self, usize)>, LinkError> {
        let Some((&[kind, a, b, c, d, checksum @ ..], rest)) = bytes.split_first_chunk::<HEADER_LEN>() else {
            return Ok(None);
        };
        let len = u32::from_le_bytes([a, b, c, d]) as usize;
        let Some(payload) = rest.get(..len) else {
            return if len > MAX_PAYLOAD { Err(LinkError::Malformed) } else { Ok(None) };
        };
        let frame = match kind {
            _ if record::checksum(payload).to_le_bytes() != checksum => None,
            b'C' => payload.try_into().ok().map(|head| Self::Continue(LogOffset(u64::from_le_bytes(head)))),
            b'I' => payload.try_into().ok().map(|position| Self::Image(LogPosition::from_bytes(position))),
            b'P' => Some(Self::Piece(payload)),
            b'L' => Some(Self::Log(payload)),
            b'E' => payload.try_into().ok().and_then(|header| Version::of_header(header).ok()).map(Self::End),
            _ => None,
        };
        Ok(Some((frame.ok_or(LinkError::Malformed)?, HEADER_LEN + len)))
    }
}

/// How much of the log a replica has written, and how much of that is on its disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Acknowledgement {
    pub written: LogOffset,
    pub synced: Option<LogOffset>,
}

impl Acknowledgement {
    pub fn to_bytes(self) -> [u8; 16] {
        pair_to_bytes(self.written.0, self.synced.map_or(0, |synced| synced.0))
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let (written, synced) = pair_from_bytes(bytes);
        Self { written: LogOffset(written), synced: (synced > 0).then_some(LogOffset(synced)) }
    }
}

/// A socket, and what is known of its edge-triggered readiness.
pub struct Wire {
    socket: Stream,
    pub is_readable: bool,
    pub is_writable: bool,
    /// Some link is closing, so a short read is no proof that this one has nothing more to say.
    must_drain: bool,
}

impl Wire {
    pub fn new(socket: Stream) -> Self {
        Self { socket, is_readable: true, is_writable: true, must_drain: true }
    }

    #[inline]
    pub fn note(&mut self, stir: Stir) {
        if stir != Stir::None {
            (self.is_readable, self.is_writable) = (true, true);
            self.must_drain |= stir == Stir::Closing;
        }
    }

    /// Reads once into the spare room of `buffer`, which has at least `room`.
    #[inline]
    pub fn read(&mut self, buffer: &mut Vec<u8>, room: usize) -> Result<usize, LinkError> {
        if !self.is_readable {
            return Ok(0);
        }
        buffer.reserve(room);
        match self.socket.read_spare(buffer) {
            Ok(0) => Err(LinkError::Closed),
            Ok(len) => {
                self.is_readable = self.must_drain || buffer.len() == buffer.capacity();
                Ok(len)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                (self.is_readable, self.must_drain) = (false, false);
                Ok(0)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Writes once, and returns how much the socket took.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_writable || bytes.is_empty() {
            return Ok(0);
        }
        match self.socket.write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.is_writable = false;
                Ok(0)
            }
            outcome => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use levee_engine::log::Epoch;

    use super::*;

    #[test]
    fn a_frame_is_read_back_whole_or_not_at_all() {
        let position = LogPosition { epoch: Epoch(3), offset: LogOffset(99) };
        let frames = [
            Frame::Continue(LogOffset(7)),
            Frame::Image(position),
            Frame::Log(b"log"),
            Frame::End(Version::default()),
        ];
        for frame in frames {
            let mut bytes = frame.encode();
            assert_eq!(Frame::decode(&bytes).unwrap(), Some((frame, bytes.len())));
            assert!((0..bytes.len()).all(|len| Frame::decode(&bytes[..len]).unwrap().is_none()));
            for bit in 8..bytes.len() * 8 {
                bytes[bit / 8] ^= 1 << (bit % 8);
                assert!(!matches!(Frame::decode(&bytes), Ok(Some(_))), "{frame:?}, bit {bit}");
                bytes[bit / 8] ^= 1 << (bit % 8);
            }
        }
    }

    #[test]
    fn any_frame_with_a_right_checksum_is_refused_or_reads_back_as_it_is() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let payload = Vec::from_iter((0..random.usize(..20)).map(|_| random.u8(..)));
            let mut bytes = Frame::Log(&payload).encode();
            bytes[0] = random.u8(b'A'..=b'Q');
            match Frame::decode(&bytes) {
                Ok(decoded) => assert_eq!(decoded.unwrap().0.encode(), bytes),
                Err(_) => assert!(!b"LP".contains(&bytes[0])),
            }
        }
    }
}
