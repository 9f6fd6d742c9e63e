//! Framing and the handshake.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use super::{Greeting, Hello, Rejection, Request, Response, Seed};
use crate::net::{self, AsyncStream, LinkError, Proof, Stream, TLS_ALERT, Trust};

pub const PROTOCOL_VERSION: u16 = 5;

const MAGIC: [u8; 6] = *b"LEVEE\n";
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);
/// The codec reserves what a frame announces, so a caller gets little until it has been accepted.
const MAX_HANDSHAKE_FRAME: usize = 4 << 10;
const MAX_FRAME: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it did not answer in time")]
    TimedOut,
    #[error("it closed the connection")]
    Closed,
    #[error("it does not speak Levee's peer protocol")]
    NotLevee,
    #[error("it speaks version {0} of the peer protocol, and this program version {PROTOCOL_VERSION}")]
    Version(u16),
    #[error("{}", LinkError::WantsTls)]
    WantsTls,
    #[error(
        "it has another cluster secret; give this process the same, in LEVEE_SECRET or with --secret-file"
    )]
    OtherSecret,
    #[error("it sent a malformed message")]
    Malformed,
    #[error(transparent)]
    Rejected(#[from] Rejection),
}

impl PeerError {
    /// Whether the host is up, and nothing listens on the port.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == io::ErrorKind::ConnectionRefused)
    }

    /// Whether nobody has answered, as against somebody who is not the expected peer or does not trust this one.
    pub fn is_absence(&self) -> bool {
        match self {
            Self::Io(error) => error.kind() != io::ErrorKind::InvalidData,
            _ => matches!(self, Self::TimedOut | Self::Closed),
        }
    }
}

impl From<tokio::time::error::Elapsed> for PeerError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::TimedOut
    }
}

/// A peer connection that has passed its handshake. Only the handshake has a deadline of its own.
#[derive(Debug)]
pub struct Connection(Framed<AsyncStream, LengthDelimitedCodec>);

/// A member shows a caller nothing, not even its own proof, until that has proved itself.
type Answer = Option<(Proof, Result<Greeting, Rejection>)>;

/// Each side's contribution to what both must sign, so that no proof can be used twice.
type Nonce = [u8; 16];

impl Connection {
    pub async fn open(seed: &Seed, hello: Hello, trust: &Trust) -> Result<(Self, Greeting), PeerError> {
        let handshake = async {
            let stream = net::connect(&seed.host, seed.peer_port, trust.tls.as_ref()).await?;
            let (mut connection, caller, member) = Self::exchange_preambles(stream).await?;
            connection.send(&(trust.secret.prove(&challenge("caller", caller, member)), hello)).await?;
            let answer = connection.receive::<Answer>().await?;
            let is_proved =
                |(proof, _): &_| trust.secret.accepts(&challenge("member", caller, member), proof);
            let greeting = answer.filter(is_proved).ok_or(PeerError::OtherSecret)?.1?;
            connection.0.codec_mut().set_max_frame_length(MAX_FRAME);
            Ok((connection, greeting))
        };
        timeout(HANDSHAKE_TIMEOUT, handshake).await?
    }

    pub async fn accept(stream: TcpStream, me: &Greeting, trust: &Trust) -> Result<(Self, Hello), PeerError> {
        let handshake = async {
            let stream = net::accept(stream, trust.tls.as_ref()).await?;
            let (mut connection, member, caller) = Self::exchange_preambles(stream).await?;
            let (proof, hello) = connection.receive().await?;
            if !trust.secret.accepts(&challenge("caller", caller, member), &proof) {
                connection.send(&Answer::None).await?;
                return Err(PeerError::OtherSecret);
            }
            let (proof, verdict) =
                (trust.secret.prove(&challenge("member", caller, member)), me.accepts(hello));
            connection.send(&Answer::Some((proof, verdict.map(|()| me.clone())))).await?;
            verdict?;
            connection.0.codec_mut().set_max_frame_length(MAX_FRAME);
            Ok((connection, hello))
        };
        timeout(HANDSHAKE_TIMEOUT, handshake).await?
    }

    pub async fn call(&mut self, request: &Request) -> Result<Response, PeerError> {
        self.send(request).await?;
        self.next_response().await
    }

    pub async fn next_response(&mut self) -> Result<Response, PeerError> {
        let response: Response = self.receive().await?;
        if response.topology().is_some_and(|topology| !topology.is_consistent()) {
            return Err(PeerError::Malformed);
        }
        Ok(response)
    }

    pub async fn next_request(&mut self) -> Result<Request, PeerError> {
        self.receive().await
    }

