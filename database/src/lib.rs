//! Keeps a cache in step with MySQL or MariaDB: `levee warm` and `levee sync`.
//!
//! Every source turns its values into one canonical text, so a row has the same keys wherever it was read.

pub mod binlog;
pub mod column;
mod connection;
mod filter;
pub mod mapping;
pub mod row;
pub mod schema;
mod shape;
mod sql;
pub mod sync;
pub mod warm;
mod warm_up;

pub use self::connection::Database;
pub use self::mapping::Mapping;
