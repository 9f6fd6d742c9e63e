//! Redis's RDB format, for snapshots and for the payloads of `DUMP`.
//!
//! Every version and encoding is read. Only the plainest encodings are written, uncompressed: they cost the
//! least on both sides, a big value can be cut anywhere, and every Redis and Valkey since 7.2 loads them.

mod decode;
mod encode;
mod error;
mod format;
mod listpack;
mod own;
pub mod payload;

pub use self::decode::{Decoder, Item};
pub use self::encode::{Encoder, Pieces, is_portable, is_quick};
pub use self::error::{DecodeError, Flaw, Missing};
pub use self::format::{Checksum, Memo, Version};
