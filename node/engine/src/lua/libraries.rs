//! The loaded libraries of functions.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use levee_common::command::{Excerpt, ScriptingError};
use levee_common::resp::split_words;

use super::flags::split_shebang;
use super::interpreter::Interpreter;
use super::{Kind, Program, ScriptFlags};
use crate::{Engine, Host};

const LOAD_LIMIT: Duration = Duration::from_millis(500);

pub struct Function {
    pub name: Box<[u8]>,
    pub description: Option<Box<[u8]>>,
    pub program: Program,
}

pub struct Library {
    pub source: Box<[u8]>,
    pub functions: Vec<Rc<Function>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loading {
    New,
    Replacing,
    /// It was accepted once, so it replaces its namesake however long that takes.
    Restoring,
}

/// What becomes of the loaded libraries when `FUNCTION RESTORE` brings others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    Append,
    Replace,
    Flush,
}

#[derive(Default)]
pub struct Libraries {
    pub(super) interpreter: Option<Box<Interpreter>>,
    by_name: BTreeMap<Box<[u8]>, Library>,
    /// By their names in lower case.
    functions: HashMap<Vec<u8>, Rc<Function>>,
    lowered: Vec<u8>,
}

impl Libraries {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &Library)> {
        self.by_name.iter().map(|(name, library)| (&**name, library))
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    /// The bytes in use by the libraries' Lua machine.
    pub fn machine_memory(&self) -> usize {
        self.interpreter.as_ref().map_or(0, |interpreter| interpreter.machine.memory_used())
    }

    /// The bytes that the libraries take outside that machine.
    pub fn cache_memory(&self) -> usize {
        let sources = self.by_name.values().map(|library| library.source.len());
        self.function_count() * size_of::<Function>() + sources.sum::<usize>()
    }

    pub(super) fn flags_of(&self, name: &[u8]) -> Option<ScriptFlags> {
        self.functions.get(&name.to_ascii_lowercase()).map(|function| function.program.flags)
    }

    /// Finds a function by its name in any case.
    #[inline]
    pub fn function(&mut self, name: &[u8]) -> Option<Rc<Function>> {
        self.lowered.clear();
        self.lowered.shrink_to(256);
        self.lowered.extend(name.iter().map(u8::to_ascii_lowercase));
        self.functions.get(&self.lowered).cloned()
    }

    /// Returns whether there was such a library.
    pub fn delete(&mut self, name: &[u8]) -> bool {
        let Some(library) = self.by_name.remove(name) else { return false };
        for function in &library.functions {
            self.functions.remove(&function.name.to_ascii_lowercase());
        }
        self.release(&library.functions);
        true
    }

    pub fn flush(&mut self) {
        *self = Self::default();
    }

    fn release(&mut self, functions: &[Rc<Function>]) {
        if let Some(interpreter) = &mut self.interpreter {
            interpreter.release(functions.iter().map(|function| function.program.code));
            interpreter.forget_settled_size();
        }
    }

    fn install(&mut self, name: &[u8], library: Library) -> Result<(), ScriptingError> {
        let replaced = self.by_name.get(name).map_or(&[][..], |old| &old.functions);
        let is_taken = |function: &&Rc<Function>| {
            let namesake = self.functions.get(&function.name.to_ascii_lowercase());
            namesake.is_some_and(|namesake| !replaced.iter().any(|old| Rc::ptr_eq(old, namesake)))
        };
        if let Some(taken) = library.functions.iter().find(is_taken) {
            self.release(&library.functions);
            return Err(ScriptingError::FunctionExists(Excerpt::whole(&taken.name)));
        }
        self.delete(name);
        let by_name =
            library.functions.iter().map(|function| (function.name.to_ascii_lowercase(), function.clone()));
        self.functions.extend(by_name);
        self.by_name.insert(name.into(), library);
        Ok(())
    }
}

impl Engine {
    /// The source of each library, which is all that a snapshot needs of it.
    pub fn library_sources(&self) -> impl Iterator<Item = &[u8]> {
        self.lua.libraries.iter().map(|(_, library)| &*library.source)
    }

    /// Loads one of [`library_sources`](Self::library_sources), without logging it.
    pub fn restore_library(&mut self, host: &mut dyn Host, source: &[u8]) -> Result<(), ScriptingError> {
        self.load_library(host, source, Loading::Restoring).map(drop)
    }

