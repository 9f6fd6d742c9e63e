//! A Lua 5.1 machine, seen as a stack of values behind a safe interface.
//!
//! Lua reports errors with `longjmp`, which must not cross a Rust frame that owns anything. Guarding each
//! operation with a protected call, as general bindings do, makes building and reading tables five times
//! slower. Here no operation can raise in the first place:
//!
//! - Lua's allocator refuses memory only while Lua code runs. Rust code gets [`Raise`] from the operation.
//! - Tables are read and written raw, and nothing can have a finaliser, so no operation runs Lua code,
//!   except [`Stack::call`], which is protected.
//! - A native function returns its error, which is raised once its frames are gone.
#![allow(unsafe_code)]

mod calls;
mod stack;
#[cfg(test)]
mod tests;

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr;
use std::rc::Rc;

use mlua_sys::*;

pub use self::calls::{Guard, Native, Raise, Verdict};
pub use self::stack::{Anchor, Position, Stack, Value};

/// Lua's tables raise an error of their own at 2^26 hash nodes, which need more memory than this.
pub const MAX_MEMORY: usize = 1 << 30;
/// A few microseconds of work. One instruction can take far longer, if it copies a huge string.
const INSTRUCTIONS_PER_CHECK: i32 = 500;
/// Enough for doubles and pointers, which are all that Lua stores.
const ALIGNMENT: usize = 8;

/// The program around a machine.
pub trait Embedder: Sized + 'static {
    /// What native functions can reach during one call into Lua.
    type Run<'r>;

    /// Asked often while Lua runs or compiles. A refusal raises `nil`.
    fn may_continue(run: &mut Self::Run<'_>) -> bool;
}

/// What Lua's callbacks reach through the allocator's user pointer.
struct Shared {
    used: Cell<usize>,
    limit: Cell<usize>,
    /// Whether no Rust frame lies between here and the nearest protected call.
    may_raise: Cell<bool>,
    /// The run that was lent to the innermost [`Stack::call`].
    run: Cell<*mut ()>,
}

pub struct Machine<E> {
    state: *mut lua_State,
    shared: Rc<Shared>,
    embedder: PhantomData<E>,
}

impl<E: Embedder> Machine<E> {
    /// A machine with the base, table, string and math libraries, less the functions that could break it:
    /// those that load bytecode or files or make finalisers, and `unpack`, whose range check overflows.
    pub fn new() -> Self {
        let shared = Rc::new(Shared {
            used: 0.into(),
            limit: MAX_MEMORY.into(),
            may_raise: false.into(),
            run: Cell::default(),
        });
        // SAFETY: `shared` outlives the state. Allocation cannot fail, and nothing else here can raise.
        let state = unsafe {
            let state = lua_newstate(reallocate, Rc::as_ptr(&shared).cast_mut().cast());
            for open in [luaopen_base, luaopen_table, luaopen_string, luaopen_math] {
                lua_pushcfunction(state, open);
                lua_call(state, 0, 0);
            }
            for name in [c"dofile", c"load", c"loadfile", c"loadstring", c"newproxy", c"unpack"] {
                lua_pushnil(state);
                lua_setglobal(state, name.as_ptr());
            }
            lua_sethook(state, Some(calls::hook::<E>), LUA_MASKCOUNT, INSTRUCTIONS_PER_CHECK);
            state
        };
        Self { state, shared, embedder: PhantomData }
    }

    /// Lends an empty stack.
    #[inline]
    pub fn with_stack<R>(&mut self, action: impl FnOnce(&mut Stack<'_, E>) -> R) -> R {
        // SAFETY: no function is running, as `self` is borrowed, so this is the empty base frame.
        let mut stack = unsafe { Stack::of_frame(self.state, &self.shared, false) };
        let result = action(&mut stack);
        stack.truncate(0);
        result
    }

    #[inline]
    pub fn memory_used(&self) -> usize {
        self.shared.used.get()
    }

    #[inline]
    pub fn memory_limit(&self) -> usize {
        self.shared.limit.get()
    }

    #[inline]
    pub fn set_memory_limit(&mut self, bytes: usize) {
        self.shared.limit.set(bytes.min(MAX_MEMORY));
    }

    /// Frees all garbage, and undoes what `collectgarbage` may have done to the collector's pace.
    pub fn collect_garbage(&mut self) {
        const USUAL_PACE: i32 = 200;
        // SAFETY: without finalisers, and with allocation unlimited, the collector cannot raise.
        unsafe {
            lua_gc(self.state, LUA_GCSETPAUSE, USUAL_PACE);
            lua_gc(self.state, LUA_GCSETSTEPMUL, USUAL_PACE);
            lua_gc(self.state, LUA_GCCOLLECT, 0);
        }
    }
}

impl<E: Embedder> Default for Machine<E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E> Drop for Machine<E> {
    fn drop(&mut self) {
        // SAFETY: the state is open, and nothing borrows it.
        unsafe { lua_close(self.state) }
    }
}

unsafe extern "C" fn reallocate(
    shared: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
) -> *mut c_void {
    // SAFETY: Lua passes back the machine's `Shared`, and a block's true size, which is 0 only for null. A new
    // size is within the limit, or was asked for by Rust code that holds as many bytes, so its layout is valid.
    unsafe {
        let shared = &*shared.cast::<Shared>();
        let used = (shared.used.get() - old).saturating_add(new);
        if used > shared.limit.get() && new > old && shared.may_raise.get() {
            return ptr::null_mut();
        }
        shared.used.set(used);
        let layout = |size| Layout::from_size_align_unchecked(size, ALIGNMENT);
        let moved = match (old, new) {
            (0, 0) => return ptr::null_mut(),
            (_, 0) => {
                alloc::dealloc(block.cast(), layout(old));
                return ptr::null_mut();
            }
            (0, _) => alloc::alloc(layout(new)),
            _ => alloc::realloc(block.cast(), layout(old), new),
        };
        if moved.is_null() {
            alloc::handle_alloc_error(layout(new));
        }
        moved.cast()
    }
}
