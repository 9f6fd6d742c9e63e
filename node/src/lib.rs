//! Levee's server: connections, files and peer links.

mod acl_file;
pub mod config_file;
pub mod control;
pub mod coupling;
pub mod descriptors;
pub mod persistence;
mod pipe;
mod process;
mod server;
pub mod supervision;

pub use levee_engine::config;
pub use pipe::{LinkEvent, Pipe};
pub use process::{NodeError, run};
pub use server::{SetLogLevel, copy_wire, move_wire};
