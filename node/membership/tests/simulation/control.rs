//! A control thread, which does as its [`Steward`] says.

use std::time::Duration;

use levee_common::failover::Cause;
use levee_common::topology::MemberId;
use levee_membership::metadata::Command;
use levee_membership::shard::timing::CALL_LIMIT;
use levee_membership::shard::{Answer, Assignment, Beacon, Condition, Event, Fitness, Moment, Role, Steward};

use crate::data::DataInput;
use crate::environment::{Address, Environment, Happening, Micros, Plant, host_of};
use crate::host::Turn;
use crate::ledger::Violation;
use crate::raft;

const PROPOSAL_RETRY: Duration = Duration::from_millis(100);
const STOP_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub origin: Address,
    pub caller: MemberId,
    pub callee: MemberId,
    pub asked_at: Moment,
}

#[derive(Debug)]
pub enum ControlInput {
    Alarm(Micros),
    Topology {
        version: u64,
        assignment: Option<Assignment>,
    },
    Called(Call, Beacon),
    Answered(Call, Answer),
    Reported(Condition),
    /// The data thread has made no progress for `STALL_LIMIT`, or has again.
    Stalled(bool),
    Bid {
        is_forced: bool,
    },
    Terminate,
}

pub struct Control {
    pub steward: Steward,
    pub topology_version: u64,
    is_candidate: bool,
    master: Option<MemberId>,
    /// Why it last took another's place.
    pub promoted_for: Option<Cause>,
    condition: Condition,
    is_stalled: bool,
    pub stops_at: Option<Moment>,
    pub wants_to_exit: bool,
    calls: Vec<Call>,
    /// The last proposal, and when to repeat it.
    proposed: Option<(Command, Moment)>,
    /// The serial of the last duty sent, and when it arrives.
    sent: (u64, Micros),
    tick_at: Moment,
    alarm: Option<Micros>,
    pub steps: u64,
}

impl Control {
    pub fn new(me: MemberId, now: Moment) -> Self {
        Self {
            steward: Steward::new(me, now),
            topology_version: 0,
            is_candidate: true,
            master: None,
            promoted_for: None,
            condition: Condition::default(),
            is_stalled: false,
            stops_at: None,
            wants_to_exit: false,
            calls: Vec::new(),
            proposed: None,
            sent: (0, 0),
            tick_at: now,
            alarm: None,
            steps: 0,
        }
    }

    pub fn handle(&mut self, input: ControlInput, turn: &mut Turn<'_>) {
        if !matches!(input, ControlInput::Alarm(_) | ControlInput::Called(..)) {
            trace!(turn.env, "{} control: {input:?}", turn.id);
        }
        match input {
            ControlInput::Alarm(time) if self.alarm != Some(time) => return,
            ControlInput::Alarm(_) => self.wake(turn),
            ControlInput::Topology { version, .. } if version <= self.topology_version => {}
            ControlInput::Topology { version, mut assignment } => {
                if let (Some(Plant::PromotesOutsider), Some(own)) = (turn.env.plant, &mut assignment) {
                    own.shard.in_sync.extend(own.shard.replicas.get(&turn.id));
                }
                self.topology_version = version;
                self.is_candidate = assignment.as_ref().is_some_and(|own| own.shard.is_candidate(turn.id));
                if let Some(Assignment { shard, .. }) = &assignment
                    && let Some(old) = self.master.replace(shard.master)
                    && (old != turn.id && shard.master == turn.id)
                {
                    self.promoted_for = Some(self.steward.explain(old, shard));
                }
                self.step(Event::Assigned(assignment), turn);
            }
            ControlInput::Called(call, beacon) => {
                let answer = self.steward.answer(turn.now, turn.shared.position, call.caller, beacon);
                self.act(turn);
                call.end(Answer::Heard(answer), turn.env);
            }
            ControlInput::Answered(call, answer) => self.end_call(call, answer, turn),
            ControlInput::Reported(condition) => {
                self.condition = condition;
                self.report(turn);
            }
            ControlInput::Stalled(is_stalled) => {
                self.is_stalled = is_stalled;
                self.report(turn);
            }
            ControlInput::Bid { is_forced } => self.step(Event::Bid { is_forced }, turn),
            ControlInput::Terminate => {
                self.stops_at.get_or_insert(turn.now + STOP_LIMIT);
                self.report(turn);
            }
        }
        self.wants_to_exit = self.stops_at.is_some_and(|limit| !self.is_candidate || limit <= turn.now);
        self.set_alarm(turn);
    }

