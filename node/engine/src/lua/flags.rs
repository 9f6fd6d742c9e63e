//! What a script or function declares about itself.

use levee_common::command::{Excerpt, ScriptingError};
use levee_common::resp::split_words;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ScriptFlags: u8 {
        const NO_WRITES = 1 << 0;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT = 1 << 4;
        /// It has no shebang, so it is judged only by the commands that it calls.
        const UNDECLARED = 1 << 5;
    }
}

impl ScriptFlags {
    const NAMES: [(&str, Self); 5] = [
        ("no-writes", Self::NO_WRITES),
        ("allow-oom", Self::ALLOW_OOM),
        ("allow-stale", Self::ALLOW_STALE),
        ("no-cluster", Self::NO_CLUSTER),
        ("allow-cross-slot-keys", Self::ALLOW_CROSS_SLOT),
    ];

    pub(super) fn named(name: &[u8]) -> Option<Self> {
        Self::NAMES.iter().find(|(known, _)| known.as_bytes() == name).map(|&(_, flag)| flag)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        Self::NAMES.into_iter().filter(move |&(_, flag)| self.contains(flag)).map(|(name, _)| name)
    }

    /// A script's flags, and the code that follows them.
    pub(super) fn of_script(source: &[u8]) -> Result<(Self, &[u8]), ScriptingError> {
        if !source.starts_with(b"#!") {
            return Ok((Self::UNDECLARED, source));
        }
        let (line, code) = split_shebang(source).ok_or(ScriptingError::Shebang)?;
        let words = split_words(line).map_err(|_| ScriptingError::ShebangWords)?;
        if words[0] != b"#!lua" {
            return Err(ScriptingError::ShebangEngine(Excerpt::whole(&words[0])));
        }
        let mut flags = Self::empty();
        for word in &words[1..] {
            let names = word
                .strip_prefix(b"flags=")
                .ok_or_else(|| ScriptingError::ShebangOption(Excerpt::whole(word)))?;
            for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
                flags |=
                    Self::named(name).ok_or_else(|| ScriptingError::ShebangFlag(Excerpt::whole(name)))?;
            }
        }
        Ok((flags, code))
    }
}

/// The first line, and the rest. That keeps the line break, so that errors have the right line numbers.
pub(super) fn split_shebang(source: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'\n', source).map(|end| source.split_at(end))
}
