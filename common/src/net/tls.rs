//! From certificate files to the configurations of both ends of TLS.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock, Weak};
use std::thread;
use std::time::Duration;

use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::cipher_suite;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore, ServerConfig, SignatureScheme};

const RENEWAL_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// The files are PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsSettings {
    /// This process's certificate, and then any intermediate ones. Only a client can do without.
    pub cert_file: Option<PathBuf>,
    /// By default the key is in the certificate's file.
    pub key_file: Option<PathBuf>,
    /// The authorities to trust. By default servers are checked against the public ones.
    pub ca_file: Option<PathBuf>,
    pub client_certs: ClientCerts,
    pub refuses_tls12: bool,
}

/// What a server asks of its clients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientCerts {
    #[default]
    Ignored,
    CheckedIfGiven,
    Required,
}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: pem::Error },
    #[error("{} holds no {what} in PEM form", path.display())]
    Lacking { path: PathBuf, what: &'static str },
    #[error("the key in {} is not that of the first certificate in {}", key.display(), cert.display())]
    Mismatch { cert: PathBuf, key: PathBuf },
    #[error("cannot use {}: {cause}", path.display())]
    Unusable { path: PathBuf, cause: rustls::Error },
    #[error("clients' certificates can be checked only against a CA file; give one, or do not ask for them")]
    NoAuthority,
    #[error("a server needs a certificate for TLS")]
    NoCertificate,
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
    #[error("cannot watch the certificate for renewals: {0}")]
    Thread(#[from] io::Error),
}

#[derive(Clone, Debug)]
pub struct Tls {
    pub(super) client: Arc<ClientConfig>,
    server: Option<Arc<ServerConfig>>,
    client_certs: ClientCerts,
}

impl Tls {
    pub fn new(settings: &TlsSettings) -> Result<Self, TlsError> {
        let (provider, client_certs) = (Arc::new(cryptography()), settings.client_certs);
        let versions: &[_] = if settings.refuses_tls12 { &[&TLS13] } else { &[&TLS13, &TLS12] };
        let roots = Arc::new(match &settings.ca_file {
            Some(path) => authorities(path)?,
            None if client_certs != ClientCerts::Ignored => return Err(TlsError::NoAuthority),
            None => webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect(),
        });
        let client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(versions)?
            .with_root_certificates(roots.clone());
        let Some(cert_file) = &settings.cert_file else {
            return Ok(Self { client: client.with_no_client_auth().into(), server: None, client_certs });
        };
        let identity = Identity::follow(cert_file, settings.key_file.as_ref().unwrap_or(cert_file))?;
        let checked = WebPkiClientVerifier::builder_with_provider(roots, provider.clone());
        let verifier = match client_certs {
            ClientCerts::Ignored => Ok(WebPkiClientVerifier::no_client_auth()),
            ClientCerts::CheckedIfGiven => checked.allow_unauthenticated().build(),
            ClientCerts::Required => checked.build(),
        };
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)?
            .with_client_cert_verifier(verifier.map_err(|_| TlsError::NoAuthority)?)
            .with_cert_resolver(identity.clone());
        server.ignore_client_order = true;
        Ok(Self {
            client: client.with_client_cert_resolver(identity).into(),
            server: Some(server.into()),
            client_certs,
        })
    }

    pub fn requires_client_certs(&self) -> bool {
        self.client_certs == ClientCerts::Required
    }

    pub fn server(&self) -> Result<&Arc<ServerConfig>, TlsError> {
        self.server.as_ref().ok_or(TlsError::NoCertificate)
    }
}

/// AES-128 comes first: it takes fewer rounds than AES-256, and no key exchange here is stronger than it.
fn cryptography() -> CryptoProvider {
    use cipher_suite::*;
    let fastest = [
        TLS13_AES_128_GCM_SHA256,
        TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
    ];
    #[expect(
        deprecated,
        reason = "it lacks post-quantum key exchange, but builds far faster than what has it"
    )]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.cipher_suites.sort_by_key(|suite| !fastest.contains(suite));
    provider
}

pub(super) fn server_name(host: &str) -> io::Result<ServerName<'static>> {
    ServerName::try_from(host.to_owned()).map_err(io::Error::other)
}

fn authorities(path: &Path) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots.add(certificate).map_err(|cause| TlsError::Unusable { path: path.into(), cause })?;
    }
    Ok(roots)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) });
    found.map_err(|cause| unreadable(path, "certificate", cause))
}

fn unreadable(path: &Path, what: &'static str, cause: pem::Error) -> TlsError {
    match cause {
        pem::Error::NoItemsFound => TlsError::Lacking { path: path.into(), what },
        cause => TlsError::Unreadable { path: path.into(), cause },
    }
}

/// A certificate and its key, as their files last held a matching pair.
#[derive(Debug)]
struct Identity(RwLock<Arc<CertifiedKey>>);

impl Identity {
    fn follow(cert: &Path, key: &Path) -> Result<Arc<Self>, TlsError> {
        let identity = Arc::new(Self(RwLock::new(Self::read(cert, key)?.into())));
        let (watched, cert, key) = (Arc::downgrade(&identity), cert.to_owned(), key.to_owned());
        thread::Builder::new()
            .name("certificate".into())
            .spawn(move || Self::renew(&watched, &cert, &key))?;
        Ok(identity)
    }

    fn read(cert: &Path, key: &Path) -> Result<CertifiedKey, TlsError> {
        let chain = certificates(cert)?;
        let private = PrivateKeyDer::from_pem_file(key)
            .map_err(|cause| unreadable(key, "unencrypted private key", cause))?;
        CertifiedKey::from_der(chain, private, &cryptography()).map_err(|cause| match cause {
            rustls::Error::InconsistentKeys(_) => TlsError::Mismatch { cert: cert.into(), key: key.into() },
            rustls::Error::InvalidCertificate(_) => TlsError::Unusable { path: cert.into(), cause },
            cause => TlsError::Unusable { path: key.into(), cause },
        })
    }

    fn renew(watched: &Weak<Self>, cert: &Path, key: &Path) {
        let mut failures = 0;
        while let Some(identity) = watched.upgrade() {
            let is_known = certificates(cert).is_ok_and(|chain| chain == identity.current().cert);
            match (!is_known).then(|| Self::read(cert, key)) {
                None => failures = 0,
                Some(Ok(renewed)) => {
                    *identity.0.write().expect("nothing panics while holding it") = renewed.into();
                    tracing::info!("new connections use the renewed certificate in {}", cert.display());
                }
                // Once is no fault, as the two files cannot change at the same moment.
                Some(Err(error)) => {
                    failures += 1;
                    if failures == 2 {
                        tracing::warn!("the old certificate stays in use: {error}");
                    }
                }
            }
            drop(identity);
            thread::sleep(RENEWAL_CHECK_INTERVAL);
        }
    }

    fn current(&self) -> Arc<CertifiedKey> {
        self.0.read().expect("nothing panics while holding it").clone()
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.current())
    }

    fn has_certs(&self) -> bool {
        true
    }
}
