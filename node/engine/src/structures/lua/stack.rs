//! Reading and building Lua values.
//!
//! Every `unsafe` block here relies on the same three facts: `top` is the frame's true height, there is room
//! up to `room`, and allocation cannot raise. Each names what else it needs.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::{ptr, slice};

use mlua_sys::*;

use super::{Embedder, Raise, Shared};

/// Counts from 1, at the bottom of a frame, where a native function's arguments are.
pub type Position = usize;

/// Names a value that is kept alive off the stack, until it is released.
#[derive(Clone, Copy, Debug)]
pub struct Anchor(c_int);

impl Default for Anchor {
    /// Names `nil`.
    fn default() -> Self {
        Self(LUA_REFNIL)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'s> {
    /// Past the top of the stack.
    Absent,
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'s [u8]),
    Table,
    Function,
    Thread,
    /// The only userdata, which stands for null where `nil` cannot.
    Null,
}

/// One frame of a machine's stack.
pub struct Stack<'a, E> {
    pub(super) state: *mut lua_State,
    pub(super) shared: &'a Shared,
    pub(super) is_native: bool,
    arguments: usize,
    /// Values up to here stay until the frame ends.
    held: Position,
    /// Values up to here cannot be removed: those held, and the state of any iteration.
    pub(super) floor: Position,
    pub(super) top: Position,
    room: Position,
    /// Counts what might have changed a table.
    pub(super) writes: usize,
    /// Invariant in `'a`, so that no frame can be swapped for another.
    embedder: PhantomData<(E, *mut &'a ())>,
}

impl<'a, E: Embedder> Stack<'a, E> {
    /// # Safety
    /// `state` must be in its base frame or that of a native function just entered, for all of `'a`.
    #[inline]
    pub(super) unsafe fn of_frame(state: *mut lua_State, shared: &'a Shared, is_native: bool) -> Self {
        // SAFETY: the caller vouches for the state.
        let top = unsafe { lua_gettop(state) } as usize;
        let room = top + LUA_MINSTACK as usize;
        Self {
            state,
            shared,
            is_native,
            arguments: top,
            held: top,
            floor: top,
            top,
            room,
            writes: 0,
            embedder: PhantomData,
        }
    }

    #[inline]
    pub fn top(&self) -> Position {
        self.top
    }

    /// The number of arguments.
    #[inline]
    pub fn arguments(&self) -> usize {
        self.arguments
    }

    pub fn memory_used(&self) -> usize {
        self.shared.used.get()
    }

    #[inline]
    pub fn get(&self, at: Position) -> Value<'_> {
        // SAFETY: the value stays on the stack while `self` is borrowed.
        unsafe { self.read(at, self.top) }
    }

