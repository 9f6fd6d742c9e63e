//! Building the environment that scripts run in.

use std::ffi::CStr;

use super::{Anchor, Position, Raise, Returned, Run, Stack, Value, api, codecs, stdlib};

const SOURCE: &str = include_str!("sandbox.lua");
const SOURCE_NAME: &CStr = c"=sandbox";

/// The Lua values that Rust code needs to hand.
#[derive(Clone, Copy, Default)]
pub struct Anchors {
    /// The real table of globals, which scripts see through a stand-in.
    pub globals: Anchor,
    /// The metatables of that stand-in: while a library loads, and otherwise.
    pub loading_metatable: Anchor,
    pub running_metatable: Anchor,
    /// The real table behind each read-only stand-in.
    contents: Anchor,
    pub error_handler: Anchor,
    /// A function that indexes a table, with metamethods.
    pub index: Anchor,
    pub interruptible_order: Anchor,
    pub names: Names,
}

/// Strings that are pushed too often to be hashed each time.
#[derive(Clone, Copy, Default)]
pub struct Names {
    pub keys: Anchor,
    pub arguments: Anchor,
    pub ok: Anchor,
    pub err: Anchor,
    pub double: Anchor,
    pub big_number: Anchor,
    pub verbatim_string: Anchor,
    pub format: Anchor,
    pub string: Anchor,
    pub map: Anchor,
    pub set: Anchor,
}

pub fn build(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Result<Anchors, Raise> {
    stdlib::open(stack)?;
    codecs::open(stack)?;
    stack.library("redis", api::open)?;

    let function = stack.compile(run, SOURCE.as_bytes(), SOURCE_NAME)?;
    let contents = stack.push_table(0, 0)?;
    stack.push_copy(contents)?;
    // The guards that the sandbox's own code runs through need this already.
    run.workspace.anchors.contents = stack.anchor()?;
    let registration = stack.push_table(0, 0)?;
    api::open_for_loading(stack, registration)?;
    stack.push_native(|_, _| Err(Raise::message(READ_ONLY)))?;
    stack.push_native(refuse_read)?;
    stack.call(run, function, None)?;

    let mut name = |name: &str| stack.push_string(name).and_then(|_| stack.anchor());
    let names = Names {
        keys: name("KEYS")?,
        arguments: name("ARGV")?,
        ok: name("ok")?,
        err: name("err")?,
        double: name("double")?,
        big_number: name("big_number")?,
        verbatim_string: name("verbatim_string")?,
        format: name("format")?,
        string: name("string")?,
        map: name("map")?,
        set: name("set")?,
    };
    let error_handler = stack.push_native(note_error_location).and_then(|_| stack.anchor())?;
    let mut returned = |name| stack.field(function, name).map(drop).and_then(|()| stack.anchor());
    Ok(Anchors {
        globals: returned("globals")?,
        loading_metatable: returned("loading_metatable")?,
        running_metatable: returned("running_metatable")?,
        index: returned("index")?,
        interruptible_order: returned("interruptible_order")?,
        contents: run.workspace.anchors.contents,
        error_handler,
        names,
    })
}

const READ_ONLY: &str = "Attempt to modify a readonly table";

fn refuse_read(stack: &mut Stack<'_>, _: &mut Run<'_>) -> Returned {
    Err(Raise::message(match stack.argument_as_string(2) {
        Some(name) => {
            format!(
                "Script attempted to access nonexistent global variable '{}'",
                String::from_utf8_lossy(name)
            )
        }
        None => "Second argument to luaProtectedTableError must be a string or number".into(),
    }))
}

fn note_error_location(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    run.error_location = stack.location(|source| source != SOURCE_NAME);
    Ok(stack.arguments())
}

impl Anchors {
    /// Chooses where global names are looked up.
    pub fn set_environment(&self, stack: &mut Stack<'_>, metatable: Anchor) -> Result<(), Raise> {
        let environment = stack.push_globals()?;
        stack.push_anchored(metatable)?;
        stack.set_metatable(environment);
        stack.truncate(environment - 1);
        Ok(())
    }

    /// Pushes the real table, if the value at `at` is a read-only stand-in. It must never reach a script.
    #[inline]
    pub fn push_contents(&self, stack: &mut Stack<'_>, at: Position) -> Result<Option<Position>, Raise> {
        let Some(result) = (if at <= stack.top() { stack.push_metatable(at)? } else { None }) else {
            return Ok(None);
        };
        let contents = stack.push_anchored(self.contents)?;
        stack.push_copy(at)?;
        let is_stand_in = stack.look_up(contents) == Value::Table;
        stack.replace(result);
        stack.truncate(result - usize::from(!is_stand_in));
        Ok(is_stand_in.then_some(result))
    }

    #[inline]
    pub fn expect_writable(&self, stack: &mut Stack<'_>, at: Position) -> Result<(), Raise> {
        match self.push_contents(stack, at)? {
            None => Ok(()),
            Some(contents) => {
                stack.truncate(contents - 1);
                stack.push_string(READ_ONLY).and(Err(Raise::top()))
            }
        }
    }
}
