//! A replica's end of the link to its master.

use levee_common::net::Stream;
use levee_engine::Engine;
use levee_engine::log::record::{HEADER_LEN, Header};
use levee_engine::log::{LogOffset, LogPosition};
use levee_engine::replication::Uplink;
use tokio::sync::oneshot;

use super::spool::Spool;
use super::wire::{Acknowledgement, Frame, LinkError, Wire};
use crate::persistence::{IncomingImage, Storage};

/// The most that is read, and so applied, in a turn.
const TURN_BYTES: usize = 128 << 10;
/// With this much of an image waiting for the disk, reading stops.
const MAX_AHEAD: usize = 16 << 20;

enum Phase {
    Opening,
    /// The image has to wait for a snapshot of the old data to end.
    AwaitingFolder(LogPosition),
    Receiving(Spool),
    /// The image is all here, but not loaded.
    Spooling(Spool),
    Draining(Spool),
    Live,
}

/// What the master has decided.
pub enum Opening {
    Continue(LogOffset),
    Image,
}

pub struct Intake {
    pub wire: Wire,
    phase: Phase,
    /// From the socket, until the link is live.
    inbox: Vec<u8>,
    /// The log's next bytes.
    records: Vec<u8>,
    outbox: Vec<u8>,
    acknowledged: Option<Acknowledgement>,
    _control: oneshot::Sender<()>,
}

impl Intake {
    pub fn new(socket: Stream, position: LogPosition, control: oneshot::Sender<()>) -> Self {
        Self {
            wire: Wire::new(socket),
            phase: Phase::Opening,
            inbox: Vec::new(),
            records: Vec::new(),
            outbox: position.to_bytes().into(),
            acknowledged: None,
            _control: control,
        }
    }

    pub fn close(self) {
        if let Phase::Receiving(spool) | Phase::Spooling(spool) | Phase::Draining(spool) = self.phase {
            spool.discard();
        }
    }

    pub fn state(&self) -> Uplink {
        match self.phase {
            Phase::Opening => Uplink::Down,
            Phase::Draining(_) | Phase::Live => Uplink::Up,
            _ => Uplink::TakingImage,
        }
    }

    #[inline]
    pub fn has_work(&self, image: Option<&IncomingImage>) -> bool {
        match self.phase {
            Phase::Draining(_) => true,
            Phase::AwaitingFolder(_) => false,
            _ => self.wire.is_readable && image.is_none_or(|image| image.queued() < MAX_AHEAD),
        }
    }

    /// Reads what has come. Records are left for [`adopt`](Self::adopt).
    #[inline]
    pub fn receive(
        &mut self,
        image: &mut Option<IncomingImage>,
        storage: &mut Storage,
        engine: &mut Engine,
    ) -> Result<Option<Opening>, LinkError> {
        self.flush()?;
        match &mut self.phase {
            Phase::Live => drop(self.wire.read(&mut self.records, TURN_BYTES)?),
            Phase::Opening => return self.open(),
            Phase::AwaitingFolder(position) => {
                if let Some(begun) = storage.begin_image(*position, engine).transpose()? {
                    (*image, self.phase) = (Some(begun), Phase::Receiving(Spool::create(storage.root())?));
                    self.receive_image(image)?;
                }
            }
            Phase::Receiving(_) => self.receive_image(image)?,
            Phase::Spooling(_) => self.spool()?,
            Phase::Draining(spool) => {
                // Taking in less than it works off ensures an end, by slowing the master if need be.
                spool.pop(&mut self.records, TURN_BYTES)?;
                if spool.is_empty() {
                    self.change_phase(|spool| {
                        spool.discard();
                        Phase::Live
                    });
                } else {
                    self.inbox = Vec::with_capacity(TURN_BYTES * 3 / 4);
                    self.wire.read(&mut self.inbox, 0)?;
                    spool.push(&self.inbox)?;
                }
            }
        }
        Ok(None)
    }