    /// Like [`get`](Self::get), but a string may be held while other values come and go.
    #[inline]
    pub fn argument(&self, at: Position) -> Value<'a> {
        // SAFETY: arguments are below the floor, so they stay until the frame ends.
        unsafe { self.read(at, self.arguments) }
    }

    /// Keeps all the values so far until the native function ends, like its arguments.
    pub fn hold(&mut self) {
        assert!(
            self.is_native && self.floor == self.held,
            "only a native function holds values, outside loops"
        );
        (self.held, self.floor) = (self.top, self.top);
    }

    pub fn held(&self, at: Position) -> Value<'a> {
        // SAFETY: held values are below the floor, so they stay until the frame ends.
        unsafe { self.read(at, self.held) }
    }

    /// # Safety
    /// The values up to `last` must stay in place for `'s`.
    #[inline(always)]
    unsafe fn read<'s>(&self, at: Position, last: Position) -> Value<'s> {
        if at == 0 || at > last {
            return Value::Absent;
        }
        let (state, at) = (self.state, at as c_int);
        // SAFETY: the position is in the frame, and Lua neither moves nor changes a string.
        unsafe {
            match lua_type(state, at) {
                LUA_TSTRING => {
                    let mut len = 0;
                    let bytes = lua_tolstring(state, at, &mut len);
                    Value::String(slice::from_raw_parts(bytes.cast(), len))
                }
                LUA_TNUMBER => Value::Number(lua_tonumber(state, at)),
                LUA_TNIL => Value::Nil,
                LUA_TTABLE => Value::Table,
                LUA_TBOOLEAN => Value::Boolean(lua_toboolean(state, at) != 0),
                LUA_TFUNCTION => Value::Function,
                LUA_TTHREAD => Value::Thread,
                _ => Value::Null,
            }
        }
    }

    /// An argument that is a string, or a number, which becomes one.
    #[inline]
    pub fn argument_as_string(&mut self, at: Position) -> Option<&'a [u8]> {
        if at == 0 || at > self.arguments {
            return None;
        }
        let mut len = 0;
        // SAFETY: as in `argument`. Only a number is replaced, and nothing borrows from a number.
        unsafe {
            let bytes = lua_tolstring(self.state, at as c_int, &mut len);
            (!bytes.is_null()).then(|| slice::from_raw_parts(bytes.cast(), len))
        }
    }

    /// A number, or a string that reads as one.
    #[inline]
    pub fn as_number(&self, at: Position) -> Option<f64> {
        let at = (1..=self.top).contains(&at).then_some(at as c_int)?;
        // SAFETY: the position is in the frame.
        unsafe {
            let number = lua_tonumber(self.state, at);
            (number != 0.0 || lua_isnumber(self.state, at) != 0).then_some(number)
        }
    }

    #[inline]
    pub(super) fn index(&self, at: Position) -> c_int {
        assert!((1..=self.top).contains(&at), "no value at {at}");
        at as c_int
    }

    #[inline]
    fn table(&self, at: Position) -> c_int {
        let index = self.index(at);
        // SAFETY: the position is in the frame.
        assert!(unsafe { lua_type(self.state, index) } == LUA_TTABLE, "no table at {at}");
        index
    }

    /// Makes room for `count` more values.
    #[inline]
    pub fn reserve(&mut self, count: usize) -> Result<(), Raise> {
        if count <= self.room.saturating_sub(self.top) { Ok(()) } else { self.grow(count) }
    }

    #[cold]
    fn grow(&mut self, count: usize) -> Result<(), Raise> {
        let fits = |count| {
            // SAFETY: this reports failure, and does not raise.
            c_int::try_from(count).is_ok_and(|count| unsafe { lua_checkstack(self.state, count) } != 0)
        };
        let granted = [count.max(64), count].into_iter().find(|&count| fits(count));
        self.room = self.top + granted.ok_or_else(|| Raise::message("stack overflow"))?;
        Ok(())
    }

    /// Fails unless so many more bytes fit within the memory limit.
    #[inline]
    pub fn afford(&self, bytes: usize) -> Result<(), Raise> {
        if self.shared.used.get().saturating_add(bytes) <= self.shared.limit.get() {
            Ok(())
        } else {
            Err(Raise::out_of_memory())
        }
    }

    /// Counts memory that Rust code holds against the limit, for the length of `action`.
    pub fn charging<R>(
        &mut self,
        bytes: usize,
        action: impl FnOnce(&mut Self) -> Result<R, Raise>,
    ) -> Result<R, Raise> {
        self.afford(bytes)?;
        self.shared.used.update(|used| used + bytes);
        let result = action(self);
        self.shared.used.update(|used| used - bytes);
        result
    }

    /// A table's growth cannot be foreseen, so it is refused once the limit has been passed.
    #[inline]
    fn afford_growth(&self) -> Result<(), Raise> {
        self.afford(0)
    }

    /// Accounts for the values that the next operation takes off the top.
    #[inline]
    pub(super) fn take(&mut self, count: usize) {
        assert!(self.top - self.floor >= count, "too few values");
        self.top -= count;
    }

    /// Runs an operation that adds one value, and returns that value's position.
    #[inline(always)]
    pub(super) fn put(&mut self, push: impl FnOnce(*mut lua_State)) -> Result<Position, Raise> {
        self.reserve(1)?;
        push(self.state);
        self.top += 1;
        Ok(self.top)
    }

    /// Drops the values above `top`.
    #[inline]
    pub fn truncate(&mut self, top: Position) {
        self.take(self.top.saturating_sub(top));
        // SAFETY: this only lowers the top.
        unsafe { lua_settop(self.state, self.top as c_int) }
    }

    #[inline]
    pub fn push_nil(&mut self) -> Result<Position, Raise> {
        // SAFETY: `put` makes room.
        self.put(|state| unsafe { lua_pushnil(state) })
    }

    #[inline]
    pub fn push_null(&mut self) -> Result<Position, Raise> {
        // SAFETY: `put` makes room.
        self.put(|state| unsafe { lua_pushlightuserdata(state, ptr::null_mut()) })
    }

    #[inline]
    pub fn push_boolean(&mut self, value: bool) -> Result<Position, Raise> {
        // SAFETY: `put` makes room.
        self.put(|state| unsafe { lua_pushboolean(state, value.into()) })
    }

    #[inline]
    pub fn push_number(&mut self, value: f64) -> Result<Position, Raise> {
        // SAFETY: `put` makes room.
        self.put(|state| unsafe { lua_pushnumber(state, value) })
    }

    #[inline]
    pub fn push_string(&mut self, bytes: impl AsRef<[u8]>) -> Result<Position, Raise> {
        let bytes = bytes.as_ref();
        self.afford(bytes.len())?;
        // SAFETY: `put` makes room, and Lua copies the bytes.
        self.put(|state| unsafe { lua_pushlstring_(state, bytes.as_ptr().cast(), bytes.len()) })
    }

    /// A new table, with room for so many elements in sequence and so many others.
    #[inline]
    pub fn push_table(&mut self, elements: usize, fields: u8) -> Result<Position, Raise> {
        const ELEMENT_SIZE: usize = 16;
        self.afford(elements.min(super::MAX_MEMORY) * ELEMENT_SIZE)?;
        // SAFETY: `put` makes room, and a size within the memory limit is within Lua's.
        self.put(|state| unsafe { lua_createtable(state, elements as c_int, fields.into()) })
    }

    #[inline]
    pub fn push_copy(&mut self, at: Position) -> Result<Position, Raise> {
        let index = self.index(at);
        // SAFETY: `put` makes room, and the position is in the frame.
        self.put(|state| unsafe { lua_pushvalue(state, index) })
    }

    pub fn push_globals(&mut self) -> Result<Position, Raise> {
        // SAFETY: `put` makes room.
        self.put(|state| unsafe { lua_pushvalue(state, LUA_GLOBALSINDEX) })
    }

    /// Moves the top value to `at`, in place of the one there.
    #[inline]
    pub fn replace(&mut self, at: Position) {
        self.take(1);
        assert!(at > self.floor, "the value at {at} must stay");
        // SAFETY: both values are in the frame, and above the floor.
        unsafe { lua_replace(self.state, self.index(at)) }
    }

    /// What `#` gives for a table.
    #[inline]
    pub fn length(&self, table: Position) -> usize {
        // SAFETY: it is a table.
        unsafe { lua_objlen(self.state, self.table(table)) }
    }

    #[inline]
    pub fn push_element(&mut self, table: Position, index: i32) -> Result<Position, Raise> {
        let table = self.table(table);
        // SAFETY: `put` makes room, and it is a table.
        self.put(|state| unsafe { lua_rawgeti_(state, table, index) })
    }

    /// Replaces the key at the top with its value in `table`.
    #[inline]
    pub fn look_up(&mut self, table: Position) -> Value<'_> {
        self.take(1);
        // SAFETY: it is a table, and the key is above the floor.
        unsafe { lua_rawget_(self.state, self.table(table)) };
        self.top += 1;
        self.get(self.top)
    }

    /// Moves the top value into `table`.
    #[inline]
    pub fn set_element(&mut self, table: Position, index: i32) -> Result<(), Raise> {
        self.afford_growth()?;
        self.take(1);
        self.writes += 1;
        // SAFETY: it is a table, which within the memory limit cannot overflow.
        unsafe { lua_rawseti_(self.state, self.table(table), index) };
        Ok(())
    }

    /// Moves the top two values, a key and then its value, into `table`.
    #[inline]
    pub fn set(&mut self, table: Position) -> Result<(), Raise> {
        self.afford_growth()?;
        let key = self.index(self.top.saturating_sub(1));
        let refuse = |stack: &mut Self, text| stack.push_string(text).and(Err(Raise::top()));
        // SAFETY: as in `set_element`, and the two keys that would raise are refused.
        unsafe {
            match lua_type(self.state, key) {
                LUA_TNIL => return refuse(self, "table index is nil"),
                LUA_TNUMBER if lua_tonumber(self.state, key).is_nan() => {
                    return refuse(self, "table index is NaN");
                }
                _ => self.take(2),
            }
            lua_rawset(self.state, self.table(table));
        }
        self.writes += 1;
        Ok(())
    }

    /// Shows `visit` the position of each key, with its value above it, until it returns false. Returns
    /// whether all were seen. `visit` must not change any table or call a function.
    #[inline]
    pub fn for_each(
        &mut self,
        table: Position,
        mut visit: impl FnMut(&mut Self, Position) -> Result<bool, Raise>,
    ) -> Result<bool, Raise> {
        let (table, floor, writes) = (self.table(table), self.floor, self.writes);
        self.reserve(2)?;
        let key = self.push_nil()?;
        self.floor = key;
        let outcome = loop {
            // SAFETY: there is room for the value. The key is nil or the table's own, as the floor has kept
            // both in place and no table has changed.
            if unsafe { lua_next(self.state, table) } == 0 {
                self.top -= 1;
                break Ok(true);
            }
            self.top += 1;
            match visit(self, key) {
                Ok(true) => self.truncate(key),
                Ok(false) => break Ok(false),
                Err(raise) => break Err(raise),
            }
            assert!(self.writes == writes, "a table changed during iteration");
        };
        self.floor = floor;
        // An error may have left its value on top.
        outcome.inspect(|_| self.truncate(key - 1))
    }

    /// Pushes a value's metatable, if it has one.
    #[inline]
    pub fn push_metatable(&mut self, at: Position) -> Result<Option<Position>, Raise> {
        self.reserve(1)?;
        // SAFETY: there is room, and the position is in the frame.
        let found = unsafe { lua_getmetatable(self.state, self.index(at)) } != 0;
        self.top += usize::from(found);
        Ok(found.then_some(self.top))
    }

    /// Makes the table at the top the metatable of `table`.
    pub fn set_metatable(&mut self, table: Position) {
        self.table(self.top);
        self.take(1);
        // SAFETY: both are tables, and tables have no finalisers.
        unsafe { lua_setmetatable(self.state, self.table(table)) };
    }

    /// Moves the top value off the stack.
    pub fn anchor(&mut self) -> Result<Anchor, Raise> {
        self.afford(0)?;
        self.reserve(1)?;
        self.take(1);
        // SAFETY: there is a value, and room to work. The registry is a table like any other.
        Ok(Anchor(unsafe { luaL_ref(self.state, LUA_REGISTRYINDEX) }))
    }

    #[inline]
    pub fn push_anchored(&mut self, anchor: Anchor) -> Result<Position, Raise> {
        // SAFETY: `put` makes room. A stale anchor finds some other value, or nil.
        self.put(|state| unsafe { lua_rawgeti_(state, LUA_REGISTRYINDEX, anchor.0) })
    }

    pub fn release(&mut self, anchor: Anchor) {
        self.reserve(1).expect("anchors are released from a shallow stack");
        // SAFETY: there is room to work.
        unsafe { luaL_unref(self.state, LUA_REGISTRYINDEX, anchor.0) }
    }
}
