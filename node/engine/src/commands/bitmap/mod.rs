use levee_common::command::{Args, BitmapCommand};
use levee_common::resp::Reply;

use super::Outcome;
use crate::context::Context;

pub fn run(command: BitmapCommand, _cx: &mut Context<'_>, _args: Args<'_>, _reply: &mut Reply) -> Outcome {
    match command {}
}
