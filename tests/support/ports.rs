//! Free ports that stay free while a test's processes stop and start.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use levee_common::cluster_file::PEER_PORT_OFFSET;
use socket2::{Domain, Socket, Type};

/// With their peer ports, these lie below the range that the kernel gives to outgoing connections.
const POOL: Range<u16> = 11_000..16_000;
const BLOCK: u16 = 40;

/// Consecutive loopback ports, each with its peer port, reserved until dropped.
pub struct Ports {
    range: Range<u16>,
    /// Owning the block's first UDP port keeps out other tests, in this process or any other.
    _claim: UdpSocket,
}

impl Ports {
    pub fn reserve(count: usize) -> Self {
        let count =
            u16::try_from(count).ok().filter(|&count| count <= BLOCK).expect("more ports than a block has");
        super::eventually("a free block of ports", || {
            let first = POOL.start + BLOCK * fastrand::u16(..(POOL.end - POOL.start) / BLOCK);
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, first))?;
            let range = first..first + count;
            range.clone().flat_map(|port| [port, port + PEER_PORT_OFFSET]).try_for_each(check_free)?;
            std::io::Result::Ok(Self { range, _claim: claim })
        })
    }

    pub fn get(&self, index: usize) -> u16 {
        self.range.clone().nth(index).expect("fewer ports were reserved")
    }
}

/// Binds without listening: a listener caught by another thread's fork would hold the port until its exec.
fn check_free(port: u16) -> std::io::Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into())
}
