//! Choosing keys to evict. Every policy is a rank: the lowest of a sample go, a batch at a time.

mod hands;

use std::ops::Range;

use levee_common::slot::Slot;

use self::hands::{Hands, Seen};
use super::database::Address;
use super::{Database, Entry, Store, Value};
use crate::config::{Candidates, MemoryConfig, Policy, Ranking};
use crate::rdb;
use crate::structures::{heap, reclaim};

/// The most victims of one sample, which has `maxmemory-samples` keys for each.
const BATCH: usize = 16;
/// A step ends at the first sample past this many entries.
const STEP_ENTRIES: usize = 1024;
/// A rank is sorted above so many random bits, which break ties, and so many for its place in the sample.
const TIE_BITS: u32 = 12;
const INDEX_BITS: u32 = 12;
/// What `auto` takes any value outside its entry to weigh. By its true size, a big one would go however hot it is.
const OBJECT_WEIGHT: usize = 8192;

#[derive(Default)]
pub(super) struct Eviction {
    config: MemoryConfig,
    hands: Hands,
    /// How many keys in a row have not been candidates.
    searched: usize,
    /// The count of admissions at which a search of all keys found no candidate.
    exhausted_at: Option<u64>,
    victims: Vec<Victim>,
    names: Vec<u8>,
}

struct Victim {
    database: usize,
    slot: Slot,
    address: Address,
    name: Range<usize>,
}

/// What eviction must ask and tell the engine.
pub(crate) trait Warden {
    /// Whether keys may go from a slot of database 0, or from another database.
    fn permits(&self, database: usize, slot: Slot) -> bool;

    fn note_eviction(&mut self, store: &Store, database: usize, slot: Slot);
}

impl Store {
    pub fn configure_memory(&mut self, config: &MemoryConfig) {
        if config.policy.ranking() != Some(Ranking::Auto) || config.limit == 0 {
            self.reuse.ghosts = Default::default();
        }
        self.meter.configure(config);
        self.changes.snapshots.saves_access =
            matches!(config.policy.ranking(), Some(Ranking::Recency | Ranking::Frequency | Ranking::Auto));
        (self.eviction.config, self.eviction.exhausted_at, self.eviction.searched) = (*config, None, 0);
    }

    /// The memory that goes to remembering evicted keys.
    pub(crate) fn ghost_bytes(&self) -> usize {
        self.reuse.ghosts.footprint()
    }

    pub(crate) fn key_count(&self) -> usize {
        self.databases.iter().map(Database::len).sum()
    }

    /// The keys that the policy covers, of which some may still be spared.
    fn covered_keys(&self) -> usize {
        match self.eviction.config.policy {
            Policy::NoEviction => 0,
            Policy::Evict(Candidates::All, _) => self.key_count(),
            Policy::Evict(Candidates::Volatile, _) => self.databases.iter().map(Database::volatile_len).sum(),
        }
    }

    fn admissions(&self) -> u64 {
        self.databases.iter().map(|database| database.admissions).sum()
    }

    /// False once it is known that there is nothing to evict.
    pub(crate) fn may_evict(&self) -> bool {
        self.removes_expired
            && self.eviction.exhausted_at.is_none_or(|admissions| admissions != self.admissions())
            && self.covered_keys() > 0
    }

    /// Whether keys that could go are only being held still, which is brief.
    pub(crate) fn may_evict_soon(&self) -> bool {
        !self.held.is_empty() && self.covered_keys() > 0
    }

    /// Has the next step search again, as keys that were spared may no longer be.
    pub(crate) fn reconsider_eviction(&mut self) {
        self.eviction.exhausted_at = None;
    }

    #[cold]
    pub(super) fn start_tick(&mut self) {
        let used = heap::used().max(1);
        let room = self.eviction.config.limit.saturating_sub(used) as f64 / used as f64;
        self.reuse.start_tick(self.covered_keys() + (self.key_count() as f64 * room) as usize);
    }

    /// Evicts for some tens of microseconds, or until the heap is down to `goal`.
    pub(crate) fn evict_some(&mut self, goal: usize, warden: &mut impl Warden) {
        let Policy::Evict(candidates, ranking) = self.eviction.config.policy else { return };
        let mut cost = 0;
        // A big value is freed later, and until then nobody can tell whether more must go.
        while cost < STEP_ENTRIES && heap::used() > goal && reclaim::waiting() == 0 && self.may_evict() {
            cost += self.choose_victims(candidates, ranking, warden);
            let (mut victims, mut names) =
                (std::mem::take(&mut self.eviction.victims), std::mem::take(&mut self.eviction.names));
            for victim in victims.drain(..).take_while(|_| heap::used() > goal && reclaim::waiting() == 0) {
                self.evict(&victim, &names[victim.name.clone()], ranking);
                warden.note_eviction(self, victim.database, victim.slot);
            }
            names.clear();
            names.shrink_to(64 << 10);
            (self.eviction.victims, self.eviction.names) = (victims, names);
        }
    }

