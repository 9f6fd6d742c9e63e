//! Levee's cluster metadata, agreed through Raft.
