//! The cache of compiled scripts.

use std::cell::Cell;
use std::rc::Rc;

use foldhash::HashMap;
use levee_common::command::ScriptingError;

use super::interpreter::Interpreter;
use super::{Kind, Program, ScriptFlags};
use crate::{Engine, Host};

/// How many scripts that only `EVAL` has sent are kept. Those from `SCRIPT LOAD` stay until a flush.
const MAX_EVICTABLE: usize = 500;
/// Sources up to this size are kept, as finding one costs far less than computing its digest.
const MAX_KEPT_SOURCE: usize = 32 << 10;

/// SHA-1, in lower-case hexadecimal.
pub type Digest = [u8; 40];

pub fn digest(bytes: &[u8]) -> Digest {
    let hexadecimal = sha1_smol::Sha1::from(bytes).digest().to_string();
    hexadecimal.as_bytes().try_into().expect("SHA-1 has forty digits")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    WhileRecent,
    UntilFlushed,
}

pub struct Script {
    pub digest: Digest,
    pub program: Program,
    source: Option<Rc<[u8]>>,
    last_use: Cell<u64>,
}

#[derive(Default)]
pub struct Scripts {
    pub(super) interpreter: Option<Box<Interpreter>>,
    by_digest: HashMap<Digest, Rc<Script>>,
    by_source: HashMap<Rc<[u8]>, Rc<Script>>,
    evictable: Vec<Rc<Script>>,
    uses: u64,
}

impl Scripts {
    pub fn count(&self) -> usize {
        self.by_digest.len()
    }

    /// The bytes in use by the scripts' Lua machine.
    pub fn machine_memory(&self) -> usize {
        self.interpreter.as_ref().map_or(0, |interpreter| interpreter.machine.memory_used())
    }

    /// The bytes that the cache takes outside that machine.
    pub fn cache_memory(&self) -> usize {
        self.count() * size_of::<(Digest, Script)>()
            + self.by_source.keys().map(|source| source.len()).sum::<usize>()
    }

    pub(super) fn flags_of(&self, digest: &[u8]) -> Option<ScriptFlags> {
        self.find(digest).map(|script| script.program.flags)
    }

    pub fn contains(&self, digest: &[u8]) -> bool {
        self.find(digest).is_some()
    }

    #[inline]
    fn find(&self, digest: &[u8]) -> Option<&Rc<Script>> {
        let digest = <&Digest>::try_from(digest).ok()?;
        self.by_digest
            .get(digest)
            .or_else(|| self.by_digest.get(&digest.map(|digit| digit.to_ascii_lowercase())))
    }

    /// Finds a script by its digest, in either case, and counts that as use of it.
    #[inline]
    pub fn get(&mut self, digest: &[u8]) -> Option<Rc<Script>> {
        self.find(digest).cloned().map(|script| self.touch(script))
    }

    #[inline]
    fn touch(&mut self, script: Rc<Script>) -> Rc<Script> {
        self.uses += 1;
        script.last_use.set(self.uses);
        script
    }

    /// Exempts a script from eviction.
    fn pin(&mut self, script: &Rc<Script>) {
        self.evictable.retain(|other| !Rc::ptr_eq(other, script));
    }

    pub fn flush(&mut self) {
        *self = Self::default();
    }

    /// Compiling a script costs more than this search does.
    fn evict_least_recent(&mut self) {
        let oldest = (0..self.evictable.len()).min_by_key(|&at| self.evictable[at].last_use.get());
        let Some(script) = oldest.map(|at| self.evictable.swap_remove(at)) else { return };
        self.by_digest.remove(&script.digest);
        if let Some(source) = &script.source {
            self.by_source.remove(source);
        }
        if let Some(interpreter) = &mut self.interpreter {
            interpreter.release([script.program.code]);
        }
    }
}

impl Engine {
    /// Finds a script by its source, or compiles and caches it.
    pub(crate) fn script(
        &mut self,
        host: &mut dyn Host,
        source: &[u8],
        retention: Retention,
    ) -> Result<Rc<Script>, ScriptingError> {
        let scripts = &mut self.lua.scripts;
        let is_short = source.len() <= MAX_KEPT_SOURCE;
        let cached =
            if is_short { scripts.by_source.get(source) } else { scripts.by_digest.get(&digest(source)) };
        if let Some(script) = cached.cloned() {
            if retention == Retention::UntilFlushed {
                scripts.pin(&script);
            }
            return Ok(scripts.touch(script));
        }
        let (flags, code) = ScriptFlags::of_script(source)?;
        let code = self
            .with_interpreter(Kind::Script, host, |interpreter, engine, host| {
                interpreter.compile(engine, host, code, c"@user_script")
            })
            .map_err(ScriptingError::ScriptSyntax)?;
        let script = Rc::new(Script {
            digest: digest(source),
            program: Program { kind: Kind::Script, flags, code },
            source: is_short.then(|| source.into()),
            last_use: Cell::default(),
        });
        let scripts = &mut self.lua.scripts;
        if retention == Retention::WhileRecent {
            if scripts.evictable.len() == MAX_EVICTABLE {
                scripts.evict_least_recent();
                self.stats.evicted_scripts += 1;
            }
            scripts.evictable.push(script.clone());
        }
        scripts.by_digest.insert(script.digest, script.clone());
        scripts.by_source.extend(script.source.clone().map(|source| (source, script.clone())));
        Ok(scripts.touch(script))
    }
}