    /// Returns the library's name. A refused library changes nothing.
    pub(crate) fn load_library(
        &mut self,
        host: &mut dyn Host,
        source: &[u8],
        loading: Loading,
    ) -> Result<Vec<u8>, ScriptingError> {
        let (name, library) = self.compile_library(host, source, loading)?;
        self.lua.libraries.install(&name, library)?;
        Ok(name)
    }

    /// Loads all the libraries, or else none.
    pub(crate) fn merge_libraries(
        &mut self,
        host: &mut dyn Host,
        sources: &[Vec<u8>],
        merge: Merge,
    ) -> Result<(), ScriptingError> {
        let mut arrivals = Vec::new();
        let compiled = sources.iter().try_for_each(|source| {
            self.compile_library(host, source, Loading::Replacing).map(|arrival| arrivals.push(arrival))
        });
        let libraries = &mut self.lua.libraries;
        let is_replaced = |name: &[u8]| match merge {
            Merge::Append => false,
            Merge::Replace => arrivals.iter().any(|(new, _)| new == name),
            Merge::Flush => true,
        };
        let staying = libraries.iter().filter(|(name, _)| !is_replaced(name));
        let all = staying.chain(arrivals.iter().map(|(name, library)| (&name[..], library)));
        if let Err(error) = compiled.and_then(|()| check_names(all)) {
            arrivals.iter().for_each(|(_, library)| libraries.release(&library.functions));
            return Err(error);
        }
        let replaced: Vec<_> = libraries.by_name.keys().filter(|name| is_replaced(name)).cloned().collect();
        replaced.iter().for_each(|name| _ = libraries.delete(name));
        arrivals.into_iter().try_for_each(|(name, library)| libraries.install(&name, library))
    }

    /// Its functions must be installed or released.
    fn compile_library(
        &mut self,
        host: &mut dyn Host,
        source: &[u8],
        loading: Loading,
    ) -> Result<(Vec<u8>, Library), ScriptingError> {
        let (name, code) = read_shebang(source)?;
        if loading == Loading::New && self.lua.libraries.by_name.contains_key(&name[..]) {
            return Err(ScriptingError::LibraryExists(Excerpt::whole(&name)));
        }
        let limit = if loading == Loading::Restoring { Duration::MAX } else { LOAD_LIMIT };
        let functions = self.with_interpreter(Kind::Function, host, |interpreter, engine, host| {
            let top_level = interpreter
                .compile(engine, host, code, c"@user_function")
                .map_err(ScriptingError::LibrarySyntax)?;
            interpreter.register(engine, host, top_level, limit).map_err(ScriptingError::Registration)
        })?;
        if functions.is_empty() {
            return Err(ScriptingError::EmptyLibrary);
        }
        let library =
            Library { source: source.into(), functions: functions.into_iter().map(Rc::new).collect() };
        Ok((name, library))
    }
}

/// Refuses two libraries, or two functions, of one name.
fn check_names<'a>(libraries: impl Iterator<Item = (&'a [u8], &'a Library)>) -> Result<(), ScriptingError> {
    let (mut names, mut functions) = (HashSet::default(), HashSet::default());
    for (name, library) in libraries {
        if !names.insert(name) {
            return Err(ScriptingError::LibraryRestored(Excerpt::whole(name)));
        }
        if let Some(taken) =
            library.functions.iter().find(|it| !functions.insert(it.name.to_ascii_lowercase()))
        {
            return Err(ScriptingError::FunctionExists(Excerpt::whole(&taken.name)));
        }
    }
    Ok(())
}

pub(super) fn is_valid_name(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// A library's name, and the code that follows it.
fn read_shebang(source: &[u8]) -> Result<(Vec<u8>, &[u8]), ScriptingError> {
    if !source.starts_with(b"#!") {
        return Err(ScriptingError::NoMetadata);
    }
    let (line, code) = split_shebang(source).ok_or(ScriptingError::Metadata)?;
    let words = split_words(line).map_err(|_| ScriptingError::Metadata)?;
    let mut name = None;
    for word in &words[1..] {
        let Some((_, value)) = word.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="))
        else {
            return Err(ScriptingError::MetadataValue(Excerpt::whole(word)));
        };
        if name.replace(value).is_some() {
            return Err(ScriptingError::SecondName);
        }
    }
    let (name, language) = (name.ok_or(ScriptingError::NoName)?, &words[0][2..]);
    if !is_valid_name(name) {
        return Err(ScriptingError::Name);
    }
    if !language.eq_ignore_ascii_case(b"lua") {
        return Err(ScriptingError::NoEngine(Excerpt::whole(language)));
    }
    Ok((name.into(), code))
}
