//! The cluster secret, which members, routers and operators share, and which never crosses the network.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;

/// Whom the cluster's own processes log in as on a client port. No ACL user's name can have a space.
pub const CLUSTER_USER: &str = "levee cluster";

/// Whoever overhears a handshake can test guesses at leisure.
const MIN_LEN: usize = 16;

pub type Proof = [u8; 32];

#[derive(Clone)]
pub struct Secret(Arc<Derived>);

struct Derived {
    key: hmac::Key,
    token: String,
}

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("cannot read the cluster secret in {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("cannot make a cluster secret in {}: {cause}; give one in LEVEE_SECRET or with --secret-file", path.display())]
    Unwritable { path: PathBuf, cause: io::Error },
    #[error(
        "the cluster secret has fewer than {MIN_LEN} characters; `openssl rand -hex 32` makes a good one"
    )]
    TooShort,
}

impl Secret {
    /// Space around it does not count, nor does a byte order mark.
    pub fn new(text: &str) -> Result<Self, SecretError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.len() < MIN_LEN {
            return Err(SecretError::TooShort);
        }
        let key = hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes());
        let token = hex::encode(hmac::sign(&key, b"client port"));
        Ok(Self(Arc::new(Derived { key, token })))
    }

    /// For a process that shares it with no other.
    pub fn random() -> io::Result<Self> {
        Ok(Self::new(&hex::encode(random::<32>()?)).expect("it is long enough"))
    }

    pub fn load(path: &Path) -> Result<Self, SecretError> {
        let text = fs::read_to_string(path);
        Self::new(&text.map_err(|cause| SecretError::Unreadable { path: path.into(), cause })?)
    }

    /// Makes the file if there is none. Processes that race to do so end up with the same secret.
    pub fn load_or_create(path: &Path) -> Result<Self, SecretError> {
        let create = || {
            let folder = path.parent().unwrap_or(Path::new("."));
            crate::private::create_folder(folder)?;
            let mut file = NamedTempFile::new_in(folder)?;
            writeln!(file, "{}", hex::encode(random::<32>()?))?;
            file.as_file().sync_all()?;
            file.persist_noclobber(path).map_err(|failure| failure.error)
        };
        if !path.exists() {
            match create() {
                Ok(_) => tracing::info!("made a cluster secret in {}", path.display()),
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                Err(cause) => return Err(SecretError::Unwritable { path: path.into(), cause }),
            }
        }
        Self::load(path)
    }

    /// The password of [`CLUSTER_USER`]. The secret cannot be worked out from it.
    pub fn token(&self) -> &str {
        &self.0.token
    }

    pub fn is_token(&self, password: &[u8]) -> bool {
        self.0.token.as_bytes().ct_eq(password).into()
    }

    pub fn prove(&self, challenge: &[u8]) -> Proof {
        hmac::sign(&self.0.key, challenge).as_ref().try_into().expect("SHA-256 has 32 bytes")
    }

    pub fn accepts(&self, challenge: &[u8], proof: &Proof) -> bool {
        hmac::verify(&self.0.key, challenge, proof).is_ok()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// Bytes that nobody can predict.
pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new()
        .fill(&mut bytes)
        .map_err(|_| io::Error::other("the system gives no random numbers"))?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::thread;

    use super::*;

    #[test]
    fn processes_that_start_together_make_one_private_secret() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("levee/secret");
        let made = thread::scope(|scope| {
            [(); 8]
                .map(|()| scope.spawn(|| Secret::load_or_create(&path)))
                .map(|it| it.join().unwrap().unwrap())
        });
        assert!(made.iter().all(|secret| made[0].is_token(secret.token().as_bytes())));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn an_editor_does_not_change_a_secret() {
        let plain = Secret::new("0123456789abcdef").unwrap();
        assert_eq!(Secret::new("\u{feff}0123456789abcdef \r\n").unwrap().token(), plain.token());
        assert_ne!(Secret::new("0123456789abcdeF").unwrap().token(), plain.token());
        assert!(matches!(Secret::new("0123456789abcde\n"), Err(SecretError::TooShort)));
    }
}
