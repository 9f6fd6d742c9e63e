//! Another member as a source of messages: keeping it told of what this node's clients listen to.

use std::mem;

use super::record::{BrokenLink, Record};
use super::{MAX_QUEUED, Revision};
use crate::ClientId;
use crate::pubsub::Topic;
use crate::structures::table::Cursor;
use crate::structures::{PrefixMap, Rosters};

const PATTERNS_PER_STEP: usize = 512;

#[derive(Default)]
enum Stage {
    #[default]
    Unlinked,
    /// The full list goes in steps, among the changes. A name may come twice, and its last mention holds.
    ListingChannels(Cursor),
    ListingPatterns {
        last: Option<Box<[u8]>>,
    },
    Current,
    Overrun,
}

#[derive(Default)]
pub(super) struct Source {
    stage: Stage,
    output: Vec<u8>,
    sent: Option<Revision>,
    acknowledged: Option<Revision>,
    /// Whether new subscribers wait for it. One that is down, or has kept them waiting, must first catch up.
    pub is_awaited: bool,
}

impl Source {
    /// A member that the node is about to call for the first time.
    pub fn expected() -> Self {
        Self { is_awaited: true, ..Self::default() }
    }

    pub fn open(&mut self) {
        *self = Self { stage: Stage::ListingChannels(Cursor::START), ..Self::expected() };
    }

    pub fn close(&mut self) {
        *self = Self::default();
    }

    pub fn is_linked(&self) -> bool {
        self.acknowledged.is_some()
    }

    pub fn is_listing(&self) -> bool {
        matches!(self.stage, Stage::ListingChannels(_) | Stage::ListingPatterns { .. })
    }

    pub fn knows(&self, revision: Revision) -> bool {
        self.acknowledged >= Some(revision)
    }

    pub fn acknowledge(&mut self, revision: Revision) {
        self.acknowledged = Some(revision);
        self.is_awaited |= self.acknowledged == self.sent;
    }

    pub fn queue(&mut self, record: Record<'_>) {
        match self.stage {
            Stage::Unlinked | Stage::Overrun => {}
            _ if self.output.len() > MAX_QUEUED => *self = Self { stage: Stage::Overrun, ..Self::default() },
            _ => record.encode(&mut self.output),
        }
    }

    pub fn take_output(
        &mut self,
        channels: &Rosters,
        patterns: &PrefixMap<Vec<ClientId>>,
        revision: Revision,
    ) -> Result<Vec<u8>, BrokenLink> {
        let mut list =
            |topic, name: &[u8]| Record::Interest { topic, name, is_wanted: true }.encode(&mut self.output);
        if let Stage::ListingChannels(from) = self.stage {
            self.stage = match channels.scan(from, |name| list(Topic::Channel, name)) {
                Cursor::END => Stage::ListingPatterns { last: None },
                next => Stage::ListingChannels(next),
            };
        }
        if let Stage::ListingPatterns { last } = &self.stage {
            let step: Vec<_> = patterns.names_after(last.as_deref()).take(PATTERNS_PER_STEP).collect();
            step.iter().for_each(|name| list(Topic::Pattern, name));
            self.stage = match step.get(PATTERNS_PER_STEP - 1) {
                Some(&last) => Stage::ListingPatterns { last: Some(last.into()) },
                None => Stage::Current,
            };
        }
        match self.stage {
            Stage::Overrun => return Err(BrokenLink::Behind),
            Stage::Current if self.sent != Some(revision) => {
                Record::Revision(revision).encode(&mut self.output);
                self.sent = Some(revision);
            }
            _ => {}
        }
        Ok(mem::take(&mut self.output))
    }
}
