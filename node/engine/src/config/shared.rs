//! Cluster-wide settings, which cover a member's own for as long as they are set.

use std::collections::{BTreeMap, VecDeque};

use levee_common::command::{Excerpt, RefusedSetting, ServerError};
use levee_common::settings::{SettingChange, Settings};

use super::{Config, Directive, ValueError};
use crate::persistence::Asker;
use crate::{Engine, Host};

/// Every topology carries them all.
const MAX_VALUE_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingError {
    #[error("Levee has no directive '{}'", .0.escape_debug())]
    Unknown(String),
    #[error("{0} is read only at start, so give it in each member's own file or flags")]
    AtStart(String),
    #[error("{0} is given twice")]
    Twice(String),
    #[error("{name}: {cause}")]
    Value { name: String, cause: ValueError },
}

impl From<SettingError> for ServerError {
    fn from(error: SettingError) -> Self {
        let (name, reason) = match error {
            SettingError::Unknown(name) => return Self::UnknownSetting(Excerpt::whole(name.as_bytes())),
            SettingError::AtStart(name) => (name, "can't set immutable config".into()),
            SettingError::Twice(name) => (name, "duplicate parameter".into()),
            SettingError::Value { name, cause } => (name.to_ascii_lowercase(), cause.to_string()),
        };
        Self::RefusedSetting(Box::new(RefusedSetting { name: Excerpt::new(name.as_bytes()), reason }))
    }
}

/// The directive of each change, if all of them can be made while a node runs.
pub(crate) fn directives_of(changes: &[SettingChange]) -> Result<Vec<&'static Directive>, SettingError> {
    let find =
        |(index, SettingChange { name, .. }): (usize, &SettingChange)| match Directive::find(name.as_bytes())
        {
            None => Err(SettingError::Unknown(name.clone())),
            Some(directive) if !directive.is_live() => Err(SettingError::AtStart(name.clone())),
            Some(_) if changes[..index].iter().any(|earlier| earlier.name.eq_ignore_ascii_case(name)) => {
                Err(SettingError::Twice(name.clone()))
            }
            Some(directive) => Ok(directive),
        };
    changes.iter().enumerate().map(find).collect()
}

/// The changes as Raft is to store them: under their usual names, with whole values as `CONFIG GET` shows them.
pub fn check(current: &Settings, changes: &[SettingChange]) -> Result<Vec<SettingChange>, SettingError> {
    let mut config = Config::default();
    let check = |(directive, change): (&Directive, &SettingChange)| {
        let (name, refuse) =
            (directive.name(), |cause| SettingError::Value { name: change.name.clone(), cause });
        let Some(value) = &change.value else { return Ok(SettingChange { name: name.into(), value: None }) };
        if name == "requirepass" {
            return Err(refuse(ValueError::Refused(
                "it belongs to the users; give it at the top of cluster.toml, or with CONFIG SET or `levee cluster acl`",
            )));
        }
        if value.len() > MAX_VALUE_BYTES {
            return Err(refuse(ValueError::Refused("argument must be no longer than 4096 bytes")));
        }
        // A value may replace only a part of the one before.
        current
            .get(name)
            .into_iter()
            .chain([&**value])
            .try_for_each(|text| directive.set(&mut config, text))
            .map_err(refuse)?;
        Ok(SettingChange { name: name.into(), value: Some(directive.get(&config)) })
    };
    directives_of(changes)?.into_iter().zip(changes).map(check).collect()
}

/// What a client waits for the node to do with its settings.
pub enum Errand {
    /// Write these to the file that they came from.
    Rewrite(Box<Config>),
    /// Store these for the whole cluster.
    Share(Vec<SettingChange>),
}

#[derive(Default)]
pub(crate) struct Layers {
    shared: Settings,
    /// The member's own values of the directives at which the cluster's are in force. `None` is an unset `save`.
    covered: BTreeMap<&'static str, Option<String>>,
    pub errands: VecDeque<(Asker, Errand)>,
}

impl Layers {
    /// Notes that the value in force is the member's own.
    pub fn uncover(&mut self, directive: &Directive) {
        self.covered.remove(directive.name());
    }

    /// What would be in force without the cluster's settings.
    pub fn beneath(&self, config: &Config) -> Config {
        let mut own = config.clone();
        self.covered.iter().for_each(|(name, value)| restore(name, value.as_deref(), &mut own));
        own
    }
}

fn restore(name: &str, value: Option<&str>, config: &mut Config) {
    match Directive::find(name.as_bytes()).zip(value) {
        Some((directive, value)) => _ = directive.set(config, value),
        None => config.persistence.save = None,
    }
}

impl Engine {
    /// Puts in force what has been set or reset since the last call. Returns what this version cannot follow.
    pub fn adopt_settings(&mut self, settings: &Settings, host: &mut dyn Host) -> Vec<SettingError> {
        let (Layers { shared, covered, .. }, mut errors) = (&mut self.layers, Vec::new());
        if shared == settings {
            return errors;
        }
        let mut config = self.config.clone();
        for (name, own) in covered.extract_if(.., |name, _| settings.get(name).is_none()) {
            restore(name, own.as_deref(), &mut config);
        }
        for (name, setting) in
            settings.values.iter().filter(|(name, new)| shared.values.get(*name) != Some(new))
        {
            let Some(directive) = Directive::find(name.as_bytes()).filter(|directive| directive.is_live())
            else {
                errors.push(SettingError::Unknown(name.clone()));
                continue;
            };
            let is_unset = name == "save" && config.persistence.save.is_none();
            covered.entry(directive.name()).or_insert_with(|| (!is_unset).then(|| directive.get(&config)));
            let refusal = directive.set(&mut config, &setting.value).err();
            errors.extend(refusal.map(|cause| SettingError::Value { name: name.clone(), cause }));
        }
        shared.clone_from(settings);
        self.reconfigure(config, host);
        errors
    }

    pub(crate) fn reconfigure(&mut self, mut config: Config, host: &mut dyn Host) {
        host.reconfigure(&self.config, &mut config);
        self.config = config;
        self.apply_config();
    }

    pub fn next_settings_errand(&mut self) -> Option<(Asker, Errand)> {
        self.layers.errands.pop_front()
    }
}
