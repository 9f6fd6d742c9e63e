//! Connections that may be encrypted, and the proof of who is at their other end.

mod client;
mod listen;
mod own_certificate;
mod secret;
mod session;
mod stream;
#[cfg(test)]
mod tests;
mod tls;

pub(crate) use self::client::TLS_ALERT;
pub use self::client::{Client, Dialer, LinkError, Login, text_of};
pub use self::listen::{BindError, listen};
pub(crate) use self::secret::random;
pub use self::secret::{CLUSTER_USER, Proof, Secret, SecretError};
pub use self::stream::{AsyncStream, Stream};
pub(crate) use self::stream::{accept, connect};
pub use self::tls::{ClientCerts, Tls, TlsError, TlsSettings};

/// What a process needs to talk to the rest of its cluster.
#[derive(Clone, Debug)]
pub struct Trust {
    pub secret: Secret,
    /// With it, every port of the cluster speaks TLS.
    pub tls: Option<Tls>,
}

impl Trust {
    /// Logs in to client ports as the cluster itself.
    pub fn dialer(&self) -> Dialer {
        let login = Login { user: Some(CLUSTER_USER.into()), password: self.secret.token().into() };
        Dialer { tls: self.tls.clone(), login: Some(login) }
    }
}
