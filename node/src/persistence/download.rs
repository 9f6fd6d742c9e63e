//! Sending a snapshot to a client that asked with `SYNC`, as `redis-cli --rdb` does.
//!
//! It goes by way of a file, so that a slow client holds up neither writes nor other snapshots.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use levee_common::net::Stream;

const MAX_DOWNLOADS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(60);

/// Counts the downloads that are waiting or under way, each of which has a clone.
#[derive(Default)]
pub struct Permit(Arc<()>);

impl Permit {
    pub fn issue(&self) -> Option<Self> {
        (Arc::strong_count(&self.0) <= MAX_DOWNLOADS).then(|| Self(self.0.clone()))
    }
}

pub fn send(file: File, len: u64, clients: Vec<(Stream, Permit)>) {
    let file = Arc::new(file);
    for (socket, permit) in clients {
        let file = file.clone();
        let sending = thread::Builder::new().name("download".into()).spawn(move || {
            let _permit = permit;
            copy(&file, len, socket).unwrap_or_else(warn);
        });
        sending.map(drop).unwrap_or_else(warn);
    }
}

fn warn(error: io::Error) {
    tracing::warn!("a client did not get its whole snapshot: {error}");
}

fn copy(file: &File, len: u64, mut socket: Stream) -> io::Result<()> {
    socket.tcp().set_write_timeout(Some(PATIENCE))?;
    socket.set_nonblocking(false)?;
    socket.write_all(format!("${len}\r\n").as_bytes())?;
    let mut buffer = vec![0; 256 << 10];
    for start in (0..len).step_by(buffer.len()) {
        let piece_len = buffer.len().min((len - start) as usize);
        file.read_exact_at(&mut buffer[..piece_len], start)?;
        socket.write_all(&buffer[..piece_len])?;
    }
    Ok(())
}
