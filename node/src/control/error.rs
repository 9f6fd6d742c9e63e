//! Why a node cannot be a member, each with its remedy.

use std::io;
use std::path::PathBuf;

use levee_common::peer::{InvalidSeed, Seed};
use levee_membership::{RaftStopped, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error(transparent)]
    Unprotected(#[from] levee_common::acl::Unprotected),
    #[error(
        "the cluster file has no member named {name:?}; choose one of {known}, or add a new one with --join HOST:PORT"
    )]
    NotInFile { name: String, known: String },
    #[error(transparent)]
    Address(#[from] InvalidSeed),
    #[error("nobody can connect to {0}; give the address at which others reach this host")]
    UnspecifiedHost(String),
    #[error(
        "the peer address {0} is in use; stop the process that holds it, or give this member another port"
    )]
    PeerPortInUse(String),
    #[error(
        "cannot listen for peers on {address}: {reason}; the member's host must be an address of this machine"
    )]
    Listen { address: String, reason: io::Error },
    #[error("cannot use the data folder {}: {reason}", dir.display())]
    Folder { dir: PathBuf, reason: StoreError },
    #[error("the data folder {} belongs to member {owner:?}; start that member, or use another folder", dir.display())]
    OthersFolder { dir: PathBuf, owner: String },
    #[error(
        "{name:?} is running at {listed}, so this data folder is a copy; stop that process first, or use an empty folder"
    )]
    Twin { name: String, listed: Seed },
    #[error(
        "another node has taken the place of {name:?}, so the data in {} is out of date; move it away to rejoin",
        dir.display()
    )]
    Replaced { name: String, dir: PathBuf },
    #[error("{name:?} has been removed from the cluster; to join it again, move {} away and use --join", dir.display())]
    Removed { name: String, dir: PathBuf, was_running: bool },
    #[error(
        "the data folder {} holds keys, which a member's shard would replace; join with an empty folder",
        .0.display()
    )]
    HoldsKeys(PathBuf),
    #[error(
        "the cluster at {seed} knows {name:?} by another data folder than {}, and no other member has all of its \
         shard's writes; restore the folder, or give up what it held with `levee cluster recover` and start again",
        dir.display()
    )]
    Wiped { name: String, dir: PathBuf, seed: Seed },
    #[error(
        "the cluster at {seed} has formed without {name:?}, and the cluster file cannot change it; \
         add this node with --join {seed}"
    )]
    FormedWithout { name: String, seed: Seed },
    #[error(
        "two members have the same id, so one data folder is a copy; start each member with an empty one"
    )]
    CopiedFolder,
    #[error("cannot join through {seed}: {reason}")]
    Join { seed: Seed, reason: String },
    #[error(transparent)]
    Raft(#[from] RaftStopped),
    #[error("cannot draw a random id: {0}")]
    Random(getrandom::Error),
    #[error("cannot start the control thread: {0}")]
    Thread(io::Error),
    #[error("the control thread has ended")]
    Ended,
}
