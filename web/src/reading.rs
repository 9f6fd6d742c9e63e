//! What a process says of itself in `INFO` and `LATENCY HISTOGRAM`.

use std::collections::BTreeMap;
use std::ops::Bound;

use levee_common::net::{Client, LinkError};
use levee_common::resp::Value;

/// Bucket `n` counts the calls that took up to 2^n microseconds, and more than half that. The last has no limit.
pub type Buckets = [f64; 26];

#[derive(Default)]
pub struct Reading {
    fields: BTreeMap<String, String>,
    /// By command.
    pub durations: BTreeMap<String, Buckets>,
}

/// A value such as `keys=2,expires=1`.
#[derive(Clone, Copy)]
pub struct List<'a>(&'a str);

impl Reading {
    pub async fn of_sections(client: &mut Client, sections: &[&str]) -> Result<Self, LinkError> {
        Ok(Self::parse(&client.text(&[&["INFO"], sections].concat()).await?))
    }

    pub async fn of_node(client: &mut Client) -> Result<Self, LinkError> {
        let reading = Self::of_sections(client, &["everything"]).await?;
        Ok(Self { durations: durations(client.call(&["LATENCY", "HISTOGRAM"]).await?), ..reading })
    }

    pub fn parse(info: &str) -> Self {
        let fields = info.lines().filter_map(|line| line.split_once(':'));
        Self { fields: fields.map(|(name, value)| (name.into(), value.into())).collect(), ..Self::default() }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.text(name) == Some(value)
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        number(self.text(name)?)
    }

    /// The lists whose names start with `prefix`, by the rest of their names.
    pub fn lists<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, List<'a>)> {
        let onward = self.fields.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        let named = onward.map_while(move |(name, value)| Some((name.strip_prefix(prefix)?, List(value))));
        named.filter(|(_, list)| list.0.contains('='))
    }

    pub fn list(&self, name: &str) -> List<'_> {
        List(self.text(name).unwrap_or_default())
    }

    /// A master's replicas, each with the bytes of its log that they lack. One that takes a full copy is left out.
    pub fn lags(&self) -> impl Iterator<Item = (List<'_>, f64)> {
        let online = self.lists("slave").filter(|(_, replica)| replica.text("state") == Some("online"));
        online.filter_map(|(_, replica)| {
            Some((replica, (self.number("master_repl_offset")? - replica.number("offset")?).max(0.0)))
        })
    }
}

impl<'a> List<'a> {
    pub fn text(self, name: &str) -> Option<&'a str> {
        self.0.split(',').find_map(|item| item.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn number(self, name: &str) -> Option<f64> {
        number(self.text(name)?)
    }
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// A refusal, as from a node that is loading, gives none.
fn durations(reply: &[u8]) -> BTreeMap<String, Buckets> {
    let Ok(Some((Value::Array(commands), _))) = Value::decode(reply) else { return BTreeMap::new() };
    let decode = |pair: &[Value<'_>]| {
        let [Value::Bulk(name), Value::Array(about)] = pair else { return None };
        let (mut buckets, mut counted) = (Buckets::default(), 0.0);
        for step in about.last()?.items()?.chunks(2) {
            let [Value::Integer(micros @ 1..), Value::Integer(so_far)] = *step else { return None };
            buckets[(micros.ilog2() as usize).min(buckets.len() - 1)] += so_far as f64 - counted;
            counted = so_far as f64;
        }
        Some((String::from_utf8_lossy(name).into(), buckets))
    };
    commands.chunks(2).filter_map(decode).collect()
}
