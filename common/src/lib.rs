//! What Levee's nodes, router and CLI share: protocols, the command table and placement.

pub mod cluster_file;
pub mod ring;
pub mod slot;
