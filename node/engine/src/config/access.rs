//! The settings about users.

use std::path::PathBuf;

use levee_common::acl::{ChannelDefault, Definition, PasswordHash, Users, file};
use levee_common::net::Secret;

use super::formats::{Format, OneOf, ValueError};

pub const CHANNEL_DEFAULTS: OneOf<ChannelDefault> =
    OneOf(&[("allchannels", ChannelDefault::All), ("resetchannels", ChannelDefault::None)]);

#[derive(Clone, Debug)]
pub struct AccessConfig {
    /// A standalone node keeps it true to the default user, however that is changed.
    pub password: Option<PasswordHash>,
    pub file: Option<PathBuf>,
    pub log_len: usize,
    pub channels: ChannelDefault,
    /// The `user` lines, until the node makes `users` of them.
    pub definitions: Vec<Definition>,
    /// Those that a standalone node starts with, or that `CONFIG REWRITE` is to write.
    pub users: Users,
    /// A member's.
    pub secret: Option<Secret>,
}

impl Default for AccessConfig {
    fn default() -> Self {
        let (password, file, channels, definitions, users, secret) = Default::default();
        Self { password, file, log_len: 128, channels, definitions, users, secret }
    }
}

impl AccessConfig {
    /// `users`, with `requirepass` applied to the default one.
    pub fn users_with_password(&self) -> Users {
        self.users.clone().requiring(self.password)
    }

    /// The `user` lines of a `redis.conf` that gives these users. There are none if an ACL file keeps them, or if
    /// `requirepass` says it all.
    pub fn user_lines(&self) -> Vec<String> {
        let users = self.users_with_password();
        let are_needed = self.file.is_none() && users != Users::default().requiring(self.password);
        users.iter().filter(|_| are_needed).map(|user| file::directive(user)).collect()
    }
}

/// It is shown as its hash, in a form that sets the same password again.
pub struct Password;

impl Format<Option<PasswordHash>> for Password {
    fn parse(&self, text: &str) -> Result<Option<PasswordHash>, ValueError> {
        Ok(PasswordHash::from_setting(text.as_bytes()))
    }

    fn show(&self, value: &Option<PasswordHash>) -> String {
        value.map(PasswordHash::to_setting).unwrap_or_default()
    }
}
