//! Following a binlog from a mark, once it is certain to be the binlog that the mark was made in.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::StreamExt;
use mysql_async::binlog::BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32;
use mysql_async::binlog::events::Event as RawEvent;
use mysql_async::{BinlogStream, BinlogStreamRequest};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::event::{FORMAT_DESCRIPTION, HEARTBEATS, ROTATE, STOP};
use super::{Coordinates, Gap};
use crate::Database;
use crate::connection::{Refused, ask, plainly, promptly};

/// Ten heartbeats.
const SILENCE: Duration = Duration::from_secs(10);
/// The last has MariaDB send its GTID events as they are, which say where an XA transaction begins.
const SESSION: &str = "SET @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000, \
    @mariadb_slave_capability = 4";

/// A place between events, with what tells this binlog from another that has a file of the same name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    #[serde(flatten)]
    pub at: Coordinates,
    /// When the file was made, and the id of the server that made it.
    origin: Option<(u32, u32)>,
    /// The length and the checksum of the event that ends here.
    anchor: Option<(u32, u32)>,
}

impl From<Coordinates> for Mark {
    fn from(at: Coordinates) -> Self {
        Self { at, origin: None, anchor: None }
    }
}

pub enum Step {
    Event(RawEvent),
    /// The last file was never closed, and another has begun.
    Crash,
}

pub struct Reader {
    stream: BinlogStream,
    /// After the last event that was given out.
    pub mark: Mark,
    next_file: Option<String>,
    is_closed: bool,
    heard_at: Instant,
}

fn origin_of(event: &RawEvent) -> Option<(u32, u32)> {
    Some((event.header().timestamp(), event.header().server_id()))
}

fn anchor_of(event: &RawEvent) -> Option<(u32, u32)> {
    Some((event.header().event_size(), event.calc_checksum(BINLOG_CHECKSUM_ALG_CRC32)))
}

impl Reader {
    /// The inner error says why the mark is no place in this server's binlog.
    pub async fn open(database: &Database, mark: Mark) -> Result<Result<Self, String>> {
        let mut connection = database.connect().await?;
        ask(&mut connection, SESSION).await?;
        // The server drops a replica when another comes with the same id.
        let request =
            BinlogStreamRequest::new(fastrand::u32(1 << 31..)).with_filename(mark.at.file.as_bytes());
        let start = mark.at.offset.saturating_sub(mark.anchor.map_or(0, |(len, _)| len.into()));
        let stream = promptly(connection.get_binlog_stream(request.with_pos(start))).await?;
        let mut reader = Self { stream, mark, next_file: None, is_closed: false, heard_at: Instant::now() };
        Ok(match reader.verify().await {
            Ok(true) => Ok(reader),
            Ok(false) => Err(format!("the binlog at {} is not the one that was read before", reader.mark.at)),
            Err(error) if Refused::is(&error, Refused::CANNOT_READ_BINLOG) => {
                Err(format!("the binlog at {} is gone: {error}", reader.mark.at))
            }
            Err(error) => return Err(error),
        })
    }

    async fn verify(&mut self) -> Result<bool> {
        let mut event = self.receive().await?;
        while event.header().event_type_raw() != FORMAT_DESCRIPTION {
            event = self.receive().await?;
        }
        let known = std::mem::replace(&mut self.mark.origin, origin_of(&event));
        if known.is_some() && known != self.mark.origin {
            return Ok(false);
        }
        while self.mark.anchor.is_some() {
            let event = self.receive().await?;
            self.is_closed = matches!(event.header().event_type_raw(), STOP | ROTATE);
            // An encrypted binlog says so first, in an event without a place.
            if event.header().log_pos() != 0 {
                return Ok(anchor_of(&event) == self.mark.anchor);
            }
        }
        Ok(true)
    }

    async fn receive(&mut self) -> Result<RawEvent> {
        let next = timeout_at(self.heard_at + SILENCE, self.stream.next()).await;
        let event = next
            .map_err(|_| anyhow!("the database has gone silent"))?
            .context("the database has ended the binlog's stream")?;
        self.heard_at = Instant::now();
        event.map_err(plainly)
    }

    /// For after a pause in reading, which was not the server's.
    pub fn excuse_silence(&mut self) {
        self.heard_at = Instant::now();
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Step> {
        loop {
            let event = self.receive().await?;
            let (code, end) = (event.header().event_type_raw(), event.header().log_pos());
            if code == ROTATE {
                self.next_file =
                    Some(String::from_utf8_lossy(event.data().get(8..).unwrap_or_default()).into());
            }
            match code {
                _ if HEARTBEATS.contains(&code) => continue,
                FORMAT_DESCRIPTION if let Some(file) = self.next_file.take() => {
                    let at = Coordinates { file, offset: end.into() };
                    ensure!(at.is_in_later_file_than(&self.mark.at), Gap::renamed(&self.mark.at, &at));
                    self.mark = Mark { at, origin: origin_of(&event), anchor: None };
                    if !std::mem::take(&mut self.is_closed) {
                        return Ok(Step::Crash);
                    }
                }
                // The server has made it up, or it was within a compressed transaction.
                _ if end == 0 => {}
                _ => {
                    // A huge transaction can take a file past what the header can count.
                    self.mark.at.offset += u64::from(end.wrapping_sub(self.mark.at.offset as u32));
                    (self.mark.anchor, self.is_closed) = (anchor_of(&event), matches!(code, STOP | ROTATE));
                }
            }
            return Ok(Step::Event(event));
        }
    }
}
