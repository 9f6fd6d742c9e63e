//! The parts of Lua's standard library that are replaced or guarded: because they could run without end where
//! no hook can stop them, would see past read-only tables, or differ in Redis.

mod base;
mod pattern;
mod random;
mod string;
mod table;

pub use self::random::Rand48;
use super::{Raise, Stack};

pub fn open(stack: &mut Stack<'_>) -> Result<(), Raise> {
    stack.library("_G", base::open)?;
    stack.library("coroutine", base::open_coroutines)?;
    stack.library("math", random::open)?;
    stack.library("string", string::open)?;
    stack.library("table", table::open)?;
    stack.library("os", |stack, os| {
        stack.define(
            os,
            &[("clock", |stack, run| {
                stack.return_number(run.host.clock().saturating_sub(run.workspace.created).as_secs_f64())
            })],
        )
    })
}