    fn change_phase(&mut self, next: impl FnOnce(Spool) -> Phase) {
        self.phase = match std::mem::replace(&mut self.phase, Phase::Live) {
            Phase::Receiving(spool) | Phase::Spooling(spool) | Phase::Draining(spool) => next(spool),
            other => other,
        };
    }

    fn open(&mut self) -> Result<Option<Opening>, LinkError> {
        self.wire.read(&mut self.inbox, TURN_BYTES)?;
        let Some((frame, len)) = Frame::decode(&self.inbox)? else { return Ok(None) };
        let (opening, phase) = match frame {
            Frame::Continue(head) => (Opening::Continue(head), Phase::Live),
            Frame::Image(position) => (Opening::Image, Phase::AwaitingFolder(position)),
            _ => return Err(LinkError::Malformed),
        };
        self.inbox.drain(..len);
        if let Phase::Live = phase {
            self.records = std::mem::take(&mut self.inbox);
        }
        self.phase = phase;
        Ok(Some(opening))
    }

    fn receive_image(&mut self, image: &mut Option<IncomingImage>) -> Result<(), LinkError> {
        let (Phase::Receiving(spool), Some(image)) = (&mut self.phase, image) else {
            return Err(LinkError::Abandoned);
        };
        if image.queued() < MAX_AHEAD {
            self.wire.read(&mut self.inbox, 8 * TURN_BYTES)?;
        }
        let mut used = 0;
        while let Some((frame, len)) = Frame::decode(&self.inbox[used..])? {
            used += len;
            match frame {
                Frame::Piece(bytes) => image.write(bytes.into()),
                Frame::Log(bytes) => spool.push(bytes)?,
                Frame::End(version) => {
                    image.end(version);
                    spool.push(&self.inbox[used..])?;
                    self.inbox.clear();
                    self.change_phase(Phase::Spooling);
                    return Ok(());
                }
                _ => return Err(LinkError::Malformed),
            }
        }
        self.inbox.drain(..used);
        Ok(())
    }

    /// Takes in all that the socket holds, while an image is being finished or loaded.
    pub fn spool(&mut self) -> Result<(), LinkError> {
        let Phase::Spooling(spool) = &mut self.phase else { return Err(LinkError::Abandoned) };
        self.wire.is_readable = true;
        for _ in 0..16 {
            self.wire.read(&mut self.inbox, 8 * TURN_BYTES)?;
            spool.push(&self.inbox)?;
            self.inbox.clear();
        }
        Ok(())
    }

    pub fn image_is_loaded(&mut self) {
        self.change_phase(Phase::Draining);
    }

    /// Adds the whole records that have come to this copy's own log.
    #[inline]
    pub fn adopt(&mut self, engine: &mut Engine) -> Result<(), LinkError> {
        let (effects, mut adopted) = (&mut engine.store.changes.effects, 0);
        while let Some((header, rest)) = self.records[adopted..].split_first_chunk() {
            let header = Header::parse(header, effects.head()).ok_or(LinkError::Malformed)?;
            let Some(payload) = rest.get(..header.payload_len as usize) else { break };
            if !header.vouches_for(payload) {
                return Err(LinkError::Malformed);
            }
            effects.adopt(payload);
            adopted += HEADER_LEN + payload.len();
        }
        if adopted > 0 {
            self.records.drain(..adopted);
            self.records.shrink_to(TURN_BYTES * 2);
        }
        Ok(())
    }

    #[inline]
    pub fn acknowledge(&mut self, acknowledgement: Acknowledgement) -> Result<(), LinkError> {
        // A master that is not reading gets only the latest, once it does.
        if self.state() == Uplink::Up && self.outbox.is_empty() && self.acknowledged != Some(acknowledgement)
        {
            self.acknowledged = Some(acknowledgement);
            self.outbox.extend(acknowledgement.to_bytes());
        }
        self.flush()
    }

    #[inline]
    fn flush(&mut self) -> Result<(), LinkError> {
        let written = self.wire.write(&self.outbox)?;
        self.outbox.drain(..written);
        Ok(())
    }
}