    fn wake(&mut self, turn: &mut Turn<'_>) {
        self.alarm = None;
        while let Some(&call) = self.calls.first().filter(|call| call.asked_at + CALL_LIMIT <= turn.now) {
            self.end_call(call, Answer::Failed, turn);
        }
        if self.tick_at <= turn.now {
            self.step(Event::Tick, turn);
        }
        self.propose(turn);
    }

    fn set_alarm(&mut self, turn: &mut Turn<'_>) {
        let call_limit = self.calls.first().map(|call| call.asked_at + CALL_LIMIT);
        let others = [call_limit, self.proposed.as_ref().map(|(_, again)| *again), self.stops_at];
        let due = others.into_iter().flatten().fold(self.tick_at, Moment::min);
        let time = turn.clock.time_of(due).max(turn.env.now);
        if self.alarm.is_none_or(|alarm| time < alarm) {
            self.alarm = Some(time);
            turn.env.at(time, Happening::Control(turn.address, ControlInput::Alarm(time)));
        }
    }

    fn end_call(&mut self, call: Call, answer: Answer, turn: &mut Turn<'_>) {
        let is_same = |open: &Call| (open.callee, open.asked_at) == (call.callee, call.asked_at);
        if let Some(index) = self.calls.iter().position(is_same) {
            self.calls.remove(index);
            self.step(Event::Answered { from: call.callee, asked_at: call.asked_at, answer }, turn);
        }
    }

    fn report(&mut self, turn: &mut Turn<'_>) {
        let mut condition = self.condition.clone();
        if self.is_stalled || self.stops_at.is_some() {
            condition.fitness = Fitness::Unfit;
        }
        self.step(Event::Reported(condition), turn);
    }

    fn step(&mut self, event: Event, turn: &mut Turn<'_>) {
        self.steward.step(turn.now, turn.shared.position, event);
        self.act(turn);
    }

    fn act(&mut self, turn: &mut Turn<'_>) {
        self.steps += 1;
        let duty = self.steward.duty();
        turn.shared.lease = match &duty.role {
            Role::Lead(orders) => (orders.epoch, self.steward.lease_until()),
            _ => Default::default(),
        };
        if duty.serial != self.sent.0 {
            self.sent = (duty.serial, turn.env.hand_off(&mut self.sent.1));
            turn.env.at(self.sent.1, Happening::Data(turn.address, DataInput::Duty(duty.clone())));
        }
        for (callee, beacon) in self.steward.calls() {
            let call = Call { origin: turn.address, caller: turn.id, callee, asked_at: turn.now };
            self.calls.push(call);
            turn.env.send(turn.address.host, host_of(callee), Happening::Call(call, beacon));
        }
        self.propose(turn);
        self.tick_at = self.steward.next_tick();
        if self.tick_at <= turn.now {
            turn.ledger.violation = Some(Violation::Unmet("the next tick lies ahead"));
        }
    }

    fn propose(&mut self, turn: &mut Turn<'_>) {
        let Some(command) = self.steward.proposal() else { return self.proposed = None };
        if self.proposed.as_ref().is_none_or(|(last, again)| *last != command || *again <= turn.now) {
            trace!(turn.env, "{} proposes {command}", turn.id);
            self.proposed = Some((command.clone(), turn.now + PROPOSAL_RETRY));
            raft::propose(turn.address.host, command, turn.env);
        }
    }
}

impl Call {
    pub fn end(self, answer: Answer, env: &mut Environment) {
        let answered = Happening::Control(self.origin, ControlInput::Answered(self, answer));
        env.send(host_of(self.callee), self.origin.host, answered);
    }
}
