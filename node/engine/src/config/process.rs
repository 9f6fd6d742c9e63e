//! The settings for how a node fits into the system around it.

use std::path::PathBuf;

use super::formats::{Format, Integer, OneOf, ValueError};
use crate::persistence::Shutdown;

#[derive(Clone, Debug)]
pub struct ProcessConfig {
    pub is_daemon: bool,
    pub supervisor: Supervisor,
    pub oom_adjustment: OomAdjustment,
    /// For a master, a replica and a forked child. Only the first is used.
    pub oom_scores: [i32; 3],
    pub on_interrupt: Shutdown,
    pub on_terminate: Shutdown,
    pub socket: Option<PathBuf>,
    /// Zero leaves it to the umask.
    pub socket_mode: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supervisor {
    None,
    Systemd,
    /// systemd, if that has started the node.
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OomAdjustment {
    None,
    Relative,
    Absolute,
}

impl Default for ProcessConfig {
    fn default() -> Self {
        Self {
            is_daemon: false,
            supervisor: Supervisor::None,
            oom_adjustment: OomAdjustment::None,
            oom_scores: [0, 200, 800],
            on_interrupt: Shutdown::default(),
            on_terminate: Shutdown::default(),
            socket: None,
            socket_mode: 0,
        }
    }
}

pub(super) const SUPERVISORS: OneOf<Supervisor> =
    OneOf(&[("no", Supervisor::None), ("systemd", Supervisor::Systemd), ("auto", Supervisor::Auto)]);

pub(super) const OOM_ADJUSTMENTS: OneOf<OomAdjustment> = OneOf(&[
    ("no", OomAdjustment::None),
    ("yes", OomAdjustment::Relative),
    ("relative", OomAdjustment::Relative),
    ("absolute", OomAdjustment::Absolute),
]);

pub(super) struct OomScores;

impl Format<[i32; 3]> for OomScores {
    fn parse(&self, text: &str) -> Result<[i32; 3], ValueError> {
        let scores: Option<Vec<i32>> =
            text.split_whitespace().map(|word| Integer(-2000, 2000).parse(word).ok()).collect();
        scores.and_then(|scores| scores.try_into().ok()).ok_or(ValueError::OomScores)
    }

    fn show(&self, scores: &[i32; 3]) -> String {
        scores.map(|score| score.to_string()).join(" ")
    }
}

/// A file's permissions, in octal.
pub(super) struct FileMode;

impl Format<u32> for FileMode {
    fn parse(&self, text: &str) -> Result<u32, ValueError> {
        u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o777).ok_or(ValueError::NotMode)
    }

    fn show(&self, mode: &u32) -> String {
        format!("{mode:o}")
    }
}

/// The options of `SHUTDOWN`, or `default` for none.
pub(super) struct ShutdownOptions;

impl Format<Shutdown> for ShutdownOptions {
    fn parse(&self, text: &str) -> Result<Shutdown, ValueError> {
        let mut how = Shutdown::default();
        for word in text.to_ascii_lowercase().split(' ') {
            match (word, how.saves) {
                ("default", _) => {}
                ("save" | "nosave", None) => how.saves = Some(word == "save"),
                ("now", _) => how.is_hasty = true,
                ("force", _) => how.is_forced = true,
                _ => return Err(ValueError::NotOneOf("default, save or nosave, now, force".into())),
            }
        }
        Ok(how)
    }

    fn show(&self, how: &Shutdown) -> String {
        let saving = how.saves.map(|saves| if saves { "save" } else { "nosave" });
        let words = [saving, how.is_hasty.then_some("now"), how.is_forced.then_some("force")];
        let words = Vec::from_iter(words.into_iter().flatten());
        if words.is_empty() { "default".into() } else { words.join(" ") }
    }
}
