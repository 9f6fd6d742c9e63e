//! A certificate authority that lasts for one test.

use std::fs;
use std::path::PathBuf;

use levee_common::net::{Dialer, LinkError, Tls, TlsSettings};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::support::block_on;

/// Its folder holds `ca.crt`, and `levee.crt` and `levee.key` for this machine.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    pub dir: TempDir,
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let authority = Self { issuer, dir: TempDir::new().unwrap() };
        fs::write(authority.path("ca.crt"), authority.issuer.pem()).unwrap();
        authority.issue("levee", "127.0.0.1");
        authority
    }

    /// Writes `NAME.crt` and `NAME.key`.
    pub fn issue(&self, name: &str, host: &str) {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([host.into()]).unwrap().signed_by(&key, &self.issuer);
        fs::write(self.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
        fs::write(self.path(&format!("{name}.crt")), certificate.unwrap().pem()).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Trusts this authority, and shows a certificate from `issuer`.
    pub fn dialer(&self, issuer: Option<&Self>) -> Dialer {
        let [cert_file, key_file] = ["levee.crt", "levee.key"].map(|name| Some(issuer?.path(name)));
        let settings =
            TlsSettings { cert_file, key_file, ca_file: Some(self.path("ca.crt")), ..Default::default() };
        Dialer { tls: Some(Tls::new(&settings).unwrap()), login: None }
    }
}

/// One command, on a connection of its own.
pub fn ask(dialer: &Dialer, port: u16, words: &[&str]) -> Result<String, LinkError> {
    block_on(async { dialer.open(&format!("127.0.0.1:{port}")).await?.text(words).await })
}
