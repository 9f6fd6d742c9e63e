//! The command table. One row for each command drives arity checks, dispatch, routing and `COMMAND`.

mod args;
mod category;
pub mod describe;
mod error;
mod keys;
mod lookup;
mod spec;
mod table;
mod waiting;

pub use args::{Args, FromArg, Keyword};
pub use category::CATEGORIES;
pub use error::{CommandError, Excerpt};
pub use keys::{Begin, Find, KeyFlags, KeySpec, Placement};
pub use lookup::{find, resolve, subcommands};
pub use spec::{Flags, Group, Spec};
pub use table::*;
pub use waiting::{MAX_WAIT_MILLIS, TimeoutUnit, timeout_word};
