//! Being the replica of one master: its snapshot, its stream, acknowledgements, and mending a broken link.

use std::io::{BufRead, Read};
use std::net::Shutdown;
use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use levee_common::peer::Backoff;
use levee_common::resp::{Frame, MalformedReply, RequestParser};
use levee_engine::rdb::Item;

use super::feed::{Feed, GLANCE, SILENCE_LIMIT, Talk, patient_line, request_stream};
use super::source::{address_of, at_source, nodes};
use super::stream::Stream;
use super::{Import, Master, Phase, Status};
use crate::loader::Loader;
use crate::{Cluster, Info, Link, LinkError, Progress, Result, TransferError, snapshot};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The limit on silence for a master that does not answer other requests either.
const SUSPICION_LIMIT: Duration = Duration::from_secs(5);
/// Enough for the source to fail over.
const RECONNECT_LIMIT: Duration = Duration::from_secs(120);

pub(super) struct Follower<'a> {
    import: &'a Import,
    master: &'a Master,
    progress: &'a Progress,
    published: &'a Mutex<Status>,
    status: Status,
    address: String,
    /// The nodes of the source's cluster, to ask after a failover.
    neighbours: Vec<String>,
    link: Link,
    /// For questions, which the replication link cannot carry.
    side_link: Option<Link>,
    parser: RequestParser,
    /// The source's replication id, and how far its stream has been read.
    history: String,
    offset: u64,
    stream: Stream<'a>,
}

impl<'a> Follower<'a> {
    /// Returns once the snapshot is loaded.
    pub fn start(
        import: &'a Import,
        master: &'a Master,
        Feed { mut link, history, offset }: Feed,
        published: &'a Mutex<Status>,
        cluster: &'a Cluster,
        progress: &'a Progress,
    ) -> Result<Self> {
        let (address, failed) = (master.address.clone(), at_source(&master.address));
        let framing = patient_line(&mut link, progress)?.map_err(&failed)?;
        let stream = Stream::new(Loader::open(cluster, progress)?, master);
        let neighbours = import.source.masters.iter().map(|master| master.address.clone()).collect();
        let (status, side_link, parser) = Default::default();
        let mut follower = Self {
            import,
            master,
            progress,
            published,
            status,
            address,
            neighbours,
            link,
            side_link,
            parser,
            history,
            offset,
            stream,
        };
        follower.load_snapshot(&framing)?;
        Ok(follower)
    }

    fn publish(&mut self, phase: Phase) {
        self.status.phase = phase;
        *self.published.lock().expect("a panic ends the import") = self.status;
    }

    /// A snapshot from the disk comes after its length. One straight from memory is followed by a mark instead.
    fn load_snapshot(&mut self, framing: &str) -> Result<()> {
        self.publish(Phase::Loading);
        let Self { link, stream, status, published, address, .. } = self;
        link.set_patience(SILENCE_LIMIT).map_err(|cause| at_source(address)(cause.into()))?;
        let snapshot::Ending { len, .. } = snapshot::read(&mut *link, address, self.progress, |item| {
            status.snapshot_keys += u64::from(matches!(item, Some(Item::Key { .. })));
            if item.is_none() {
                *published.lock().expect("a panic ends the import") = *status;
            }
            stream.load(item)
        })?;
        let mut mark = [0; 40];
        let is_whole = match framing.strip_prefix("$EOF:") {
            Some(expected) => link.read_exact(&mut mark).is_ok() && mark == expected.as_bytes(),
            None => framing == format!("${len}"),
        };
        if is_whole { stream.loader.settle() } else { Err(at_source(address)(MalformedReply.into())) }
    }

    /// Returns after the cut-over.
    pub fn follow(mut self) -> Result<()> {
        self.link.set_patience(GLANCE).map_err(|cause| at_source(&self.address)(cause.into()))?;
        let (mut heard_at, mut polled_at, mut head, mut goal) = (Instant::now(), None::<Instant>, None, None);
        loop {
            self.progress.check()?;
            self.take_in()?;
            self.stream.loader.settle()?;
            // What is acknowledged is safe in the cluster, so `WAIT` on the source means what it says.
            let acknowledged = self.link.send(&["REPLCONF", "ACK", &self.offset.to_string()]);
            if polled_at.is_none_or(|at| at.elapsed() >= POLL_INTERVAL) {
                let is_cutting_over = self.import.is_cutting_over();
                (head, polled_at) = (self.poll()?, Some(Instant::now()));
                goal = goal.or(head.filter(|_| is_cutting_over));
            }
            self.status.lag_bytes =
                head.map_or(self.status.lag_bytes, |head| head.saturating_sub(self.offset));
            self.publish(Phase::Following);
            if goal.is_some_and(|goal| self.offset >= goal) && !self.stream.is_mid_transaction {
                return self.stream.loader.close();
            }
            match acknowledged.and_then(|()| Ok(self.link.read_more()?)) {
                Ok(()) => heard_at = Instant::now(),
                Err(LinkError::Silent)
                    if heard_at.elapsed() < if head.is_some() { SILENCE_LIMIT } else { SUSPICION_LIMIT } => {}
                Err(cause) => {
                    self.reconnect(cause)?;
                    (heard_at, goal, polled_at) = (Instant::now(), None, None);
                }
            }
        }
    }

