use levee_common::command::StreamCommand;
use levee_common::resp::Reply;

use super::Outcome;
use crate::context::{Call, Context};

pub fn run(command: StreamCommand, _cx: &mut Context<'_>, _call: Call<'_>, _reply: &mut Reply) -> Outcome {
    match command {}
}
