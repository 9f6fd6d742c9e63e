//! Calls from Rust into Lua and back, and the errors that cross with them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::{mem, process, ptr};

use mlua_sys::*;

use super::{Embedder, Position, Shared, Stack};

/// A function for Lua to call. It returns how many values at the top of the stack are its results.
pub type Native<E> = for<'a, 'r> fn(&mut Stack<'a, E>, &mut <E as Embedder>::Run<'r>) -> Result<usize, Raise>;

/// Runs ahead of one of Lua's own functions, in the same frame, so that errors keep their names and lines.
pub type Guard<E> =
    for<'a, 'r> fn(&mut Stack<'a, E>, &mut <E as Embedder>::Run<'r>) -> Result<Verdict, Raise>;

pub enum Verdict {
    /// Return so many values from the top.
    Return(usize),
    /// Run Lua's function on what the guard left above the arguments, or if nothing on the arguments.
    Proceed,
}

/// A Lua error on its way out of Rust code. Boxed, so that results fit in registers.
#[derive(Debug)]
pub struct Raise(Box<Cause>);

#[derive(Debug)]
enum Cause {
    Top,
    Message(String),
    Argument(Position, String),
}

impl Raise {
    /// The error is the value at the top of the stack.
    #[cold]
    pub fn top() -> Self {
        Self(Box::new(Cause::Top))
    }

    /// The caller's line is put in front.
    #[cold]
    pub fn message(text: impl Into<String>) -> Self {
        Self(Box::new(Cause::Message(text.into())))
    }

    #[cold]
    pub fn argument(at: Position, complaint: impl Into<String>) -> Self {
        Self(Box::new(Cause::Argument(at, complaint.into())))
    }

    #[cold]
    pub fn out_of_memory() -> Self {
        Self::message("not enough memory")
    }

    /// `None` if the error is a value on the stack.
    pub fn text(&self) -> Option<&str> {
        match &*self.0 {
            Cause::Top => None,
            Cause::Message(text) | Cause::Argument(_, text) => Some(text),
        }
    }
}

/// The first upvalue of a native function is its Rust address.
const ADDRESS: c_int = lua_upvalueindex(1);
const COMPANION: c_int = lua_upvalueindex(2);
/// Compiling some expressions takes quadratic time, so the embedder is asked between pieces of source.
const SOURCE_PIECE: usize = 1024;