    pub async fn respond(&mut self, response: &Response) -> Result<(), PeerError> {
        self.send(response).await
    }

    /// The bare frames, for a stream that is no longer requests and responses.
    pub fn into_frames(self) -> Framed<AsyncStream, LengthDelimitedCodec> {
        self.0
    }

    /// The bare socket. The other side must have sent nothing beyond what was received.
    pub fn into_socket(self) -> io::Result<Stream> {
        self.0.into_inner().try_into()
    }

    /// Also returns this side's nonce, and the other's.
    async fn exchange_preambles(mut stream: AsyncStream) -> Result<(Self, Nonce, Nonce), PeerError> {
        let (ours, mut theirs, mut magic) = (net::random()?, Nonce::default(), [0; MAGIC.len()]);
        stream.write_all(&[&MAGIC[..], &PROTOCOL_VERSION.to_be_bytes(), &ours as &Nonce].concat()).await?;
        stream.flush().await?;
        stream.read_exact(&mut magic).await?;
        if magic != MAGIC {
            return Err(if magic.starts_with(TLS_ALERT) { PeerError::WantsTls } else { PeerError::NotLevee });
        }
        match stream.read_u16().await? {
            PROTOCOL_VERSION => stream.read_exact(&mut theirs).await?,
            other => return Err(PeerError::Version(other)),
        };
        let frames = LengthDelimitedCodec::builder().max_frame_length(MAX_HANDSHAKE_FRAME).new_framed(stream);
        Ok((Self(frames), ours, theirs))
    }

    async fn send(&mut self, message: &impl Serialize) -> Result<(), PeerError> {
        let frame = postcard::to_stdvec(message).map_err(io::Error::other)?;
        Ok(self.0.send(Bytes::from(frame)).await?)
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, PeerError> {
        decode(&self.0.next().await.ok_or(PeerError::Closed)??)
    }
}

fn challenge(prover: &str, caller: Nonce, member: Nonce) -> Vec<u8> {
    [prover.as_bytes(), &caller, &member].concat()
}

fn decode<T: DeserializeOwned>(frame: &[u8]) -> Result<T, PeerError> {
    match postcard::take_from_bytes(frame) {
        Ok((message, [])) => Ok(message),
        _ => Err(PeerError::Malformed),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::ring::{Ring, ShardId};
    use crate::slot::Slot;
    use crate::topology::{ClusterId, Member, MemberId, RaftRole, Shard, Topology};

    fn topology_response() -> Response {
        let (id, shard_id) = (MemberId([7; 20]), ShardId(0));
        let member = Member {
            name: "a".into(),
            host: "127.0.0.1".into(),
            port: 7000,
            peer_port: 17000,
            zone: None,
            raft_role: RaftRole::Voter,
            witness: false,
            reachable: true,
        };
        Response::Topology(Arc::new(Topology::new(
            ClusterId([1; 16]),
            [(id, member)].into(),
            [(shard_id, Shard::new("shard-1".into(), 1, id, [].into()))].into(),
            Ring::new(&[(shard_id, 1)], 16).unwrap(),
        )))
    }

    #[test]
    fn a_message_fills_its_frame_exactly() {
        let mut frame = postcard::to_stdvec(&topology_response()).unwrap();
        assert_eq!(decode::<Response>(&frame).unwrap(), topology_response());
        assert!(decode::<Response>(&frame[..frame.len() - 1]).is_err());
        frame.push(0);
        assert!(decode::<Response>(&frame).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn random_bytes_are_refused_or_round_trip(tag in 0..6u8, rest in prop::collection::vec(0..4u8, 0..60)) {
            let frame = [&[tag], &rest[..]].concat();
            if let Ok(request) = decode::<Request>(&frame) {
                prop_assert_eq!(&postcard::to_stdvec(&request).unwrap(), &frame);
            }
            if let Ok(hello) = decode::<Hello>(&frame) {
                prop_assert_eq!(&postcard::to_stdvec(&hello).unwrap(), &frame);
            }
        }

        #[test]
        fn a_damaged_topology_is_refused_or_safe_to_route_by(
            damage in prop::collection::vec(any::<(Index, u8)>(), 1..6),
        ) {
            let mut frame = postcard::to_stdvec(&topology_response()).unwrap();
            for (position, byte) in damage {
                *position.get_mut(&mut frame) = byte;
            }
            if let Ok(Response::Topology(topology)) = decode(&frame) && topology.is_consistent() {
                for slot in Slot::all().step_by(127) {
                    prop_assert!(topology.shard_of(topology.master_of(slot).0).is_some());
                }
            }
        }
    }
}
