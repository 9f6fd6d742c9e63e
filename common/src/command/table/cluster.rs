use crate::command::Excerpt;

commands! {
    Cluster(ClusterCommand) in Cluster;

    /// Follows an ASK redirection, which Levee never sends.
    Asking = "asking", 1, [FAST CONNECTION];
    /// Inspects the cluster.
    Cluster = "cluster", -2, [];
    /// Counts this node's keys in a slot.
    CountKeysInSlot = "cluster|countkeysinslot", 3, [STALE];
    /// Has this replica take its master's place.
    Failover = "cluster|failover", -2, [ADMIN STALE NO_ASYNC_LOADING];
    /// Lists this node's keys in a slot.
    GetKeysInSlot = "cluster|getkeysinslot", 4, [STALE NONDETERMINISTIC];
    /// Lists these subcommands.
    Help = "cluster|help", 2, [LOADING STALE];
    /// Sums up the state of the cluster.
    Info = "cluster|info", 2, [LOADING STALE NONDETERMINISTIC];
    /// Tells the slot of a key.
    KeySlot = "cluster|keyslot", 3, [LOADING STALE];
    /// Tells this node's id.
    MyId = "cluster|myid", 2, [LOADING STALE];
    /// Tells the id of this node's shard.
    MyShardId = "cluster|myshardid", 2, [LOADING STALE NONDETERMINISTIC];
    /// Describes each node, a line for each.
    Nodes = "cluster|nodes", 2, [LOADING STALE NONDETERMINISTIC];
    /// Describes a master's replicas.
    Replicas = "cluster|replicas", 3, [ADMIN LOADING STALE NONDETERMINISTIC];
    /// Lists each shard's slots and nodes.
    Shards = "cluster|shards", 2, [LOADING STALE NONDETERMINISTIC];
    /// Describes a master's replicas.
    Slaves = "cluster|slaves", 3, [ADMIN LOADING STALE NONDETERMINISTIC];
    /// Lists the ranges of slots, each with its nodes.
    Slots = "cluster|slots", 2, [LOADING STALE NONDETERMINISTIC];
    /// Says that this connection accepts reads from a replica.
    ReadOnly = "readonly", 1, [LOADING STALE FAST CONNECTION];
    /// Undoes READONLY.
    ReadWrite = "readwrite", 1, [LOADING STALE FAST CONNECTION];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    #[error("ERR This instance has cluster support disabled")]
    Disabled,
    #[error("ERR Invalid slot")]
    Slot,
    #[error("ERR Invalid slot or number of keys")]
    SlotOrCount,
    #[error("ERR Unknown node {0}")]
    UnknownNode(Excerpt),
    #[error("ERR The specified node is not a master")]
    NotMaster,
    #[error("ERR You should send CLUSTER FAILOVER to a replica")]
    NotReplica,
    #[error("ERR This replica is not in sync, so promoting it would lose acknowledged writes")]
    NotInSync,
}
