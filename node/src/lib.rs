//! Levee's server: connections, files and peer links.

pub mod control;
mod process;
mod server;

pub use levee_engine::config;
pub use process::{NodeError, run};
