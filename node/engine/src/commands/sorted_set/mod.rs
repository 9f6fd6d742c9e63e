use levee_common::command::SortedSetCommand;
use levee_common::resp::Reply;

use super::Outcome;
use crate::context::{Call, Context};

pub fn run(command: SortedSetCommand, _cx: &mut Context<'_>, _call: Call<'_>, _reply: &mut Reply) -> Outcome {
    match command {}
}

/// Which word of a request names the member that it looks up first.
pub fn member_position(command: SortedSetCommand) -> Option<usize> {
    match command {}
}
