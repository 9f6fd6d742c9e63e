use levee_common::command::{Args, HashCommand};
use levee_common::resp::Reply;

use super::Outcome;
use crate::context::Context;

pub fn run(command: HashCommand, _cx: &mut Context<'_>, _args: Args<'_>, _reply: &mut Reply) -> Outcome {
    match command {}
}

/// Which word of a request names the member that it looks up first.
pub fn member_position(command: HashCommand) -> Option<usize> {
    match command {}
}
