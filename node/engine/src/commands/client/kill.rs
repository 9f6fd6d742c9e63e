//! `CLIENT KILL`.

use std::net::SocketAddr;

use levee_common::command::{Args, ClientError, CommandError, Excerpt};
use levee_common::handshake::DEFAULT_USER;
use levee_common::number::parse_integer;
use levee_common::resp::Reply;

use super::list::Kind;
use crate::UnixMillis;
use crate::client::{Client, Mode, Serial};
use crate::commands::Outcome;
use crate::context::Context;

/// A client must match every part that is given.
#[derive(Default)]
struct Filter<'a> {
    serial: Option<Serial>,
    kind: Option<Kind>,
    peer: Option<&'a [u8]>,
    local: Option<&'a [u8]>,
    min_age_seconds: u64,
    includes_caller: bool,
}

impl<'a> Filter<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        let mut filter = Self::default();
        while let Some(option) = args.keyword() {
            let value = args.bytes()?;
            match &*option {
                b"ID" => {
                    let serial = parse_integer(value).filter(|&serial| serial > 0);
                    filter.serial = Some(Serial(serial.ok_or(ClientError::NotPositive("client-id"))?));
                }
                b"MAXAGE" => match parse_integer(value).ok_or(ClientError::MaxAge)? {
                    ..=0 => return Err(ClientError::NotPositive("maxage").into()),
                    seconds => filter.min_age_seconds = seconds as u64,
                },
                b"TYPE" => filter.kind = Some(Kind::parse(value)?),
                b"ADDR" => filter.peer = Some(value),
                b"LADDR" => filter.local = Some(value),
                b"USER" if value == DEFAULT_USER.as_bytes() => {}
                b"USER" => return Err(ClientError::NoSuchUser(Excerpt::whole(value)).into()),
                b"SKIPME" if value.eq_ignore_ascii_case(b"yes") => filter.includes_caller = false,
                b"SKIPME" if value.eq_ignore_ascii_case(b"no") => filter.includes_caller = true,
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(filter)
    }

    fn matches(&self, client: &Client, now: UnixMillis) -> bool {
        let is_at = |wanted: Option<&[u8]>, address: SocketAddr| {
            wanted.is_none_or(|wanted| wanted == address.to_string().as_bytes())
        };
        self.serial.is_none_or(|serial| serial == client.serial)
            && self.kind.is_none_or(|kind| kind == Kind::of(client))
            && now.seconds_since(client.profile.connected_at) >= self.min_age_seconds
            && is_at(self.peer, client.profile.endpoints.peer)
            && is_at(self.local, client.profile.endpoints.local)
    }
}

pub fn kill(cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    // The older form is just an address.
    if let [address] = args.rest() {
        if kill_matching(cx, &Filter { peer: Some(address), includes_caller: true, ..Filter::default() }) == 0
        {
            return Err(ClientError::NoSuchClient.into());
        }
        reply.ok();
    } else {
        reply.count(kill_matching(cx, &Filter::parse(args)?));
    }
    Ok(())
}

fn kill_matching(cx: &mut Context<'_>, filter: &Filter<'_>) -> usize {
    let now = cx.engine.store.now();
    let matching = cx.engine.clients.iter().filter(|(_, client)| filter.matches(client, now));
    let doomed: Vec<_> =
        matching.map(|(id, _)| id).filter(|&id| id != cx.client || filter.includes_caller).collect();
    for &id in &doomed {
        if id == cx.client {
            cx.client().mode.insert(Mode::CLOSING);
        } else {
            cx.engine.kill(id);
        }
    }
    doomed.len()
}
