//! What grows with the number of shards, for docs/performance.md. No process is started.

use std::sync::Arc;
use std::time::Duration;

use levee_common::cluster_file::ClusterFile;
use levee_common::ring::{Ring, ShardId, TOLERANCE};
use levee_common::slot::{SLOT_COUNT, Slot};
use levee_common::topology::{ClusterId, MemberId, Topology};
use levee_engine::config::Config;
use levee_engine::{Endpoints, Engine, Host, Input};
use levee_membership::founding;

/// A replica for each shard, and a host for each member.
fn founded(shards: usize) -> Topology {
    let mut text = String::new();
    for n in 0..2 * shards {
        text += &format!(
            "[[member]]\nname = 'node-{n}'\nhost = '10.0.{}.{}'\nport = 7000\n",
            n / 100,
            n % 100 + 100
        );
    }
    for n in 0..shards {
        text += &format!(
            "[[shard]]\nname = 'shard-{n}'\nmaster = 'node-{n}'\nreplicas = ['node-{}']\n",
            shards + n
        );
    }
    let (file, mut random) =
        (ClusterFile::parse(&text, "cluster.toml".as_ref()).unwrap(), fastrand::Rng::with_seed(1));
    let ids =
        file.members.iter().map(|member| (member.name.clone(), MemberId([(); 20].map(|()| random.u8(..)))));
    founding::topology(&file, ClusterId([0; 16]), &ids.collect()).unwrap()
}

struct StoppedClock;

impl Host for StoppedClock {
    fn clock(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn serve_others(&mut self, _: &mut Engine) {}
}

fn reply_len(topology: &Topology, request: &str) -> usize {
    let mut engine = Engine::new(Config { cluster_enabled: true, ..Config::default() });
    engine.set_topology(topology.master_of(Slot::default()).0, Arc::new(topology.clone()));
    let address = ([127, 0, 0, 1], 1).into();
    let client =
        engine.connect(Endpoints { peer: address, local: address }, StoppedClock.clock().into()).unwrap();
    engine.run(&mut [Input::new(client, format!("{request}\r\n").as_bytes(), usize::MAX)], &mut StoppedClock);
    let reply = engine.output(client);
    assert_eq!(reply[0], b'*', "{}", reply.escape_ascii());
    reply.len()
}

/// How far the worst shard is from an equal share, as a fraction of that.
fn imbalance(ring: &Ring) -> f64 {
    let share = SLOT_COUNT as f64 / ring.shards().len() as f64;
    ring.shards().map(|(id, _)| (ring.slot_count(id) as f64 / share - 1.0).abs()).fold(0.0, f64::max)
}

#[test]
#[ignore = "prints figures"]
fn sizes_at_scale() {
    println!("shards | ring | arcs | SLOTS | SHARDS | topology | imbalance | moved by a join | the least");
    let mut grown = founded(3).ring;
    for shards in [3, 30, 100, 200, 400] {
        let known = grown.shards().len();
        grown = (known + 1..=shards).fold(grown, |ring, id| ring.join(ShardId(id as u16), 1).unwrap());
        let new = founded(shards);
        for (kind, topology) in [("new", &new), ("grown", &Topology { ring: grown.clone(), ..new.clone() })] {
            let (ring, joined) = (&topology.ring, topology.ring.join(ShardId(u16::MAX), 1).unwrap());
            let moved = Slot::all().filter(|&slot| ring.owner(slot) != joined.owner(slot)).count();
            assert!(imbalance(ring) <= TOLERANCE && moved == joined.slot_count(ShardId(u16::MAX)));
            println!(
                "{shards} | {kind} | {} | {} | {} | {} | {:.1}% | {:.2}% | {:.2}%",
                ring.arcs().len(),
                reply_len(topology, "CLUSTER SLOTS"),
                reply_len(topology, "CLUSTER SHARDS"),
                postcard::to_stdvec(topology).unwrap().len(),
                100.0 * imbalance(ring),
                100.0 * moved as f64 / SLOT_COUNT as f64,
                100.0 / (shards + 1) as f64,
            );
        }
    }
}
