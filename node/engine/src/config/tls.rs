//! The settings of TLS.

use levee_common::net::{ClientCerts, TlsSettings};

use super::formats::{Format, OneOf, ValueError};

#[derive(Clone, Debug)]
pub struct TlsConfig {
    /// Zero for none.
    pub port: u16,
    /// Whether a member speaks TLS on all its ports, and to other members.
    pub is_cluster_wide: bool,
    pub settings: TlsSettings,
}

impl Default for TlsConfig {
    fn default() -> Self {
        // As in Redis, whose files count on it.
        let settings = TlsSettings { client_certs: ClientCerts::Required, ..TlsSettings::default() };
        Self { port: 0, is_cluster_wide: false, settings }
    }
}

pub const CLIENT_CERTS: OneOf<ClientCerts> = OneOf(&[
    ("yes", ClientCerts::Required),
    ("no", ClientCerts::Ignored),
    ("optional", ClientCerts::CheckedIfGiven),
]);

/// The versions to accept. The value is whether 1.2 is left out.
pub struct Protocols;

impl Format<bool> for Protocols {
    fn parse(&self, text: &str) -> Result<bool, ValueError> {
        let versions = OneOf(&[("TLSv1.2", false), ("TLSv1.3", true)]);
        let mut named = text.split_whitespace().map(|name| versions.parse(name));
        named.try_fold(!text.trim().is_empty(), |are_all_new, is_new| Ok(is_new? && are_all_new))
    }

    fn show(&self, refuses_old: &bool) -> String {
        if *refuses_old { "TLSv1.3" } else { "" }.into()
    }
}
