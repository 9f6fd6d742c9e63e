//! Applications behind routers, and recovering nodes: all who send requests.

use std::collections::BTreeMap;

use levee_common::commit::{Addressee, Coordinator, Outcome, Part, Recovery, Stamp, TxnId};
use levee_common::resp::Value;

use super::Plant;
use super::bank::{self, ACCOUNTS, Account, Bank, TransferId, Verdict};
use super::world::{ActorId, Event, World};
use crate::node::encode;

pub enum Actor {
    /// A plain read of a journal, with the transfers that it must show.
    Reader(Vec<TransferId>),
    /// Reads a watched balance, in order to set it.
    Watcher(Account),
    Router(Box<Transaction>),
    Recoverer {
        home: usize,
        recovery: Recovery,
    },
}

pub struct Transaction {
    coordinator: Coordinator,
    /// `None` for an audit.
    transfer: Option<TransferId>,
    /// Each part's outstanding request.
    requests: BTreeMap<usize, levee_common::commit::Request>,
}

/// The last reply, if that is a string or nil.
pub fn text_of(replies: &[u8]) -> Option<String> {
    match Value::decode(replies).unwrap()? {
        (_, size) if size < replies.len() => text_of(&replies[size..]),
        (Value::Bulk(text), _) => Some(String::from_utf8_lossy(text).into()),
        (value, _) => (value == Value::Null).then(String::new),
    }
}

pub fn amount_of(text: &str) -> i64 {
    if text.is_empty() { 0 } else { text.parse().unwrap() }
}

impl World {
    pub fn start_client(&mut self) {
        let (id, account) = (self.new_actor(), self.random.usize(..ACCOUNTS));
        let (shard, balance) = (self.owner(bank::slot(account)), bank::balance(account));
        let actor = match self.random.u8(..8) {
            0..=2 => {
                self.send(id, 0, shard, encode(&format!("GET {}", bank::journal(account))), 1);
                Actor::Reader(self.bank.known_in(account))
            }
            3 => {
                self.send(id, 0, shard, encode(&format!("WATCH {balance};GET {balance}")), 2);
                Actor::Watcher(account)
            }
            4 => {
                let reads = (0..ACCOUNTS).map(|account| (account, format!("GET {}", bank::balance(account))));
                self.transaction(id, reads.collect(), None, None)
            }
            _ => self.transfer(id, account, None),
        };
        self.actors.insert(id, actor);
    }

    fn transfer(&mut self, id: ActorId, payer: Account, watched_balance: Option<i64>) -> Actor {
        let (mut payees, amount) =
            (Vec::from_iter((0..ACCOUNTS).filter(|&it| it != payer)), self.random.i64(1..99));
        self.random.shuffle(&mut payees);
        payees.truncate(self.random.usize(1..=3));
        let (accounts, debit) = ([&[payer], &payees[..]].concat(), amount * payees.len() as i64);
        let transfer = self.bank.begin(accounts.clone());
        let commands = accounts.into_iter().map(|account| {
            let (balance, journal) = (bank::balance(account), bank::journal(account));
            let change = match watched_balance {
                _ if account != payer => format!("INCRBY {balance} {amount}"),
                Some(old) => format!("SET {balance} {}", old - debit),
                None => format!("DECRBY {balance} {debit}"),
            };
            (account, format!("{change};APPEND {journal} {transfer},"))
        });
        self.transaction(id, commands.collect(), watched_balance.map(|_| payer), Some(transfer))
    }

    fn transaction(
        &mut self,
        id: ActorId,
        commands: Vec<(Account, String)>,
        watched: Option<Account>,
        transfer: Option<TransferId>,
    ) -> Actor {
        let mut parts = BTreeMap::<usize, Part>::new();
        for (account, lines) in commands {
            let slot = bank::slot(account);
            let part = parts.entry(self.owner(slot)).or_insert_with(|| Part { slot, ..Part::default() });
            part.commands.extend(encode(&lines));
            part.is_watched |= watched == Some(account);
        }
        // Routers' clocks are seconds apart.
        let stamp = Stamp(self.clock().as_micros() as u64 - self.random.u64(..3) * 2_000_000);
        let coordinator = Coordinator::new(parts.into_values().collect(), TxnId { stamp, nonce: id });
        let mut transaction = Transaction { coordinator, transfer, requests: BTreeMap::new() };
        self.send_requests(id, &mut transaction);
        Actor::Router(transaction.into())
    }

