//! What clients saw of one key, and whether a single copy could have shown them that.

use std::time::Instant;

use todc_utils::{Action, History, Specification, WGLChecker};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Get,
    Increment,
    /// `SET NX`, with a token that nobody else uses.
    Lock(i64),
    /// `DELIFEQ`.
    Unlock(i64),
}

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub request: Request,
    pub sent_at: Instant,
    /// When the reply came, and its number: 1 for `OK`, and `None` for a null. Without one, a write may
    /// take effect at any later time, or never.
    pub outcome: Option<(Instant, Option<i64>)>,
}

struct Key;

impl Specification for Key {
    type State = Option<i64>;
    type Operation = Operation;

    fn init() -> Self::State {
        None
    }

    fn apply(operation: &Operation, &value: &Self::State) -> (bool, Self::State) {
        let (reply, next) = match operation.request {
            Request::Get => (value, value),
            Request::Increment => (Some(value.unwrap_or(0) + 1), Some(value.unwrap_or(0) + 1)),
            Request::Lock(token) if value.is_none() => (Some(1), Some(token)),
            Request::Lock(_) => (None, value),
            Request::Unlock(token) if value == Some(token) => (Some(1), None),
            Request::Unlock(_) => (Some(0), value),
        };
        (operation.outcome.is_none_or(|(_, seen)| seen == reply), next)
    }
}

/// Leaves out the unanswered writes that left no trace, each of which would double the checker's work. That they
/// never took effect is one of the things that may have happened, so this cannot hide a fault.
fn without_traceless(operations: &[Operation]) -> Vec<Operation> {
    let replies =
        |request| operations.iter().filter(move |it| it.request == request).filter_map(|it| it.outcome?.1);
    let highest = replies(Request::Get).chain(replies(Request::Increment)).max().unwrap_or(0);
    let mut unexplained = replies(Request::Increment).count() as i64..highest;
    let mut operations = operations.to_vec();
    operations.sort_by_key(|operation| operation.sent_at);
    operations.retain(|operation| match operation.request {
        _ if operation.outcome.is_some() => true,
        Request::Increment => unexplained.next().is_some(),
        // Nobody unlocks it, so the last read shows it.
        Request::Lock(token) => replies(Request::Get).any(|seen| seen == token),
        Request::Get | Request::Unlock(_) => true,
    });
    operations
}

pub fn is_linearizable(operations: &[Operation]) -> bool {
    let operations = without_traceless(operations);
    let end = Instant::now();
    let mut actions = Vec::new();
    for (process, &operation) in operations.iter().enumerate() {
        actions.push((operation.sent_at, process, Action::Call(operation)));
        actions.push((operation.outcome.map_or(end, |(at, _)| at), process, Action::Response(operation)));
    }
    actions.sort_by_key(|&(at, ..)| at);
    let actions = actions.into_iter().map(|(_, process, action)| (process, action)).collect();
    operations.is_empty() || WGLChecker::<Key>::is_linearizable(History::from_actions(actions))
}

#[test]
fn the_checker_refuses_lost_writes_stale_reads_and_shared_locks() {
    use Request::*;
    let in_turn = |steps: &[(Request, Option<Option<i64>>)]| {
        let operation = |&(request, reply): &(_, Option<_>)| Operation {
            request,
            sent_at: Instant::now(),
            outcome: reply.map(|reply| (Instant::now(), reply)),
        };
        is_linearizable(&Vec::from_iter(steps.iter().map(operation)))
    };
    assert!(in_turn(&[
        (Increment, Some(Some(1))),
        (Increment, None),
        (Get, Some(Some(1))),
        (Get, Some(Some(2)))
    ]));
    assert!(!in_turn(&[(Increment, Some(Some(1))), (Increment, Some(Some(1)))]));
    assert!(!in_turn(&[(Increment, None), (Get, Some(Some(1))), (Get, Some(None))]));
    assert!(!in_turn(&[(Lock(1), Some(Some(1))), (Lock(2), Some(Some(1)))]));
}
