//! A machine, and the process on it.

use std::collections::VecDeque;

use levee_common::history::{Epoch, LogPosition};
use levee_common::topology::MemberId;
use levee_membership::shard::Moment;

use crate::control::{Control, ControlInput};
use crate::data::{Data, DataInput};
use crate::disk::Disk;
use crate::environment::{Address, Environment, Happening, HostId, MS, Micros, member_id};
use crate::ledger::Ledger;
use crate::replication::Link;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thread {
    Control,
    Data,
}

pub struct Host {
    pub address: Address,
    pub id: MemberId,
    pub disks_lost: u8,
    pub clock: Clock,
    pub disk: Disk,
    pub process: Option<Process>,
    /// Until then the machine is off, and does not even refuse a call.
    pub dark_until: Micros,
    /// Once it has been told to stop, it is not started before then.
    pub stopped_until: Micros,
}

#[derive(Clone, Copy)]
pub struct Clock {
    origin: u64,
    nanos_per_micro: u64,
}

impl Clock {
    /// The fastest and the slowest differ by the whole tolerance.
    pub fn new(rng: &mut fastrand::Rng) -> Self {
        Self { origin: rng.u64(1..1 << 40), nanos_per_micro: [950, 1000, 1045][rng.usize(..3)] }
    }

    pub fn read(self, time: Micros) -> Moment {
        Moment(self.origin + time * self.nanos_per_micro)
    }

    pub fn time_of(self, moment: Moment) -> Micros {
        (moment.0 - self.origin).div_ceil(self.nanos_per_micro)
    }
}

pub struct Process {
    pub control: Control,
    pub data: Data,
    pub shared: Shared,
    pub control_inbox: Inbox<ControlInput>,
    pub data_inbox: Inbox<DataInput>,
}

/// The memory that both threads see.
#[derive(Default)]
pub struct Shared {
    pub position: LogPosition,
    pub lease: (Epoch, Moment),
}

pub struct Inbox<Input> {
    pub blocked_until: Micros,
    pub waiting: VecDeque<Input>,
}

impl<Input> Inbox<Input> {
    fn new() -> Self {
        Self { blocked_until: 0, waiting: VecDeque::new() }
    }

    fn next(&mut self, now: Micros) -> Option<Input> {
        self.waiting.pop_front_if(|_| self.blocked_until <= now)
    }
}

/// What a thread can reach while it runs.
pub struct Turn<'a> {
    pub env: &'a mut Environment,
    pub ledger: &'a mut Ledger,
    pub address: Address,
    pub id: MemberId,
    pub clock: Clock,
    pub now: Moment,
    pub disk: &'a mut Disk,
    pub shared: &'a mut Shared,
}

impl Host {
    pub fn new(host: HostId, env: &mut Environment) -> Self {
        env.after(0..=100 * MS, Happening::Start(host));
        Self {
            address: Address { host, run: 0 },
            id: member_id(host, 0),
            disks_lost: 0,
            clock: Clock::new(&mut env.rng),
            disk: Disk::holding(Vec::new()),
            process: None,
            dark_until: 0,
            stopped_until: 0,
        }
    }

    pub fn start(&mut self, env: &mut Environment) {
        trace!(env, "{} starts, {:?} at {:?}", self.id, self.disk.integrity, self.disk.position());
        self.address.run += 1;
        self.process = Some(Process {
            control: Control::new(self.id, self.clock.read(env.now)),
            data: Data::new(&self.disk, env),
            shared: Shared::default(),
            control_inbox: Inbox::new(),
            data_inbox: Inbox::new(),
        });
        env.at(env.now, Happening::Data(self.address, DataInput::Load));
        env.after(0..=50 * MS, Happening::Confirm(self.address));
    }

    /// Ends the process, and starts another later.
    pub fn kill(&mut self, downtime: Micros, env: &mut Environment, ledger: &mut Ledger) {
        let Some(mut process) = self.process.take() else { return };
        process.data.close(env, ledger);
        for input in process.data_inbox.waiting {
            if let DataInput::Frame { link, from, .. } = input {
                Link::new(link, self.address, from).close(env);
            }
        }
        self.disk.lose_process();
        env.at(env.now + downtime, Happening::Start(self.address.host));
    }

    pub fn block(&mut self, thread: Thread, until: Micros, env: &mut Environment) {
        let Some(process) = &mut self.process else { return };
        let blocked_until = match thread {
            Thread::Control => &mut process.control_inbox.blocked_until,
            Thread::Data => &mut process.data_inbox.blocked_until,
        };
        *blocked_until = until.max(*blocked_until);
        env.at(until, Happening::Wake(self.address, thread));
    }

    /// Lets a thread work through its inbox, unless it is blocked.
    pub fn run(&mut self, thread: Thread, env: &mut Environment, ledger: &mut Ledger) {
        let Self { address, id, clock, ref mut disk, process: Some(ref mut process), .. } = *self else {
            return;
        };
        let Process { control, data, shared, control_inbox, data_inbox } = process;
        let (time, now) = (env.now, clock.read(env.now));
        let turn = &mut Turn { env, ledger, address, id, clock, now, disk, shared };
        match thread {
            Thread::Control => {
                while let Some(input) = control_inbox.next(time) {
                    control.handle(input, turn);
                }
            }
            Thread::Data => {
                while let Some(input) = data_inbox.next(time) {
                    data.handle(input, turn);
                    if let Some(until) = data.loads_until.take() {
                        data_inbox.waiting.push_front(DataInput::Loaded);
                        return self.block(Thread::Data, until, env);
                    }
                }
            }
        }
        if control.wants_to_exit {
            trace!(env, "{id} exits");
            (disk.written, disk.synced) = (disk.records.len(), disk.records.len());
            self.kill(self.stopped_until.saturating_sub(time), env, ledger);
        }
    }
}
