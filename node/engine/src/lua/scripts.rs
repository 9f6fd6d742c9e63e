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
/// Sources up to this size are indexed, as finding one costs far less than computing its digest.
const MAX_INDEXED_SOURCE: usize = 32 << 10;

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
    source: Rc<[u8]>,
    last_use: Cell<u64>,
    pub(super) retention: Cell<Retention>,
    /// Whether the log has it, and so every copy of the shard.
    pub(super) is_shared: Cell<bool>,
}

impl Script {
    pub fn source(&self) -> &[u8] {
        &self.source
    }
}

#[derive(Default)]
pub struct Scripts {
    pub(super) interpreter: Option<Box<Interpreter>>,
    by_digest: HashMap<Digest, Rc<Script>>,
    by_source: HashMap<Rc<[u8]>, Rc<Script>>,
    evictable: Vec<Rc<Script>>,
    uses: u64,
    source_bytes: usize,
    pub(super) shared_bytes: usize,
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
        self.count() * size_of::<(Digest, Script)>() + self.source_bytes
    }

    pub(super) fn flags_of(&self, digest: &[u8]) -> Option<ScriptFlags> {
        self.find(digest).map(|script| script.program.flags)
    }

    pub fn contains(&self, digest: &[u8]) -> bool {
        self.find(digest).is_some()
    }

    #[inline]
    pub fn find(&self, digest: &[u8]) -> Option<&Rc<Script>> {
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

    /// Exempts a script from eviction. Returns whether that is news.
    fn pin(&mut self, script: &Rc<Script>) -> bool {
        self.evictable.retain(|other| !Rc::ptr_eq(other, script));
        script.retention.replace(Retention::UntilFlushed) == Retention::WhileRecent
    }

    pub(super) fn mark_shared(&mut self, script: &Script) {
        if !script.is_shared.replace(true) {
            self.shared_bytes += script.source.len();
        }
    }

    /// The sources that the log has, least recently used first.
    pub fn shared(&self) -> impl Iterator<Item = (&[u8], Retention)> {
        let mut shared = Vec::from_iter(self.by_digest.values().filter(|script| script.is_shared.get()));
        shared.sort_unstable_by_key(|script| script.last_use.get());
        shared.into_iter().map(|script| (script.source(), script.retention.get()))
    }

    pub fn flush(&mut self) {
        *self = Self::default();
    }

    /// Compiling a script costs more than this search does.
    fn least_recent(&self) -> Option<Digest> {
        self.evictable.iter().min_by_key(|script| script.last_use.get()).map(|script| script.digest)
    }

    /// Drops a script, unless it is pinned.
    pub fn evict(&mut self, digest: &[u8]) {
        let place = self.evictable.iter().position(|script| script.digest == digest);
        let Some(script) = place.map(|at| self.evictable.swap_remove(at)) else { return };
        self.by_digest.remove(&script.digest);
        self.by_source.remove(&script.source);
        self.source_bytes -= script.source.len();
        self.shared_bytes -= if script.is_shared.get() { script.source.len() } else { 0 };
        if let Some(interpreter) = &mut self.interpreter {
            interpreter.release([script.program.code]);
        }
    }
}

impl Engine {
    /// Finds a script by its source, or compiles, caches and logs it.
    pub(crate) fn script(
        &mut self,
        host: &mut dyn Host,
        source: &[u8],
        retention: Retention,
    ) -> Result<Rc<Script>, ScriptingError> {
        let scripts = &mut self.lua.scripts;
        let is_short = source.len() <= MAX_INDEXED_SOURCE;
        let cached =
            if is_short { scripts.by_source.get(source) } else { scripts.by_digest.get(&digest(source)) };
        let (script, evicted) = match cached.cloned() {
            Some(script) => (script, None),
            None => self.compile_script(host, source, retention)?,
        };
        let is_newly_pinned = retention == Retention::UntilFlushed && self.lua.scripts.pin(&script);
        if is_newly_pinned || !script.is_shared.get() {
            self.share_script(&script, evicted);
        }
        Ok(self.lua.scripts.touch(script))
    }

    /// Also returns the script that had to make way.
    pub(super) fn compile_script(
        &mut self,
        host: &mut dyn Host,
        source: &[u8],
        retention: Retention,
    ) -> Result<(Rc<Script>, Option<Digest>), ScriptingError> {
        let (flags, code) = ScriptFlags::of_script(source)?;
        let code = self
            .with_interpreter(Kind::Script, host, |interpreter, engine, host| {
                interpreter.compile(engine, host, code, c"@user_script")
            })
            .map_err(ScriptingError::ScriptSyntax)?;
        let script = Rc::new(Script {
            digest: digest(source),
            program: Program { kind: Kind::Script, flags, code },
            source: source.into(),
            last_use: Cell::default(),
            retention: retention.into(),
            is_shared: Cell::default(),
        });
        let (scripts, mut evicted) = (&mut self.lua.scripts, None);
        if retention == Retention::WhileRecent {
            if scripts.evictable.len() == MAX_EVICTABLE {
                evicted = scripts.least_recent().inspect(|digest| scripts.evict(digest));
                self.stats.evicted_scripts += 1;
            }
            scripts.evictable.push(script.clone());
        }
        scripts.source_bytes += source.len();
        scripts.by_digest.insert(script.digest, script.clone());
        if source.len() <= MAX_INDEXED_SOURCE {
            scripts.by_source.insert(script.source.clone(), script.clone());
        }
        Ok((scripts.touch(script), evicted))
    }
}