    fn send_requests(&mut self, id: ActorId, transaction: &mut Transaction) {
        while let Some(request) = transaction.coordinator.next_request() {
            self.send(id, request.part, self.owner(request.slot), request.bytes.clone(), 1);
            transaction.requests.insert(request.part, request);
        }
    }

    pub fn start_recovery(&mut self, home: usize, recovery: Recovery) {
        let is_same = |actor: &Actor| matches!(actor, Actor::Recoverer { home: at, recovery: other } if (*at, other.subject()) == (home, recovery.subject()));
        if !self.actors.values().any(is_same) {
            let id = self.new_actor();
            let actor = self.recover(id, home, recovery);
            self.actors.insert(id, actor);
            self.schedule(1500, Event::GiveUp(id));
        }
    }

    fn recover(&mut self, id: ActorId, home: usize, recovery: Recovery) -> Actor {
        let (addressee, request) = recovery.request();
        let shard = if let Addressee::MasterOf(slot) = addressee { self.owner(slot) } else { home };
        self.send(id, 0, shard, request, 1);
        Actor::Recoverer { home, recovery }
    }

    /// Gives an actor the reply to one of its requests, or `None` for a lost connection.
    pub fn answer(&mut self, id: ActorId, part: usize, reply: Option<Vec<u8>>) -> Verdict {
        let next = match self.actors.remove(&id) {
            None => None,
            Some(Actor::Reader(expected)) => {
                reply.as_deref().and_then(text_of).map_or(Ok(()), |text| self.bank.read(&text, &expected))?;
                None
            }
            Some(Actor::Watcher(account)) => {
                let balance = reply.filter(|reply| reply.starts_with(b"+OK")).as_deref().and_then(text_of);
                balance.map(|balance| self.transfer(id, account, Some(amount_of(&balance))))
            }
            Some(Actor::Router(mut transaction)) => {
                self.route(id, &mut transaction, part, reply)?;
                (!transaction.coordinator.is_finished()).then_some(Actor::Router(transaction))
            }
            Some(Actor::Recoverer { home, recovery }) => {
                let presumed = (self.plant == Some(Plant::AbortsUnasked)).then(|| b"+FORGOTTEN\r\n".into());
                let rest = reply.or(presumed).and_then(|reply| recovery.on_reply(&reply));
                rest.map(|rest| self.recover(id, home, rest))
            }
        };
        match next {
            Some(actor) => drop(self.actors.insert(id, actor)),
            None => self.end_actor(id),
        }
        Ok(())
    }

    fn route(
        &mut self,
        id: ActorId,
        transaction: &mut Transaction,
        part: usize,
        reply: Option<Vec<u8>>,
    ) -> Verdict {
        let (coordinator, request) = (&mut transaction.coordinator, &transaction.requests[&part]);
        match reply {
            Some(reply)
                if (reply.starts_with(b"-MOVED") || reply.starts_with(b"-TRYAGAIN"))
                    && self.random.bool() =>
            {
                self.send(id, part, self.owner(request.slot), request.bytes.clone(), 1)
            }
            Some(reply) => coordinator.on_reply(part, &reply),
            None if self.plant == Some(Plant::TakesLossForRefusal) => {
                coordinator.on_reply(part, b"-CLUSTERDOWN \r\n")
            }
            None => coordinator.on_lost(part),
        }
        match (coordinator.take_outcome(), transaction.transfer) {
            (None | Some(Outcome::Unknown), _) => {}
            (Some(Outcome::Refused(error)), _) => panic!("refused: {}", error.escape_ascii()),
            (Some(outcome), Some(transfer)) => {
                self.bank.told(transfer, matches!(outcome, Outcome::Committed(_)))?
            }
            (Some(Outcome::Committed(parts)), None) => parts
                .iter()
                .map(|part| part.as_deref().map(sum))
                .sum::<Option<i64>>()
                .map_or(Ok(()), Bank::audit)?,
            (Some(_), None) => {}
        }
        self.send_requests(id, transaction);
        Ok(())
    }
}

fn sum(balances: &[u8]) -> i64 {
    let (balances, _) = Value::decode(balances).unwrap().unwrap();
    let amount = |value: &Value<'_>| match value {
        Value::Bulk(text) => amount_of(str::from_utf8(text).unwrap()),
        Value::Null => 0,
        other => panic!("a balance is {other:?}"),
    };
    balances.items().unwrap().iter().map(amount).sum()
}
