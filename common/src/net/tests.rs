//! A stream with TLS keeps the promises of a plain socket.

use std::io::{ErrorKind, IoSlice, Read, Write};
use std::net::{TcpListener, TcpStream};

use socket2::SockRef;

use super::{Stream, Tls, TlsSettings};

fn tls() -> Tls {
    let folder = tempfile::tempdir().unwrap();
    let (made, path) =
        (rcgen::generate_simple_self_signed(["here".into()]).unwrap(), folder.path().join("pem"));
    std::fs::write(&path, made.cert.pem() + &made.signing_key.serialize_pem()).unwrap();
    Tls::new(&TlsSettings { cert_file: Some(path.clone()), ca_file: Some(path), ..Default::default() })
        .unwrap()
}

/// The client's small buffer fills in the middle of records.
fn pair(tls: &Tls) -> (Stream, Stream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let ends = [TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0];
    ends.iter().for_each(|end| end.set_nonblocking(true).and(end.set_nodelay(true)).unwrap());
    let [client, server] = ends;
    SockRef::from(&client).set_send_buffer_size(20_000).unwrap();
    (Stream::connected(client, "here", Some(tls)).unwrap(), Stream::accepted(server, Some(tls)).unwrap())
}

fn moved(outcome: std::io::Result<usize>) -> usize {
    outcome.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(error) }).unwrap()
}

#[test]
fn the_other_end_gets_exactly_what_writes_have_reported() {
    let tls = tls();
    for seed in 0..40 {
        let (mut random, (mut client, mut server)) = (fastrand::Rng::with_seed(seed), pair(&tls));
        let mut text = vec![0; 1 << 20];
        random.fill(&mut text);
        let (mut reported, mut received, enough) = (0, Vec::new(), random.usize(1..text.len() / 2));
        while reported < enough {
            let size = 1 << random.u32(..18);
            if random.u8(..3) > 0 {
                let (first, second) = text[reported..][..size].split_at(random.usize(..=size));
                reported += moved(client.write_vectored(&[IoSlice::new(first), IoSlice::new(second)]));
            } else {
                let mut space = vec![0; size];
                let len = moved(server.read(&mut space));
                received.extend(&space[..len]);
                assert_eq!(moved(client.read(&mut space)), 0);
            }
        }
        // Leaves a record half sent, which neither a read nor the goodbye may finish.
        while let len @ 1.. = moved(client.write(&text[reported..])) {
            reported += len;
        }
        received.reserve(text.len());
        moved(server.read_spare(&mut received));
        assert_eq!(moved(client.read(&mut [0])), 0);
        drop(client);
        server.set_nonblocking(false).unwrap();
        server.read_to_end(&mut received).unwrap();
        assert!(received == text[..reported], "seed {seed}: {} of {reported} bytes", received.len());
    }
}

#[test]
fn a_short_read_leaves_nothing_behind() {
    let (mut client, mut server) = pair(&tls());
    while moved(server.write(b".")) == 0 {
        moved(client.write(b""));
        moved(client.read(&mut [0]));
        moved(server.read(&mut [0]));
    }
    while moved(client.read(&mut [0])) == 0 {}
    for room in [1, 999, 1000, 1001, 5000, 29_999, 30_000, 1 << 20] {
        (0..30).for_each(|_| server.write_all(&[7; 1000]).unwrap());
        let wire_bytes = 30 * (1000 + 22);
        while rustix::io::ioctl_fionread(client.tcp()).unwrap() < wire_bytes {}
        let (mut space, mut total) = (vec![0; room], 0);
        loop {
            let len = moved(client.read(&mut space));
            total += len;
            if len < room {
                break;
            }
        }
        assert_eq!(total, 30_000, "in reads of {room}");
    }
}
