//! The directives that hold for every member of a cluster. Only nodes know what they mean.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// Rises with each change, so that one that arrives late can be refused.
    pub revision: u64,
    /// By each directive's usual name.
    pub values: BTreeMap<String, Setting>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub value: String,
    /// That in which it was last set. Setting the same value again thus overrides what a member was told alone.
    pub revision: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SettingChange {
    pub name: String,
    /// `None` gives each member its own value back.
    pub value: Option<String>,
}

impl Settings {
    pub fn apply(&mut self, changes: impl IntoIterator<Item = SettingChange>) {
        self.revision += 1;
        for SettingChange { name, value } in changes {
            match value {
                Some(value) => self.values.insert(name, Setting { value, revision: self.revision }),
                None => self.values.remove(&name),
            };
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(|setting| &*setting.value)
    }
}
