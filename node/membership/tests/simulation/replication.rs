//! The link over which a replica follows its master.

use levee_common::history::{Epoch, History, LogOffset, LogPosition};
use levee_common::topology::MemberId;
use levee_membership::shard::{Integrity, Role, Start};

use crate::data::{Data, DataInput, Office};
use crate::disk::{Disk, Record, offset};
use crate::environment::{Address, Environment, Happening, MS, Micros, host_of};
use crate::host::Turn;

/// How soon a dead link or dial is given up. Any longer, and a brief partition costs more than a lasting one.
const LINK_LIMIT: Micros = 200 * MS;

#[derive(Debug)]
pub enum Frame {
    Hello { replica: MemberId, master: MemberId, epoch: Epoch, position: LogPosition },
    Head(LogOffset),
    ImageBegins,
    Image(Vec<Record>),
    Writes(Vec<(Epoch, u64)>),
    Written(LogOffset),
    Closed,
}

/// One end of a connection, which delivers in order until it breaks.
#[derive(Clone, Copy)]
pub struct Link {
    pub serial: u64,
    pub near: Address,
    /// The run is known once the far end has spoken.
    pub far: Address,
    last_arrival: Micros,
    is_broken: bool,
}

pub struct Downstream {
    pub link: Link,
    /// How much of the log it has been sent, unless it waits for an image.
    sent: Option<usize>,
}

impl Link {
    pub fn new(serial: u64, near: Address, far: Address) -> Self {
        Self { serial, near, far, last_arrival: 0, is_broken: false }
    }

    fn input(&self, frame: Frame) -> DataInput {
        DataInput::Frame { link: self.serial, from: self.near, frame }
    }

    /// When the next frame arrives. If it does not, both ends find out in their own time.
    fn arrival(&mut self, env: &mut Environment) -> Option<Micros> {
        if self.is_broken {
            return None;
        }
        let Some(delay) = env.transit(self.near.host, self.far.host) else {
            self.is_broken = true;
            env.after(0..=LINK_LIMIT, Happening::Data(self.far, self.input(Frame::Closed)));
            self.time_out(env);
            return None;
        };
        self.last_arrival = self.last_arrival.max(env.now + delay);
        Some(self.last_arrival)
    }

    fn send(&mut self, frame: Frame, env: &mut Environment) {
        if let Some(time) = self.arrival(env) {
            env.at(time, Happening::Data(self.far, self.input(frame)));
        }
    }

    pub fn close(mut self, env: &mut Environment) {
        self.send(Frame::Closed, env);
    }

    pub fn time_out(&self, env: &mut Environment) {
        env.after(0..=LINK_LIMIT, Happening::Data(self.near, self.input(Frame::Closed)));
    }

    /// Turns down a link that `self.near` has dialled.
    pub fn refuse(&self, env: &mut Environment) {
        Self::new(self.serial, self.far, self.near).close(env);
    }
}

impl Data {
    pub fn dial(&mut self, turn: &mut Turn<'_>) {
        let (&Role::Follow { epoch, master }, None) = (&self.duty.role, self.upstream) else { return };
        let far = Address { host: host_of(master), run: 0 };
        let link = self.upstream.insert(Link::new(turn.env.next_serial(), turn.address, far));
        if let Some(time) = link.arrival(turn.env) {
            let hello = Frame::Hello { replica: turn.id, master, epoch, position: turn.disk.position() };
            turn.env.at(time, Happening::Dial(*link, link.input(hello)));
        }
    }

    pub fn receive(&mut self, serial: u64, from: Address, frame: Frame, turn: &mut Turn<'_>) {
        if let Frame::Hello { replica, master, epoch, position } = frame {
            let link = Link::new(serial, turn.address, from);
            let earliest = self.earliest.max(turn.disk.records.len().saturating_sub(self.backlog));
            match self.office.as_mut().filter(|office| (turn.id, office.orders.epoch) == (master, epoch)) {
                Some(office) => office.accept(link, replica, position, offset(earliest), turn),
                None => link.close(turn.env),
            }
        } else if let Some(office) = &mut self.office {
            let Some((&replica, _)) = office.downstreams.iter().find(|(_, to)| to.link.serial == serial)
            else {
                return;
            };
            if let Frame::Written(offset) = frame {
                office.feed.acknowledge(replica, offset);
            } else {
                office.feed.unlink(replica);
                office.downstreams.remove(&replica);
            }
        } else if let Some(link) = self.upstream.as_mut().filter(|link| link.serial == serial) {
            link.far = from;
            self.follow(frame, turn);
        } else if !matches!(frame, Frame::Closed) {
            Link::new(serial, turn.address, from).close(turn.env);
        }
    }

    fn follow(&mut self, frame: Frame, turn: &mut Turn<'_>) {
        match frame {
            Frame::Head(head) => {
                turn.disk.integrity.meet_master_at(head);
                self.acknowledge(turn);
            }
            Frame::Writes(writes) => {
                writes.into_iter().for_each(|(epoch, write)| turn.disk.append(epoch, write));
                turn.disk.write(&mut turn.env.rng);
                self.acknowledge(turn);
            }
            Frame::ImageBegins => turn.disk.integrity = Integrity::Doubtful,
            Frame::Image(records) => {
                self.earliest = records.len();
                *turn.disk = Disk::holding(records);
                turn.disk.integrity.meet_master_at(turn.disk.head());
                self.load(turn);
            }
            Frame::Closed => {
                self.upstream = None;
                turn.env.after(10 * MS..=30 * MS, Happening::Data(turn.address, DataInput::Redial));
            }
            Frame::Hello { .. } | Frame::Written(_) => unreachable!("only a replica says that"),
        }
    }

    pub fn acknowledge(&mut self, turn: &mut Turn<'_>) {
        turn.shared.position = turn.disk.position();
        if let Some(link) = &mut self.upstream {
            link.send(Frame::Written(turn.disk.head()), turn.env);
            turn.disk.integrity.reach(turn.disk.head());
        }
    }
}

impl Office {
    fn accept(
        &mut self,
        mut link: Link,
        replica: MemberId,
        position: LogPosition,
        earliest: LogOffset,
        turn: &mut Turn<'_>,
    ) {
        let history = History { epochs: &turn.disk.epoch_starts(), earliest, head: turn.disk.head() };
        let start = self.feed.link(replica, position, history, turn.now);
        if start == Start::WithLog {
            link.send(Frame::Head(history.head), turn.env);
        }
        let sent = (start == Start::WithLog).then_some(position.offset.0 as usize);
        if let Some(old) = self.downstreams.insert(replica, Downstream { link, sent }) {
            old.link.close(turn.env);
        }
    }

    pub fn stream(&mut self, turn: &mut Turn<'_>) {
        let head = turn.disk.records.len();
        for (&replica, Downstream { link, sent }) in &mut self.downstreams {
            match *sent {
                Some(start) if start < head => {
                    link.send(Frame::Writes(turn.disk.writes_from(start)), turn.env)
                }
                None if self.feed.may_send_image(replica) => {
                    link.send(Frame::ImageBegins, turn.env);
                    link.last_arrival += turn.env.span(400 * MS);
                    link.send(Frame::Image(turn.disk.records.clone()), turn.env);
                }
                _ => continue,
            }
            *sent = Some(head);
        }
    }
}
