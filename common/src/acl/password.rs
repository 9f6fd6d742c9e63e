//! All that is ever kept of a password.

use std::fmt;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use subtle::{Choice, ConstantTimeEq};

/// How a setting gives a password by its hash.
const SETTING_PREFIX: &str = "sha256:";

/// A password's SHA-256. Displays in hex.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PasswordHash([u8; 32]);

impl PasswordHash {
    pub fn of(password: &[u8]) -> Self {
        Self(digest(&SHA256, password).as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }

    /// Takes lower case alone, as Redis does.
    pub(super) fn from_hex(digits: &[u8]) -> Option<Self> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(digits, &mut bytes).ok()?;
        (!digits.iter().any(u8::is_ascii_uppercase)).then_some(Self(bytes))
    }

    /// Reads `requirepass`: a password, what [`to_setting`](Self::to_setting) gave, or nothing for none.
    pub fn from_setting(value: &[u8]) -> Option<Self> {
        let hashed = value.strip_prefix(SETTING_PREFIX.as_bytes()).and_then(Self::from_hex);
        (!value.is_empty()).then(|| hashed.unwrap_or_else(|| Self::of(value)))
    }

    pub fn to_setting(self) -> String {
        format!("{SETTING_PREFIX}{self}")
    }

    /// The time taken depends on neither which one matches, nor how nearly.
    pub(super) fn is_among(self, hashes: &[Self]) -> bool {
        hashes.iter().fold(Choice::from(0), |found, hash| found | hash.0.ct_eq(&self.0)).into()
    }
}

impl fmt::Display for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// A weak password can be found from its hash.
impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PasswordHash(..)")
    }
}
