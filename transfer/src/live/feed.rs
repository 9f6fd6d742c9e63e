//! Asking a master for its stream.

use std::time::{Duration, Instant};

use levee_common::resp::MalformedReply;

use super::source::{Source, at_source};
use crate::{Link, LinkError, Progress, Result};

/// How long it waits for writes, before it sees to anything else.
pub(super) const GLANCE: Duration = Duration::from_millis(50);
/// As a replica's `repl-timeout`.
pub(super) const SILENCE_LIMIT: Duration = Duration::from_secs(60);
/// Valkey sends its own version of RDB only to a replica that claims to read it.
const VALKEY_VERSION: &str = "9.1.0";

pub(super) type Talk<T> = std::result::Result<T, LinkError>;

/// A link on which a master has agreed to send its snapshot, and then its stream from this offset.
pub struct Feed {
    pub(super) link: Link,
    pub(super) history: String,
    pub(super) offset: u64,
}

impl Feed {
    pub(super) fn open(source: &Source, address: &str, progress: &Progress) -> Result<Self> {
        let failed = at_source(address);
        let mut link = request_stream(source, address, "?", "-1").map_err(&failed)?;
        let opening = patient_line(&mut link, progress)?.map_err(&failed)?;
        match Vec::from_iter(opening.split(' '))[..] {
            ["+FULLRESYNC", history, offset] if let Ok(offset) = offset.parse() => {
                Ok(Self { link, history: history.into(), offset })
            }
            _ => Err(failed(MalformedReply.into())),
        }
    }
}

pub(super) fn request_stream(source: &Source, address: &str, history: &str, offset: &str) -> Talk<Link> {
    let mut link = source.connect(address)?;
    link.call(&["REPLCONF", "capa", "eof", "capa", "psync2"])?;
    match link.call(&["REPLCONF", "version", VALKEY_VERSION]) {
        Ok(_) | Err(LinkError::Refused(_)) => {}
        Err(error) => return Err(error),
    }
    link.send(&["PSYNC", history, offset])?;
    link.set_patience(GLANCE)?;
    Ok(link)
}

/// Waits for as long as the source shows that it is alive, which it does every second.
pub(super) fn patient_line(link: &mut Link, progress: &Progress) -> Result<Talk<String>> {
    let (mut heard_at, mut received) = (Instant::now(), link.received);
    loop {
        progress.check()?;
        match link.line() {
            Err(LinkError::Silent) if link.received > received => {
                (heard_at, received) = (Instant::now(), link.received)
            }
            Err(LinkError::Silent) if heard_at.elapsed() < SILENCE_LIMIT => {}
            outcome => return Ok(outcome),
        }
    }
}
