//! Redis's access control lists: who may log in, and what each user may do. Nodes and routers share all of it.

mod answer;
mod commands;
mod denial;
pub mod file;
mod log;
mod login;
mod password;
mod patterns;
mod protection;
mod rule;
mod selector;
#[cfg(test)]
mod tests;
mod user;
mod users;

pub use answer::answer;
pub use denial::{Denial, Reason};
pub use log::{Incident, Log, LogRequest, Setting};
pub use login::{Credentials, Login};
pub use password::PasswordHash;
pub use protection::{Origin, Unprotected, check_exposure};
pub use rule::{ChannelDefault, RuleError};
pub use user::{Name, User};
pub use users::{Change, ChangeError, Definition, Users};

pub const DEFAULT_USER: &str = "default";
/// What is shown for [`CLUSTER_USER`](crate::net::CLUSTER_USER), whose space would break `CLIENT LIST`.
const CLUSTER_LABEL: &str = "levee-cluster";

// All users travel in one frame with the topology, and a batch of changes in another.
pub const MAX_USERS: usize = 4096;
pub const MAX_NAME_LEN: usize = 256;
/// Of one user, and in one request.
pub const MAX_RULES: usize = 1024;
/// As `ACL LIST` shows it.
pub const MAX_USER_BYTES: usize = 32 << 10;
pub const MAX_TOTAL_BYTES: usize = 1 << 20;

/// What ends a word in `ACL LIST` and in an ACL file, and so cannot be in a name or a pattern.
fn is_separator(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r' | 0)
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(is_separator).filter(|word| !word.is_empty())
}
