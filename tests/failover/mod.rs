//! Replicated clusters on real processes, through faults and planned changes.

mod faults;
mod healing;
mod history;
mod network;
mod planned;
mod record;
mod replicas;
pub mod site;
mod transactions;
pub mod workload;
