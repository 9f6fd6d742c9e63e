//! What the peer port does for routers, and with callers that do not belong there.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use levee_common::peer::{self, Connection, Hello, PeerError, Rejection, Request, Response};
use levee_common::topology::{ClusterId, MemberId};

use super::harness::Site;
use crate::support::{DEADLINE, block_on, trust};

#[test]
fn a_follower_waits_for_the_cluster_and_outlives_its_seed() {
    let site = Site::new(3, 0);
    block_on(async {
        let mut followed = peer::follow_topology(vec![site.seed(0)], trust());
        tokio::task::yield_now().await;
        let mut members = site.form();
        let first = followed.wait_for(Option::is_some).await.unwrap().clone().unwrap();
        assert_eq!(first.ring, site.file.ring);

        let seed = members.remove(0).control.id();
        let lost = followed.wait_for(|latest| !latest.as_ref().unwrap().members[&seed].reachable).await;
        assert!(lost.unwrap().as_ref().unwrap().version > first.version);
    });
}

#[test]
fn a_member_without_a_quorum_still_gives_its_topology() {
    let site = Site::new(3, 0);
    let mut members = site.form();
    members.truncate(1);
    crate::support::wait_until("the leader to be missed", || site.status(0).leader.is_none());
    block_on(async {
        let mut followed = peer::follow_topology(vec![site.seed(2), site.seed(0)], trust());
        assert_eq!(followed.wait_for(Option::is_some).await.unwrap().as_ref().unwrap().ring, site.file.ring);
    });
}

#[test]
fn strangers_are_turned_away() {
    let site = Site::new(1, 0);
    let members = site.form();
    let (cluster, to, from) = (members[0].topology().cluster, members[0].control.id(), MemberId([1; 20]));
    let seed = site.seed(0);
    block_on(async {
        let rejection = async |hello| match Connection::open(&seed, hello, &trust()).await {
            Err(PeerError::Rejected(rejection)) => rejection,
            other => panic!("{hello:?} got {other:?}"),
        };
        let foreign = ClusterId([1; 16]);
        assert_eq!(
            rejection(Hello::Member { cluster: foreign, from, to }).await,
            Rejection::ForeignCluster(cluster)
        );
        assert_eq!(
            rejection(Hello::Visitor { cluster: Some(foreign) }).await,
            Rejection::ForeignCluster(cluster)
        );
        assert_eq!(rejection(Hello::Member { cluster, from, to: from }).await, Rejection::OtherMember(to));

        let (mut visitor, _) =
            Connection::open(&seed, Hello::Visitor { cluster: None }, &trust()).await.unwrap();
        assert!(matches!(visitor.call(&Request::Raft(vec![6])).await, Ok(Response::Refused(_))));

        let (mut member, _) =
            Connection::open(&seed, Hello::Member { cluster, from, to }, &trust()).await.unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            // Too short to hold a member id, so none of these is a whole Raft message.
            let cut_short =
                [random.u8(..5)].into_iter().chain((0..random.usize(..20)).map(|_| random.u8(..)));
            let response = member.call(&Request::Raft(cut_short.collect())).await;
            assert!(matches!(response, Ok(Response::Unavailable(_))), "{response:?}");
        }
    });
}

#[test]
fn garbage_closes_its_own_connection_and_nothing_else() {
    let site = Site::new(1, 0);
    let _members = site.form();
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<_> = (0..1000).map(|_| random.u8(..)).collect();
    let cases: [&[u8]; 7] = [
        b"*1\r\n$4\r\nPING\r\n",
        &noise,
        b"LEV",
        b"LEVEE\n\0\x63",
        b"LEVEE\n\0\x02\xff\xff\xff\xff",
        b"LEVEE\n\0\x02\0\0\0\x02\xff\xff",
        b"LEVEE\n\0\x02\0\0\0\x02\0\0\x7f\0\0\0",
    ];
    for garbage in cases {
        let mut stream = TcpStream::connect(("127.0.0.1", site.seed(0).peer_port)).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.write_all(garbage).unwrap();
        let end = stream.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(end, Ok(_) | Err(ErrorKind::ConnectionReset)), "{garbage:?} got {end:?}");
        assert!(site.status(0).confirmed);
    }
}

#[test]
fn another_protocol_version_is_named() {
    let site = Site::new(1, 0);
    let newer = std::net::TcpListener::bind(("127.0.0.1", site.seed(0).peer_port)).unwrap();
    let member = std::thread::spawn(move || {
        let (mut stream, _) = newer.accept().unwrap();
        stream.write_all(b"LEVEE\n\0\x63").unwrap();
        stream
    });
    let error = block_on(peer::status(&site.seed(0), &trust())).unwrap_err();
    assert!(matches!(error, PeerError::Version(99)), "{error}");
    member.join().unwrap();
}
