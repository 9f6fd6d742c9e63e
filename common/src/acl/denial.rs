//! Why a user was turned away, and how that is put.

use super::User;
use crate::command::{AclError, Spec};

/// Of several selectors' reasons, the greatest is the one that is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
}

impl Reason {
    pub const ALL: [Self; 4] = [Self::Auth, Self::Command, Self::Key, Self::Channel];

    pub fn name(self) -> &'static str {
        ["auth", "command", "key", "channel"][self as usize]
    }

    /// The field of `INFO` that counts it.
    pub fn counter(self) -> &'static str {
        [
            "acl_access_denied_auth",
            "acl_access_denied_cmd",
            "acl_access_denied_key",
            "acl_access_denied_channel",
        ][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Denial {
    pub reason: Reason,
    /// The index in the request of the key or channel.
    pub word: usize,
}

impl Denial {
    /// What was asked for.
    pub fn object<'a>(self, spec: &Spec, request: &[&'a [u8]]) -> &'a [u8] {
        if self.reason == Reason::Command { spec.name.as_bytes() } else { request[self.word] }
    }

    /// For `ACL DRYRUN`.
    pub(super) fn in_full(self, user: &User, spec: &Spec, request: &[&[u8]]) -> Vec<u8> {
        let verb = if self.reason == Reason::Command { "run" } else { "access" };
        let (lead, end) =
            (format!(" has no permissions to {verb} the '"), format!("' {}", self.reason.name()));
        [b"User ", user.name().as_bytes(), lead.as_bytes(), self.object(spec, request), end.as_bytes()]
            .concat()
    }

    /// Errors end up in clients' logs, so they name no key or channel.
    fn in_brief(self, user: &User, spec: &Spec) -> Box<str> {
        match self.reason {
            Reason::Command => String::from_utf8_lossy(&self.in_full(user, spec, &[])).into(),
            reason => format!("No permissions to access a {}", reason.name()).into(),
        }
    }

    pub fn error(self, user: &User, spec: &Spec) -> AclError {
        AclError::Denied(self.in_brief(user, spec))
    }

    pub fn error_in_script(self, user: &User, spec: &Spec) -> AclError {
        AclError::DeniedInScript(self.in_brief(user, spec))
    }

    /// For a command that was allowed when it was queued.
    pub fn error_at_exec(self) -> AclError {
        AclError::DeniedAtExec(match self.reason {
            Reason::Key => "touch the specified keys",
            Reason::Channel => "access one of the channels used as arguments",
            _ => "execute the command or subcommand",
        })
    }
}
