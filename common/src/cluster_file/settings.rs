//! The `[settings]` table: directives, with TOML's values in place of Redis's words.

use toml::Value;

use super::syntax::Document;
use super::{Mistake, line_at};
use crate::settings::SettingChange;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingSpec {
    pub name: String,
    /// As `CONFIG SET` takes it.
    pub value: String,
    pub line: usize,
}

impl SettingSpec {
    pub fn change(&self) -> SettingChange {
        SettingChange { name: self.name.clone(), value: Some(self.value.clone()) }
    }
}

pub(super) fn read(document: &Document, text: &str) -> Result<Vec<SettingSpec>, Mistake> {
    let mut settings = Vec::new();
    for (name, value) in &document.settings {
        let (offset, name) = (name.span().start, name.get_ref().replace('_', "-"));
        let value = words(value).ok_or_else(|| Mistake {
            offset,
            problem: format!("the value of {name} is a {}", value.type_str()),
            remedy: "write text in quotes, a whole number, true, false, or a list of those".into(),
        })?;
        settings.push(SettingSpec { name, value, line: line_at(text.as_bytes(), offset) });
    }
    settings.sort_by_key(|setting| setting.line);
    Ok(settings)
}

fn words(value: &Value) -> Option<String> {
    Some(match value {
        Value::String(text) => text.trim().into(),
        Value::Integer(number) => number.to_string(),
        Value::Boolean(is_on) => if *is_on { "yes" } else { "no" }.into(),
        Value::Array(items) => items.iter().map(words).collect::<Option<Vec<_>>>()?.join(" "),
        _ => return None,
    })
}
