//! How a connection introduces itself, the same on a node and on the router.

use crate::acl::Credentials;
use crate::command::{Args, ClientError, CommandError, ConnectionError, Excerpt, Keyword};
use crate::resp::{Protocol, Reply};

/// The release of Redis whose commands Levee has. Clients choose their features by it.
pub const REDIS_VERSION: &str = "7.4.0";
pub const LEVEE_VERSION: &str = env!("CARGO_PKG_VERSION");

/// What a client has said about itself. Each is printable ASCII without spaces, and empty until it is set.
#[derive(Debug, Default)]
pub struct Identity {
    pub name: Box<str>,
    pub library: Box<str>,
    pub library_version: Box<str>,
}

/// What `HELLO` says about the server and the connection.
#[derive(Clone, Copy, Debug)]
pub struct Greeting {
    pub client_id: i64,
    pub is_cluster: bool,
    pub is_replica: bool,
}

/// What a `HELLO` asks for. It is answered only once any credentials have been accepted.
pub struct Hello<'a> {
    pub credentials: Option<Credentials<'a>>,
    protocol: Option<Protocol>,
    name: Option<Box<str>>,
}

impl<'a> Hello<'a> {
    pub fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        let protocol = match args.optional::<i64>().map_err(|_| ConnectionError::ProtocolNotInteger)? {
            None => None,
            Some(2) => Some(Protocol::Resp2),
            Some(3) => Some(Protocol::Resp3),
            Some(_) => return Err(ConnectionError::UnsupportedProtocol.into()),
        };
        let (mut credentials, mut name) = (None, None);
        while let Some(option) = args.keyword() {
            match &*option {
                b"AUTH" if let Some(&[user, password]) = args.several(2) => {
                    credentials = Some(Credentials { user, password })
                }
                b"SETNAME" if let Ok(word) = args.bytes() => {
                    name = Some(label(word)?.ok_or(ClientError::Name)?)
                }
                _ => return Err(ConnectionError::HelloOption(Excerpt::whole(option.raw)).into()),
            }
        }
        Ok(Self { credentials, protocol, name })
    }

    /// It may switch `reply` to another protocol.
    pub fn answer(self, identity: &mut Identity, greeting: Greeting, reply: &mut Reply) {
        if let Some(name) = self.name {
            identity.name = name;
        }
        reply.protocol = self.protocol.unwrap_or(reply.protocol);
        greeting.write(reply);
    }
}

impl Identity {
    /// Answers `CLIENT SETNAME`.
    pub fn set_name(&mut self, mut args: Args<'_>, reply: &mut Reply) -> Result<(), CommandError> {
        self.name = label(args.bytes()?)?.ok_or(ClientError::Name)?;
        reply.ok();
        Ok(())
    }

    /// Answers `CLIENT GETNAME`.
    pub fn get_name(&self, reply: &mut Reply) {
        reply.bulk_or_null(Some(self.name.as_bytes()).filter(|name| !name.is_empty()));
    }

    /// Answers `CLIENT SETINFO`.
    pub fn set_info(&mut self, mut args: Args<'_>, reply: &mut Reply) -> Result<(), CommandError> {
        let (attribute, value) = args.parse()?;
        let field = match &*Keyword::new(attribute) {
            b"LIB-NAME" => &mut self.library,
            b"LIB-VER" => &mut self.library_version,
            _ => return Err(ClientError::UnknownAttribute(Excerpt::whole(attribute)).into()),
        };
        *field = label(value)?.ok_or_else(|| ClientError::AttributeValue(Excerpt::new(attribute)))?;
        reply.ok();
        Ok(())
    }
}

/// Answers `PING`. A RESP2 client with subscriptions gets the form of a message.
pub fn ping(args: Args<'_>, is_subscriber: bool, reply: &mut Reply) -> Result<(), CommandError> {
    match args.rest() {
        words @ ([] | [_]) if is_subscriber => {
            reply.bulks([b"pong", words.first().copied().unwrap_or_default()])
        }
        [] => reply.status("PONG"),
        [message] => reply.bulk(message),
        _ => return Err(CommandError::Arity("ping")),
    }
    Ok(())
}

/// Text that `CLIENT LIST` can show between spaces.
fn label(word: &[u8]) -> Result<Option<Box<str>>, ClientError> {
    if word.len() > 1024 {
        return Err(ClientError::LongLabel);
    }
    Ok(str::from_utf8(word).ok().filter(|_| word.iter().all(u8::is_ascii_graphic)).map(Box::from))
}

impl Greeting {
    fn write(self, reply: &mut Reply) {
        reply.map(7);
        // Client libraries turn their local caches on only for a server of this name.
        for word in ["server", "redis", "version", REDIS_VERSION, "proto"] {
            reply.bulk(word);
        }
        reply.count(if reply.is_resp3() { 3 } else { 2 });
        reply.bulk("id");
        reply.integer(self.client_id);
        let mode = if self.is_cluster { "cluster" } else { "standalone" };
        for word in ["mode", mode, "role", if self.is_replica { "replica" } else { "master" }, "modules"] {
            reply.bulk(word);
        }
        reply.array(0);
    }
}
