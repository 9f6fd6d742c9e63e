//! The libraries that Redis adds to Lua for working with bytes: `bit`, `cjson`, `cmsgpack` and `struct`.

mod bit;
mod json;
mod message_pack;
mod number;
mod structs;

pub use self::number::put_lua_number;
use super::{Raise, Stack};

pub fn open(stack: &mut Stack<'_>) -> Result<(), Raise> {
    stack.library("bit", bit::open)?;
    stack.library("cjson", json::open)?;
    stack.library("cmsgpack", message_pack::open)?;
    stack.library("struct", structs::open)
}
