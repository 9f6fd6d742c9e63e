//! The file as it is written, with the position of every value that a check may blame.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::Encoding;

pub type Number = Spanned<i64>;
pub type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Document {
    pub name: Option<Text>,
    #[serde(default)]
    pub unrelated: Vec<Text>,
    #[serde(default)]
    pub table: Vec<Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[table]] section")]
pub struct Table {
    pub name: Text,
    #[serde(default)]
    pub keys: Vec<Text>,
    #[serde(default)]
    pub invalidate: Vec<Text>,
    #[serde(default)]
    pub value: Encoding,
    pub columns: Option<Spanned<Vec<Text>>>,
    #[serde(default)]
    pub types: BTreeMap<String, Text>,
    pub ttl: Option<Number>,
    pub jitter: Option<Number>,
    pub filter: Option<Filter>,
    pub stream: Option<Stream>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "{ key = \"ids:shop\", item = \"{id}\" }")]
pub struct Filter {
    pub key: Text,
    pub item: Text,
    pub capacity: Option<Number>,
    pub error_rate: Option<Spanned<f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "{ key = \"changes:shop\" }")]
pub struct Stream {
    pub key: Text,
    pub max_len: Option<Number>,
}