impl<E: Embedder> Stack<'_, E> {
    pub fn push_native(&mut self, native: Native<E>) -> Result<Position, Raise> {
        self.push_nil()?;
        self.push_closure(native)
    }

    /// Replaces the top value with a function that has it as its [companion](Self::push_companion).
    pub fn push_closure(&mut self, native: Native<E>) -> Result<Position, Raise> {
        self.enclose(native as *mut c_void, enter_native::<E>)
    }

    /// Replaces one of Lua's own functions, at the top, with a guarded one.
    pub fn push_guarded(&mut self, guard: Guard<E>) -> Result<Position, Raise> {
        self.reserve(1)?;
        let stock = self.index(self.top);
        // SAFETY: there is room for an upvalue, and the process ends if one was pushed.
        if unsafe {
            lua_iscfunction(self.state, stock) == 0 || !lua_getupvalue(self.state, stock, 1).is_null()
        } {
            // It would run with the guard's upvalues in place of its own.
            process::abort();
        }
        self.enclose(guard as *mut c_void, enter_guarded::<E>)
    }

    fn enclose(&mut self, address: *mut c_void, entry: lua_CFunction) -> Result<Position, Raise> {
        self.afford(0)?;
        self.reserve(1)?;
        self.take(1);
        // SAFETY: there is room for the address, and the companion is above the floor.
        self.put(|state| unsafe {
            lua_pushlightuserdata(state, address);
            lua_insert(state, -2);
            lua_pushcclosure(state, entry, 2);
        })
    }

    /// Pushes the value that the running function was made with.
    #[inline]
    pub fn push_companion(&mut self) -> Result<Position, Raise> {
        assert!(self.is_native, "no function is running");
        // SAFETY: `put` makes room, and every native function has two upvalues.
        self.put(|state| unsafe { lua_pushvalue(state, COMPANION) })
    }

    /// Replaces the function at `function`, and its arguments above it, with its results or its error.
    /// `handler` is a function further down, which sees an error where it arises and returns it.
    #[inline]
    pub fn call(
        &mut self,
        run: &mut E::Run<'_>,
        function: Position,
        handler: Option<Position>,
    ) -> Result<(), Raise> {
        let arguments = self.top - self.index(function) as usize;
        self.take(arguments + 1);
        let handler = handler.map_or(0, |at| self.index(at));
        let outer_run = self.shared.run.replace(ptr::from_mut(run).cast());
        self.shared.may_raise.set(true);
        // SAFETY: the values are above the floor, and the call is protected. `run` is lent until it returns.
        let status = unsafe {
            let status = lua_pcall(self.state, arguments as c_int, LUA_MULTRET, handler);
            self.top = lua_gettop(self.state) as usize;
            status
        };
        self.shared.may_raise.set(false);
        self.shared.run.set(outer_run);
        self.writes += 1;
        if status == LUA_OK { Ok(()) } else { Err(Raise::top()) }
    }

    /// Pushes the function that `source` compiles to, or the complaint. Bytecode is never accepted.
    pub fn compile(&mut self, run: &mut E::Run<'_>, source: &[u8], name: &CStr) -> Result<Position, Raise> {
        struct Reader<'s, 'r, E: Embedder> {
            /// Lua takes for bytecode whatever starts with an escape, so a space goes first.
            lead: Option<&'s [u8]>,
            source: &'s [u8],
            run: &'s mut E::Run<'r>,
        }

        unsafe extern "C-unwind" fn read<E: Embedder>(
            _: *mut lua_State,
            reader: *mut c_void,
            len: *mut usize,
        ) -> *const c_char {
            // SAFETY: Lua passes back the reader that `compile` lent it, and a place for the length.
            let (reader, len) = unsafe { (&mut *reader.cast::<Reader<'_, '_, E>>(), &mut *len) };
            let piece = reader.lead.take().or_else(|| {
                let wanted = reader.source.len().min(SOURCE_PIECE);
                or_abort(|| E::may_continue(reader.run)).then(|| reader.source.split_off(..wanted))?
            });
            *len = piece.map_or(0, <[u8]>::len);
            piece.map_or(ptr::null(), |piece| piece.as_ptr().cast())
        }

        let (mut reader, mut status, shared) =
            (Reader::<E> { lead: Some(b" "), source, run }, LUA_OK, self.shared);
        // The compiler formats its complaints on the stack.
        self.reserve(LUA_MINSTACK as usize)?;
        let result = self.put(|state| {
            shared.may_raise.set(true);
            // SAFETY: loading is protected, runs no Lua code, and leaves one value.
            status = unsafe { lua_load(state, read::<E>, (&raw mut reader).cast(), name.as_ptr()) };
            shared.may_raise.set(false);
        })?;
        match status {
            _ if !E::may_continue(reader.run) => Err(Raise::message("compilation was stopped")),
            LUA_OK => Ok(result),
            _ => Err(Raise::top()),
        }
    }

    /// The source name and line of the innermost Lua function whose name `accept` takes.
    pub fn location(&self, accept: impl Fn(&CStr) -> bool) -> Option<(String, i32)> {
        const LEVELS: c_int = 8;
        // SAFETY: the record is plain data, which Lua fills with a name that lives as long as its frame.
        unsafe {
            let mut frame: lua_Debug = mem::zeroed();
            for level in 0..LEVELS {
                if lua_getstack(self.state, level, &mut frame) == 0 {
                    break;
                }
                lua_getinfo(self.state, c"Sl".as_ptr(), &mut frame);
                let source = CStr::from_ptr(frame.source);
                if frame.currentline > 0 && accept(source) {
                    return Some((source.to_string_lossy().into(), frame.currentline));
                }
            }
        }
        None
    }
}

/// A panic must not unwind through Lua. Where panics abort anyway, this costs nothing.
#[inline(always)]
fn or_abort<R>(action: impl FnOnce() -> R) -> R {
    panic::catch_unwind(AssertUnwindSafe(action)).unwrap_or_else(|_| process::abort())
}

/// # Safety
/// `state` must belong to a [`Machine`](super::Machine) that lives for `'a`.
#[inline(always)]
unsafe fn shared_of<'a>(state: *mut lua_State) -> &'a Shared {
    let mut shared = ptr::null_mut();
    // SAFETY: the machine gave its `Shared` to the allocator.
    unsafe {
        lua_getallocf(state, &mut shared);
        &*shared.cast()
    }
}

