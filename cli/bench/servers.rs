//! Which servers there are, which slots each has, and how a connection to one begins.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use levee_common::net::{Dialer, Stream};
use levee_common::resp::{Value, split_words};
use levee_common::slot::{SLOT_COUNT, Slot};
use levee_transfer::Link;

use super::options::Options;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    host: String,
    port: u16,
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// The servers, numbered in the order in which they became known.
pub struct Servers {
    seed: Address,
    addresses: Vec<Address>,
    /// Each slot's server; empty without `--cluster`.
    owners: Vec<u16>,
    greeting: Vec<Vec<Vec<u8>>>,
    dialer: Dialer,
    timeout: Duration,
}

impl Servers {
    pub fn discover(options: &Options) -> Result<Self> {
        let greeting = (options.setup.iter().map(String::as_str))
            .chain(options.resp3.then_some("HELLO 3"))
            .map(|command| {
                let words = split_words(command.as_bytes()).ok().filter(|words| !words.is_empty());
                words.with_context(|| format!("--setup {command:?} is empty or has unbalanced quotes"))
            })
            .collect::<Result<_>>()?;
        let seed = Address { host: options.host.clone(), port: options.port };
        let mut servers = Self {
            seed: seed.clone(),
            addresses: vec![],
            owners: vec![],
            greeting,
            dialer: options.access.dialer()?,
            timeout: options.timeout,
        };
        if options.cluster {
            let mut link = servers.open(&seed)?;
            let reply = link
                .ask(&["CLUSTER", "SLOTS"])
                .with_context(|| format!("cannot get CLUSTER SLOTS from {seed}"))?;
            servers.adopt_slots(&reply).with_context(|| format!("{seed} sent malformed CLUSTER SLOTS"))?;
            ensure!(!servers.addresses.is_empty(), "the cluster at {seed} has assigned no slots");
        } else {
            servers.addresses.push(seed);
        }
        Ok(servers)
    }

    pub fn count(&self) -> usize {
        self.addresses.len()
    }

    pub fn address(&self, server: usize) -> &Address {
        &self.addresses[server]
    }

    #[inline]
    pub fn owner_of(&self, key: &[u8]) -> usize {
        self.owners[Slot::of_key(key).index()].into()
    }

    pub fn connect(&self, server: usize) -> Result<Stream> {
        self.open(self.address(server)).map(Link::into_stream)
    }

    /// If `error` is a redirection to follow, notes the slot's new owner and returns it.
    pub fn follow(&mut self, error: &str) -> Option<usize> {
        let (slot, address) = error.strip_prefix("MOVED ")?.split_once(' ')?;
        let (host, port) = address.rsplit_once(':')?;
        let slot = slot.parse().ok().filter(|&slot: &usize| slot < self.owners.len())?;
        self.owners[slot] = self.number(host, port.parse().ok()?)?;
        Some(self.owners[slot].into())
    }

    fn adopt_slots(&mut self, reply: &Value<'_>) -> Option<()> {
        self.owners = vec![0; SLOT_COUNT];
        for range in reply.items()? {
            let [Value::Integer(first), Value::Integer(last), master, ..] = range.items()? else {
                return None;
            };
            let (host, port) = match master.items()? {
                [Value::Bulk(host), Value::Integer(port), ..] => (str::from_utf8(host).ok()?, *port),
                [Value::Null, Value::Integer(port), ..] => ("", *port),
                _ => return None,
            };
            let server = self.number(host, port.try_into().ok()?)?;
            self.owners.get_mut(usize::try_from(*first).ok()?..=usize::try_from(*last).ok()?)?.fill(server);
        }
        Some(())
    }

    fn number(&mut self, host: &str, port: u16) -> Option<u16> {
        // A node that does not know its own address leaves the host out.
        let address = Address { host: if host.is_empty() { &self.seed.host } else { host }.to_owned(), port };
        let known = self.addresses.iter().position(|known| *known == address);
        let server = u16::try_from(known.unwrap_or(self.count())).ok()?;
        if known.is_none() {
            self.addresses.push(address);
        }
        Some(server)
    }

    fn open(&self, address: &Address) -> Result<Link> {
        let link = Link::open(&self.dialer, &address.to_string(), self.timeout);
        let mut link = link.with_context(|| format!("cannot connect to {address}"))?;
        for command in &self.greeting {
            link.ask(command)
                .with_context(|| format!("{} failed on {address}", command[0].escape_ascii()))?;
        }
        Ok(link)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn servers(slots: &str) -> Option<Servers> {
        let seed = Address { host: "seed".into(), port: 1 };
        let mut servers = Servers {
            seed,
            addresses: vec![],
            owners: vec![],
            greeting: vec![],
            dialer: Dialer::default(),
            timeout: Duration::MAX,
        };
        let (slots, _) = Value::decode(slots.as_bytes()).unwrap().unwrap();
        servers.adopt_slots(&slots).map(|()| servers)
    }

    fn one_range(first: i64, last: i64, port: i64) -> String {
        format!("*1\r\n*3\r\n:{first}\r\n:{last}\r\n*2\r\n$0\r\n\r\n:{port}\r\n")
    }

    #[test]
    fn a_redirection_moves_one_slot() {
        let mut servers = servers(&one_range(0, 16383, 7000)).unwrap();
        assert_eq!(servers.follow("MOVED 12182 ::1:7001"), Some(1));
        let owner = |key: &[u8]| servers.address(servers.owner_of(key)).to_string();
        assert_eq!([owner(b"foo"), owner(b"bar")], ["::1:7001", "seed:7000"]);
    }

    proptest! {
        #[test]
        fn only_sound_ranges_are_adopted(first in -9..20_000i64, length in 0..9_000i64, port in -9..99_000i64) {
            let is_sound = first >= 0 && first + length < 16384 && (0..65536).contains(&port);
            prop_assert_eq!(servers(&one_range(first, first + length, port)).is_some(), is_sound);
        }

        #[test]
        fn a_followed_redirection_names_a_known_server(error in "(MOVED )?-?[0-9]{0,6} ?[a:]{0,3}[0-9]{0,6}") {
            let mut servers = servers(&one_range(0, 16383, 7000)).unwrap();
            match servers.follow(&error) {
                Some(server) => prop_assert!(server < servers.count()),
                None => prop_assert_eq!(servers.count(), 1),
            }
        }
    }
}
