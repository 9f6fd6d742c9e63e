//! Which names of keys a user may see.

use levee_common::glob;
use levee_common::net::LinkError;
use levee_common::resp::{MalformedReply, Value};

use crate::subject::Process;

pub enum Sight {
    /// The process could not be asked.
    Unknown,
    /// The user may not list hot keys.
    Denied,
    /// Those that the user may read.
    Patterns(Vec<Vec<u8>>),
}

impl Sight {
    pub async fn of(user: &str, process: &Process) -> Result<Self, LinkError> {
        let mut client = process.connect().await?;
        if client.text(&["ACL", "DRYRUN", user, "MEMORY", "HOTKEYS"]).await? != "OK" {
            return Ok(Self::Denied);
        }
        let (about, _) =
            Value::decode(client.call(&["ACL", "GETUSER", user]).await?)?.ok_or(MalformedReply)?;
        let rules = about.items().unwrap_or_default().chunks(2).find_map(|field| match *field {
            [Value::Bulk(b"keys"), Value::Bulk(rules)] => Some(rules),
            _ => None,
        });
        let readable = rules.unwrap_or_default().split(|&byte| byte == b' ').filter_map(|rule| {
            [&b"~"[..], b"%R~", b"%RW~"].into_iter().find_map(|mark| rule.strip_prefix(mark))
        });
        Ok(Self::Patterns(readable.map(<[u8]>::to_vec).collect()))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Denied => "denied",
            Self::Patterns(_) => "granted",
        }
    }

    pub fn sees(&self, key: &[u8]) -> bool {
        matches!(self, Self::Patterns(patterns) if patterns.iter().any(|pattern| glob::matches(pattern, key)))
    }
}
