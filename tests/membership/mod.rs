//! The control plane, as control threads in this process on real ports and folders.

mod formation;
mod harness;
mod peer_port;
mod status;
