use levee_common::command::ListCommand;
use levee_common::resp::Reply;

use super::Outcome;
use crate::context::{Call, Context};

pub fn run(command: ListCommand, _cx: &mut Context<'_>, _call: Call<'_>, _reply: &mut Reply) -> Outcome {
    match command {}
}