    /// Lists the victims of one sample, worst first, and returns how many entries it read.
    fn choose_victims(&mut self, candidates: Candidates, ranking: Ranking, warden: &impl Warden) -> usize {
        let (keys, mut random) = (self.key_count(), self.random.fork());
        let keys_per_victim = match ranking {
            // Taking a whole run would empty one part of the table after another.
            Ranking::Random => 4,
            _ => self.eviction.config.samples.max(2),
        };
        let count = keys.min(BATCH * keys_per_victim);
        let (mut seen, mut ranks) = (Vec::with_capacity(count + BATCH), Vec::with_capacity(count + BATCH));
        let (hands, is_searching) = (&mut self.eviction.hands, keys == count || self.eviction.searched > 0);
        if is_searching {
            hands.search(&self.databases, count, &mut seen);
        }
        let mut ranked = 0;
        loop {
            if !is_searching {
                self.eviction.hands.sample(&self.databases, keys, count, &mut seen);
            }
            seen[ranked..].iter().for_each(|seen| seen.entry.prefetch_header());
            for (index, &Seen { entry, database, slot }) in seen.iter().enumerate().skip(ranked) {
                if entry.is_candidate(candidates)
                    && warden.permits(database, slot)
                    && !self.held.covers(database, entry.key())
                {
                    let tie = random.u64(..) >> (64 - TIE_BITS);
                    ranks.push((self.rank(entry, ranking) << TIE_BITS | tie) << INDEX_BITS | index as u64);
                }
            }
            ranked = seen.len();
            if is_searching || ranks.len() >= count / 2 || ranked >= keys.min(STEP_ENTRIES) {
                break;
            }
        }
        self.eviction.searched = match self.eviction.searched {
            _ if !ranks.is_empty() => 0,
            // The first sample is no part of the search that starts now.
            searched => searched + if is_searching { ranked } else { 1 },
        };
        if self.eviction.searched > keys {
            (self.eviction.exhausted_at, self.eviction.searched) = (Some(self.admissions()), 0);
        }
        if ranking == Ranking::Auto {
            self.reuse.ghosts.fit(keys, self.eviction.config.limit);
            self.reuse.observe(seen.iter().map(|seen| seen.entry.access()), keys);
        }
        let chosen = ranks.len().div_ceil(keys_per_victim).min(BATCH);
        if chosen < ranks.len() {
            ranks.select_nth_unstable(chosen);
        }
        ranks[..chosen].sort_unstable();
        for rank in &ranks[..chosen] {
            let Seen { entry, database, slot } = seen[(rank % (1 << INDEX_BITS)) as usize];
            // Evicting a big value that a snapshot still needs would free nothing.
            if entry.is_shared() || self.changes.snapshots.lacks(entry) && !rdb::is_quick(entry) {
                continue;
            }
            let (address, names) =
                (self.databases[database].address(slot, entry.key()), &mut self.eviction.names);
            self.reuse.ghosts.prefetch(address.hash);
            names.extend_from_slice(entry.key());
            let name = names.len() - entry.key().len()..names.len();
            self.eviction.victims.push(Victim { database, slot, address, name });
        }
        ranked
    }

    /// Lower goes sooner.
    #[inline(always)]
    fn rank(&self, entry: &Entry, ranking: Ranking) -> u64 {
        const MAX: i64 = (1 << (64 - TIE_BITS - INDEX_BITS)) - 1;
        match ranking {
            Ranking::Random => 0,
            Ranking::Recency => (!self.meter.idle_seconds(entry.access())).into(),
            Ranking::Frequency => self.meter.frequency(entry.access()).into(),
            Ranking::Deadline => {
                entry.deadline().map_or(MAX, |at| at.0.saturating_sub(self.now.0).clamp(0, MAX)) as u64
            }
            Ranking::Auto => {
                let weight = match entry.value() {
                    Value::Packed(_, bytes) => (bytes.len() + entry.key().len() + 16).min(OBJECT_WEIGHT),
                    Value::Object(_) => OBJECT_WEIGHT,
                };
                // Positive floats sort as their bits do.
                (self.reuse.promise(entry.access()) / weight as f32).to_bits().into()
            }
        }
    }

    fn evict(&mut self, victim: &Victim, name: &[u8], ranking: Ranking) {
        let database = &mut self.databases[victim.database];
        // Hands may overlap, and choose a key twice.
        let Some((place, _)) = database.find(victim.address, name) else { return };
        let entry = database.remove(victim.address, place);
        if entry.is_expired(self.now) {
            return self.changes.expired(victim.database, entry);
        }
        if ranking == Ranking::Auto {
            self.reuse.dismiss(victim.address.hash, entry.access());
            if self.reuse.is_tick_over() {
                self.start_tick();
            }
        }
        self.changes.evicted(victim.database, entry);
    }
}

impl Entry {
    #[inline(always)]
    fn is_candidate(&self, candidates: Candidates) -> bool {
        (candidates == Candidates::All || self.has_deadline()) && self.is_evictable()
    }
}
