//! Levee's server: connections, files and peer links.

pub mod control;
