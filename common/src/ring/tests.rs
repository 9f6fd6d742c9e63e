use fastrand::Rng;

use super::*;

const EQUAL: &[u32] = &[1];
const MIXED: &[u32] = &[1, 1, 2, 3];

fn ring_of(weights: impl IntoIterator<Item = u32>, virtual_nodes: u32) -> Result<Ring, RingError> {
    Ring::new(&(1..).map(ShardId).zip(weights).collect::<Vec<_>>(), virtual_nodes)
}

#[track_caller]
fn assert_balanced(ring: &Ring) {
    let total: u64 = ring.shards().map(|(_, weight)| u64::from(weight)).sum();
    let mut counts = BTreeMap::<ShardId, u64>::new();
    for arc in ring.arcs() {
        *counts.entry(arc.owner).or_default() += arc.slot_count() as u64;
    }
    assert_eq!(counts.len(), ring.shards().len());
    for (shard, weight) in ring.shards() {
        let (held, due) = (counts[&shard] * total, u64::from(weight) * SLOT_COUNT as u64);
        assert!(
            held.abs_diff(due) * 20 <= due,
            "shard {shard} has {} slots, not {}",
            held / total,
            due / total
        );
    }
}

#[track_caller]
fn assert_short(ring: &Ring) {
    let mut owners: Vec<_> = ring.arcs().iter().map(|arc| arc.owner).collect();
    owners.sort();
    let most = owners.chunk_by(ShardId::eq).map(<[_]>::len).max().unwrap();
    assert!(most <= 40, "one of {} shards has {most} arcs", ring.shards().len());
}

/// Checks that slots moved only one way between `pivot` and the others, and returns how many each other traded.
#[track_caller]
fn trades(before: &Ring, after: &Ring, pivot: ShardId) -> BTreeMap<ShardId, usize> {
    let grew = after.slot_count(pivot) > before.slot_count(pivot);
    let (smaller, larger) = if grew { (before, after) } else { (after, before) };
    let mut traded = BTreeMap::new();
    for arc in larger.arcs() {
        let others = &smaller.owners[arc.first.index()..=arc.last.index()];
        if arc.owner == pivot {
            others
                .iter()
                .filter(|&&other| other != pivot)
                .for_each(|&other| *traded.entry(other).or_default() += 1);
        } else {
            assert!(
                others.iter().all(|other| other.0 == arc.owner.0),
                "{arc:?} moved, though {pivot} changed"
            );
        }
    }
    traded
}

/// A ring under seeded random changes, with every promise checked after each.
struct Walk {
    ring: Ring,
    rng: Rng,
    weights: &'static [u32],
    last_id: u16,
}

impl Walk {
    fn new(seed: u64, shards: u16, weights: &'static [u32]) -> Self {
        println!("seed {seed}, {shards} shards, weights {weights:?}");
        let mut rng = Rng::with_seed(seed);
        let ring = ring_of((0..shards).map(|_| *rng.choice(weights).unwrap()), 16).unwrap();
        Self { ring, rng, weights, last_id: shards }
    }

    fn join(&mut self) {
        self.last_id += 1;
        let (shard, weight) = (ShardId(self.last_id), self.any_weight());
        self.advance(self.ring.join(shard, weight), shard);
    }

    fn leave(&mut self) {
        let shard = self.any_shard();
        let held = self.ring.slot_count(shard);
        let heirs = self.advance(self.ring.leave(shard), shard);
        assert_eq!(heirs.values().sum::<usize>(), held);
        assert!(heirs.len() >= self.ring.shards().len().min(3), "only {heirs:?} inherited");
    }

    fn reweight(&mut self) {
        let (shard, weight) = (self.any_shard(), self.any_weight());
        self.advance(self.ring.reweight(shard, weight), shard);
        assert_eq!(self.ring.weight(shard), Some(weight));
    }

    fn advance(&mut self, next: Result<Ring, RingError>, pivot: ShardId) -> BTreeMap<ShardId, usize> {
        let before = std::mem::replace(&mut self.ring, next.unwrap());
        assert_balanced(&self.ring);
        assert_short(&self.ring);
        trades(&before, &self.ring, pivot)
    }

    fn any_shard(&mut self) -> ShardId {
        self.rng.choice(self.ring.shards()).unwrap().0
    }

    fn any_weight(&mut self) -> u32 {
        *self.rng.choice(self.weights).unwrap()
    }
}

#[test]
fn a_new_ring_of_any_size_is_balanced_and_short() {
    for shards in 1..=200 {
        let ring = Walk::new(shards.into(), shards, [EQUAL, MIXED][usize::from(shards % 2)]).ring;
        assert_balanced(&ring);
        assert_short(&ring);
    }
}

