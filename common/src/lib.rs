//! What Levee's nodes, router and CLI share: protocols, the command table and placement.

pub mod clients;
pub mod cluster_file;
pub mod command;
pub mod commit;
pub mod failover;
pub mod glob;
pub mod handshake;
pub mod history;
pub mod http_port;
pub mod monitoring;
pub mod net;
pub mod number;
pub mod peer;
pub mod private;
pub mod pubsub;
pub mod pulse;
pub mod relay;
pub mod resharding;
pub mod resp;
pub mod ring;
pub mod scan;
pub mod settings;
pub mod slot;
pub mod slot_set;
pub mod text_file;
pub mod topology;