/// How a native function ends. It owns nothing, so the frame that holds it may be jumped over.
#[derive(Clone, Copy)]
enum Exit {
    Return(c_int),
    Proceed,
    Raise,
    /// The complaint is at the top of the stack.
    RaiseArgument(c_int),
}

/// Runs the Rust side of a native function.
///
/// # Safety
/// Lua must just have called that function, on a machine of `E`.
#[inline(always)]
unsafe fn serve<E: Embedder>(
    state: *mut lua_State,
    body: impl FnOnce(&mut Stack<'_, E>, &mut E::Run<'_>) -> Result<Verdict, Raise>,
) -> Exit {
    // SAFETY: Lua code runs only inside `Stack::call`, which has lent its run. `body` works for any lifetime,
    // so it can keep nothing. An emptied frame has room for the two parts of a message.
    or_abort(|| unsafe {
        let shared = shared_of(state);
        shared.may_raise.set(false);
        let mut stack = Stack::of_frame(state, shared, true);
        let push = |text: &str| lua_pushlstring_(state, text.as_ptr().cast(), text.len());
        let exit = match body(&mut stack, &mut *shared.run.get().cast()).map_err(|raise| *raise.0) {
            Ok(Verdict::Return(count)) => {
                assert!(count <= stack.top, "too few results");
                Exit::Return(count as c_int)
            }
            Ok(Verdict::Proceed) => {
                if stack.top > stack.arguments() {
                    (0..stack.arguments()).for_each(|_| lua_remove(state, 1));
                    assert!(
                        lua_gettop(state) <= stack.arguments() as c_int + 2,
                        "Lua's function needs its room"
                    );
                }
                Exit::Proceed
            }
            Err(Cause::Top) => {
                lua_settop(state, stack.top.max(1) as c_int);
                Exit::Raise
            }
            Err(Cause::Message(text)) => {
                lua_settop(state, 0);
                luaL_where(state, 1);
                push(&text);
                lua_concat(state, 2);
                Exit::Raise
            }
            Err(Cause::Argument(at, complaint)) => {
                lua_settop(state, 0);
                push(&complaint);
                Exit::RaiseArgument(at as c_int)
            }
        };
        shared.may_raise.set(true);
        exit
    })
}

/// # Safety
/// As for [`serve`], and the caller's frame must own nothing.
#[inline(always)]
unsafe fn leave(state: *mut lua_State, exit: Exit) -> c_int {
    // SAFETY: `serve` has left what each exit needs, and only a guard, whose companion is a C function, proceeds.
    unsafe {
        match exit {
            Exit::Return(count) => count,
            Exit::Proceed => lua_tocfunction(state, COMPANION).map_or(0, |stock| stock(state)),
            Exit::Raise => lua_error(state),
            Exit::RaiseArgument(at) => luaL_argerror(state, at, lua_tostring(state, -1)),
        }
    }
}

unsafe extern "C-unwind" fn enter_native<E: Embedder>(state: *mut lua_State) -> c_int {
    // SAFETY: only `push_closure` gives this to Lua, with a `Native<E>` as the address.
    unsafe {
        let native: Native<E> = mem::transmute(lua_touserdata(state, ADDRESS));
        leave(state, serve::<E>(state, |stack, run| native(stack, run).map(Verdict::Return)))
    }
}

unsafe extern "C-unwind" fn enter_guarded<E: Embedder>(state: *mut lua_State) -> c_int {
    // SAFETY: only `push_guarded` gives this to Lua, with a `Guard<E>` as the address.
    unsafe {
        let guard: Guard<E> = mem::transmute(lua_touserdata(state, ADDRESS));
        leave(state, serve::<E>(state, guard))
    }
}

pub(super) unsafe extern "C-unwind" fn hook<E: Embedder>(state: *mut lua_State, _: *mut lua_Debug) {
    // SAFETY: Lua code is running, so a run is lent, and a hook has room on the stack. This frame owns nothing.
    unsafe {
        if !or_abort(|| E::may_continue(&mut *shared_of(state).run.get().cast())) {
            lua_pushnil(state);
            lua_error(state);
        }
    }
}
