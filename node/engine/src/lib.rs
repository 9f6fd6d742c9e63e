//! Levee's keyspace and commands, free of sockets, files and clocks.

pub mod structures;