    /// Passes on the whole commands that have arrived.
    fn take_in(&mut self) -> Result<()> {
        let (input, mut used, mut words, writes) = (self.link.unread(), 0, Vec::new(), self.status.writes);
        while used < input.len() {
            words.clear();
            used += match self.parser.parse(&input[used..], &mut words) {
                Ok(Frame::Incomplete) => break,
                Ok(Frame::Array { len }) if !words.is_empty() => {
                    self.status.writes += u64::from(self.stream.take(&words)?);
                    len
                }
                Ok(Frame::Inline { len }) if input[used..][..len].trim_ascii().is_empty() => len,
                _ => return Err(at_source(&self.address)(MalformedReply.into())),
            };
        }
        self.link.consume(used);
        self.offset += used as u64;
        if self.status.writes > writes {
            self.status.last_write_at = Some(Instant::now());
        }
        Ok(())
    }

    /// Where the master's stream ends at present, if it answers and still is the master of its slots.
    fn poll(&mut self) -> Result<Option<u64>> {
        let kept = self.side_link.take();
        let ask = || -> Talk<_> {
            let mut link = kept.map_or_else(|| self.import.source.connect(&self.address), Ok)?;
            let info = Info::ask(&mut link, "replication")?;
            Ok((self.master.slots.as_ref().map(|_| nodes(&mut link)).transpose()?, info, link))
        };
        let Ok((nodes, info, link)) = ask() else { return Ok(None) };
        self.side_link = Some(link);
        if let Some(nodes) = nodes {
            self.master.check_slots(&nodes)?;
            self.neighbours = nodes.iter().map(|node| address_of(node, &self.address)).collect();
            if !nodes.iter().any(|node| node.is_myself && !node.slots.is_empty()) {
                // It would go on feeding this link as a replica, which cannot say where the stream ends.
                self.link.socket.tcp().shutdown(Shutdown::Both).ok();
                return Ok(None);
            }
        }
        // A server that has restarted counts from zero again.
        Ok(info.number("master_repl_offset").filter(|_| info.text("master_replid") == Some(&self.history)))
    }

    /// Goes on from the same offset, with the same master or its successor.
    ///
    /// A replica would otherwise start over. But then a source that has restarted empty would empty the cluster.
    fn reconnect(&mut self, mut cause: LinkError) -> Result<()> {
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        self.status.reconnections += 1;
        self.publish(Phase::Reconnecting);
        while started.elapsed() < RECONNECT_LIMIT {
            self.progress.check()?;
            self.stream.loader.settle()?;
            let moved = self
                .master
                .slots
                .as_ref()
                .and_then(|slots| self.import.source.locate(slots, &self.neighbours));
            self.address = moved.unwrap_or_else(|| self.address.clone());
            let resume = || -> Result<Talk<_>> {
                match request_stream(
                    &self.import.source,
                    &self.address,
                    &self.history,
                    &(self.offset + 1).to_string(),
                ) {
                    Ok(mut link) => Ok(patient_line(&mut link, self.progress)?.map(|answer| (answer, link))),
                    Err(cause) => Ok(Err(cause)),
                }
            };
            match resume()? {
                Ok((answer, link)) => {
                    let history = answer
                        .strip_prefix("+CONTINUE")
                        .ok_or_else(|| TransferError::CannotResume(self.address.clone()))?;
                    if let Some(history) = history.strip_prefix(' ') {
                        self.history = history.into();
                    }
                    (self.link, self.side_link, self.parser) = (link, None, RequestParser::default());
                    return Ok(());
                }
                Err(error) => cause = error,
            }
            sleep(backoff.next_pause());
        }
        Err(at_source(&self.address)(cause))
    }
}
