//! The file as it is written, with the position of every value that a check may blame.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::Mistake;
use crate::text_file::{LOOKALIKE_REMEDY, LOOKALIKES};
use crate::topology::Durability;

/// Numbers are read wide, so that one out of range is refused in the file's terms rather than Rust's.
pub type Number = Spanned<i64>;
pub type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Document {
    pub data_dir: Option<PathBuf>,
    pub virtual_nodes: Option<Number>,
    #[serde(default, deserialize_with = "in_any_case")]
    pub durability: Durability,
    #[serde(default, deserialize_with = "in_any_case")]
    pub on_shard_loss: OnShardLoss,
    pub shard_loss_seconds: Option<Number>,
    pub requirepass: Option<Spanned<toml::Value>>,
    pub users: Option<Spanned<toml::Value>>,
    pub secret_file: Option<PathBuf>,
    pub tls: Option<Tls>,
    #[serde(default)]
    pub member: Vec<Member>,
    #[serde(default)]
    pub shard: Vec<Shard>,
    #[serde(default)]
    pub settings: BTreeMap<Text, toml::Value>,
    #[serde(default)]
    pub router: Vec<Router>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnShardLoss {
    #[default]
    Wait,
    Redistribute,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [tls] table")]
pub struct Tls {
    pub cert_file: PathBuf,
    pub key_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    #[serde(default)]
    pub require_client_certs: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[member]] table")]
pub struct Member {
    pub name: Text,
    pub host: Option<Text>,
    pub port: Number,
    pub peer_port: Option<Number>,
    pub http_port: Option<Spanned<toml::Value>>,
    pub zone: Option<String>,
    #[serde(default)]
    pub witness: bool,
    #[serde(default)]
    pub spare: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[shard]] table")]
pub struct Shard {
    pub name: Text,
    pub master: Text,
    #[serde(default)]
    pub replicas: Vec<Text>,
    pub weight: Option<Number>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[router]] table")]
pub struct Router {
    pub name: Text,
    pub host: Option<Text>,
    pub port: Number,
    pub http_port: Option<Spanned<toml::Value>>,
    pub threads: Option<Number>,
    pub hold_seconds: Option<Number>,
    #[serde(default)]
    pub read_from_replicas: bool,
    #[serde(default)]
    pub near_cache: Vec<String>,
}

/// As the values of Redis's directives are read.
fn in_any_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(word: D) -> Result<T, D::Error> {
    T::deserialize(String::deserialize(word)?.trim().to_ascii_lowercase().into_deserializer())
}

pub(super) fn parse(text: &str) -> Result<Document, Mistake> {
    toml::from_str(text).map_err(|error| {
        let problem =
            error.message().trim_end().replace("expected i64", "expected a whole number, without quotes");
        let offset = error.span().map_or(0, |span| span.start);
        let line = text.lines().nth(text.bytes().take(offset).filter(|&byte| byte == b'\n').count());
        let remedy = if problem.ends_with("expected a sequence") {
            "write a list in brackets, and each table with double brackets: [[member]], [[shard]] or [[router]]"
        } else if problem.starts_with("carriage return") {
            "save the file with LF or CRLF line endings"
        } else if line.is_some_and(|line| line.trim_start_matches('\u{feff}').contains(LOOKALIKES)) {
            LOOKALIKE_REMEDY
        } else if line.and_then(|line| line.split_once('=')).is_some_and(|(_, value)| is_bare_text(value)) {
            "put text in quotes, as in maxmemory = \"1gb\""
        } else {
            "the cluster.toml that comes with Levee shows every setting and how to write it"
        };
        Mistake { offset, problem, remedy: remedy.into() }
    })
}

fn is_bare_text(value: &str) -> bool {
    let value = value.split('#').next().unwrap_or_default().trim();
    !value.contains(['"', '\'', '[']) && value.contains(char::is_alphabetic) && value.parse::<bool>().is_err()
}
