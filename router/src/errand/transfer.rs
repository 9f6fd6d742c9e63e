//! `MOVE`, and `COPY` to another database, which may be on another shard.

use levee_common::command::{Args, Command, CommandError, KeysCommand, KeysError};
use levee_common::resp::Value;

use super::calls::{Call, encode};
use super::commit::Condition;
use super::{Errand, Outcome};
use crate::encoded::integer_in;
use crate::error::Failure;
use crate::local::database_index;
use crate::outage::Loss;
use crate::plan::slot_of;
use crate::serve::Request;

pub struct Transfer<'a> {
    from: (u8, &'a [u8]),
    to: (u8, &'a [u8]),
    replaces: bool,
    removes: bool,
}

impl<'a> Transfer<'a> {
    /// `None` unless it is well formed and leaves `database`. A node deals with all else.
    #[inline]
    pub fn parse(command: KeysCommand, words: &'a [&'a [u8]], database: u8) -> Option<Self> {
        let (mut target, mut replaces, removes) = (database, false, command == KeysCommand::Move);
        if removes {
            target = database_index(Args::new(&words[2..])).unwrap_or(database);
        } else if command == KeysCommand::Copy {
            let mut args = Args::new(&words[3..]);
            while let Some(option) = args.keyword() {
                match &*option {
                    b"REPLACE" => replaces = true,
                    b"DB" => target = database_index(Args::new(args.several(1)?)).ok()?,
                    _ => return None,
                }
            }
        }
        let to = || (target, words[if removes { 1 } else { 2 }]);
        (target != database).then(|| Self { from: (database, words[1]), to: to(), replaces, removes })
    }
}

/// Why a `MOVE` that is no [`Transfer`] is refused. A member refuses them all alike.
pub fn refuse_move(words: &[&[u8]]) -> CommandError {
    database_index(Args::new(&words[2..])).err().unwrap_or(KeysError::SameKey.into())
}

impl Errand {
    /// Reads the value under `WATCH`, and writes it in a transaction.
    pub async fn transfer(&self, Request { spec, words, .. }: Request<'_>) -> Outcome {
        let (database, was_watching) = self
            .with(|_, client| (client.session.dialect.database, client.session.transaction.is_watching()))?;
        let Command::Keys(command) = spec.command else { return Err(CommandError::Syntax.into()) };
        let transfer = Transfer::parse(command, words, database).ok_or(CommandError::Syntax)?;
        let outcome = self.persist(async || {
            self.with(|shared, client| shared.unwatch(client))?;
            let done = self.try_transfer(&transfer).await?;
            done.ok_or_else(|| Loss::Harmless(Failure::Refused("the key was changing all the time".into())))
        });
        let outcome = outcome.await;
        self.with(|shared, client| {
            shared.unwatch(client);
            client.session.transaction.watches.are_lost = was_watching;
        })?;
        let is_done = outcome?;
        self.write(|reply| reply.flag(is_done))
    }

    /// `None` if either key changed meanwhile.
    async fn try_transfer(
        &self,
        &Transfer { from, to, replaces, removes }: &Transfer<'_>,
    ) -> Result<Option<bool>, Failure> {
        let read = async |command: &str, (database, key): (u8, &[u8])| {
            let request = encode(&[command.as_bytes(), key]);
            Failure::check(self.call(Call { database, ..Call::new(&request, slot_of(key, database)) }).await?)
        };
        for (database, key) in [from, to] {
            self.watch(&[key], database).await?;
        }
        let dump = read("DUMP", from).await?;
        let Ok(Some((Value::Bulk(payload), _))) = Value::decode(&dump) else { return Ok(Some(false)) };
        if !replaces && integer_in(&read("EXISTS", to).await?) != Some(0) {
            return Ok(Some(false));
        }
        let deadline = integer_in(&read("PEXPIRETIME", from).await?).unwrap_or(0).max(0).to_string();
        let select = |database: u8| encode(&["SELECT", &database.to_string()]);
        let restore = encode(&[b"RESTORE", to.1, deadline.as_bytes(), payload, b"ABSTTL", b"REPLACE"]);
        let removal = if removes { encode(&[b"DEL", from.1]) } else { Vec::new() };
        let requests = [select(to.0), restore, select(from.0), removal].concat();
        Ok(self.transact(&requests, Condition::WatchesHold).await?.map(|_| true))
    }
}
