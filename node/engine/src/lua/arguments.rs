//! Conveniences for native functions: reading arguments as Lua's own library does, and building tables.

use super::{Guard, Native, Position, Raise, Returned, Stack, Value};

pub fn type_name(value: Value<'_>) -> &'static str {
    match value {
        Value::Absent => "no value",
        Value::Nil => "nil",
        Value::Boolean(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Table => "table",
        Value::Function => "function",
        Value::Thread => "thread",
        Value::Null => "userdata",
    }
}

pub fn is_true(value: Value<'_>) -> bool {
    !matches!(value, Value::Absent | Value::Nil | Value::Boolean(false))
}

/// The part of a string that C code would see.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

impl<'a> Stack<'a> {
    #[cold]
    pub(super) fn wrong_type(&self, at: Position, expected: &str) -> Raise {
        Raise::argument(at, format!("{expected} expected, got {}", type_name(self.argument(at))))
    }

    #[inline]
    pub(super) fn is_omitted(&self, at: Position) -> bool {
        at > self.arguments() || self.argument(at) == Value::Nil
    }

    #[inline]
    pub(super) fn string(&mut self, at: Position) -> Result<&'a [u8], Raise> {
        self.argument_as_string(at).ok_or_else(|| self.wrong_type(at, "string"))
    }

    #[inline]
    pub(super) fn number(&self, at: Position) -> Result<f64, Raise> {
        self.as_number(at).filter(|_| at <= self.arguments()).ok_or_else(|| self.wrong_type(at, "number"))
    }

    #[inline]
    pub(super) fn integer(&self, at: Position) -> Result<i64, Raise> {
        self.number(at).map(|number| number as i64)
    }

    #[inline]
    pub(super) fn integer_or(&self, at: Position, default: i64) -> Result<i64, Raise> {
        if self.is_omitted(at) { Ok(default) } else { self.integer(at) }
    }

    #[inline]
    pub(super) fn expect_table(&self, at: Position) -> Result<(), Raise> {
        if self.argument(at) == Value::Table { Ok(()) } else { Err(self.wrong_type(at, "table")) }
    }

    #[inline]
    pub(super) fn return_number(&mut self, number: f64) -> Returned {
        self.push_number(number).map(|_| 1)
    }

    #[inline]
    pub(super) fn return_string(&mut self, bytes: impl AsRef<[u8]>) -> Returned {
        self.push_string(bytes).map(|_| 1)
    }

    #[inline]
    pub(super) fn push_strings(&mut self, strings: &[&[u8]]) -> Result<Position, Raise> {
        let table = self.push_table(strings.len(), 0)?;
        for (index, string) in (1..).zip(strings) {
            self.push_string(string)?;
            self.set_element(table, index)?;
        }
        Ok(table)
    }

    /// Pushes a field of a table.
    pub(super) fn field(&mut self, table: Position, name: &str) -> Result<Value<'_>, Raise> {
        self.push_string(name)?;
        Ok(self.look_up(table))
    }

    /// Sets a field of a table to what `push` pushes.
    pub(super) fn set_field(
        &mut self,
        table: Position,
        name: &str,
        push: impl FnOnce(&mut Self) -> Result<Position, Raise>,
    ) -> Result<(), Raise> {
        self.push_string(name)?;
        push(self)?;
        self.set(table)
    }

    /// Pushes a table of one field, which is how Lua sees the kinds of reply that it has no type for.
    #[inline]
    pub(super) fn push_tagged(
        &mut self,
        tag: super::Anchor,
        push: impl FnOnce(&mut Self) -> Result<Position, Raise>,
    ) -> Result<Position, Raise> {
        let table = self.push_table(0, 1)?;
        self.push_anchored(tag)?;
        push(self)?;
        self.set(table).map(|()| table)
    }

    pub(super) fn define(&mut self, table: Position, natives: &[(&str, Native)]) -> Result<(), Raise> {
        natives
            .iter()
            .try_for_each(|&(name, native)| self.set_field(table, name, |stack| stack.push_native(native)))
    }

    /// Puts guards in front of Lua's own functions in `table`.
    pub(super) fn guard(&mut self, table: Position, guards: &[(&str, Guard)]) -> Result<(), Raise> {
        guards.iter().try_for_each(|&(name, guard)| {
            self.set_field(table, name, |stack| {
                stack.field(table, name)?;
                stack.push_guarded(guard)
            })
        })
    }

    /// Lets `fill` add to the global table of this name, which is made if there is none.
    pub(super) fn library(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut Self, Position) -> Result<(), Raise>,
    ) -> Result<(), Raise> {
        let globals = self.push_globals()?;
        if self.field(globals, name)? == Value::Nil {
            self.push_table(0, 0)?;
        }
        let library = self.top();
        fill(self, library)?;
        self.set_field(globals, name, |stack| stack.push_copy(library))?;
        self.truncate(globals - 1);
        Ok(())
    }
}