#[test]
fn shards_start_with_the_virtual_nodes_asked_for() {
    for (shards, virtual_nodes) in [(2, 16), (3, 1), (3, 16), (50, MAX_VIRTUAL_NODES)] {
        let ring = ring_of(vec![1; shards], virtual_nodes).unwrap();
        assert!(ring.shards().all(|(shard, _)| ring.arcs_of(shard).count() == virtual_nodes as usize));
        assert!(ring.arcs().iter().all(|arc| arc.slots().all(|slot| ring.owner(slot) == arc.owner)));
    }
}

#[test]
fn growing_to_200_shards_and_shrinking_to_one() {
    for (seed, weights) in [(1, EQUAL), (2, MIXED)] {
        let mut walk = Walk::new(seed, 1, weights);
        (1..200).for_each(|_| walk.join());
        (1..200).for_each(|_| walk.leave());
        assert_eq!(walk.ring.arcs().len(), 1);
    }
}

#[test]
fn shrinking_from_a_new_ring_of_200_shards() {
    for (seed, weights) in [(3, EQUAL), (4, MIXED)] {
        let mut walk = Walk::new(seed, 200, weights);
        (1..200).for_each(|_| walk.leave());
    }
}

#[test]
fn churn_does_not_wear_the_ring_down() {
    for (seed, shards) in [(5, 3), (6, 25), (7, 150)] {
        let mut walk = Walk::new(seed, shards, MIXED);
        for _ in 0..50 {
            walk.join();
            walk.reweight();
            walk.leave();
        }
    }
}

#[test]
fn balance_holds_when_one_shard_outweighs_all_the_rest() {
    let (small, giant) = (ring_of(vec![1; 150], 16).unwrap(), ShardId(999));
    let joined = small.join(giant, 150).unwrap();
    assert_balanced(&joined);
    assert_eq!(trades(&small, &joined, giant).values().sum::<usize>(), SLOT_COUNT / 2);
    assert_balanced(&joined.reweight(giant, 1).unwrap());
    assert_balanced(&joined.leave(giant).unwrap());
}

#[test]
fn only_the_ratio_of_weights_matters_and_not_their_order() {
    let forwards = Ring::new(&[(ShardId(1), 1), (ShardId(2), 1)], 16).unwrap();
    let backwards = Ring::new(&[(ShardId(2), u32::MAX), (ShardId(1), u32::MAX)], 16).unwrap();
    assert_eq!(forwards.arcs(), backwards.arcs());
    let (forwards, backwards) = (forwards.join(ShardId(3), 1), backwards.join(ShardId(3), u32::MAX));
    assert_eq!(forwards.unwrap().arcs(), backwards.unwrap().arcs());
}

#[test]
fn impossible_rings_are_refused() {
    assert_eq!(ring_of([], 16), Err(RingError::NoShards));
    assert_eq!(ring_of([0], 16), Err(RingError::ShareTooSmall(ShardId(1))));
    assert_eq!(ring_of([409, 1], 16), Err(RingError::ShareTooSmall(ShardId(2))));
    assert_eq!(ring_of([1], 0), Err(RingError::VirtualNodes(0)));
    assert_eq!(Ring::new(&[(ShardId(1), 1); 2], 16), Err(RingError::Duplicate(ShardId(1))));

    let full = ring_of(vec![1; MAX_SHARDS], 16).unwrap();
    assert_balanced(&full);
    assert_eq!(full.join(ShardId(999), 1), Err(RingError::ShareTooSmall(ShardId(1))));
    assert_eq!(full.join(ShardId(1), 1), Err(RingError::Duplicate(ShardId(1))));
    assert_eq!(full.leave(ShardId(999)), Err(RingError::Unknown(ShardId(999))));
    assert_eq!(full.reweight(ShardId(999), 1), Err(RingError::Unknown(ShardId(999))));
    assert_eq!(ring_of([1], 16).unwrap().leave(ShardId(1)), Err(RingError::NoShards));
}

#[test]
fn decoding_yields_a_whole_ring_or_an_error() {
    let ring = ring_of([1, 2, 3], 4).unwrap();
    let bytes = postcard::to_stdvec(&ring).unwrap();
    assert_eq!(postcard::from_bytes(&bytes), Ok(ring));

    let mut rng = Rng::with_seed(8);
    let mut refused = 0;
    for _ in 0..1000 {
        let mut damaged = bytes.clone();
        damaged[rng.usize(..bytes.len())] = rng.u8(..);
        let Ok(ring) = postcard::from_bytes::<Ring>(&damaged) else {
            refused += 1;
            continue;
        };
        assert_eq!(ring.shards().map(|(shard, _)| ring.slot_count(shard)).sum::<usize>(), SLOT_COUNT);
    }
    assert!(refused > 500, "only {refused} damaged rings were refused");
}
