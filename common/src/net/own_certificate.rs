//! TLS from a process to itself, at an address that its certificate need not name.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, Resumption};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use super::Tls;

impl Tls {
    /// Connects only to a server that proves to have this process's own certificate.
    pub fn trusting_itself(&self) -> Self {
        let (mut tls, mut client) = (self.clone(), ClientConfig::clone(&self.client));
        let algorithms = client.crypto_provider().signature_verification_algorithms;
        let own = OwnCertificate { identity: client.client_auth_cert_resolver.clone(), algorithms };
        client.dangerous().set_certificate_verifier(Arc::new(own));
        client.resumption = Resumption::default();
        tls.client = client.into();
        tls
    }
}

#[derive(Debug)]
struct OwnCertificate {
    /// It follows renewals.
    identity: Arc<dyn ResolvesClientCert>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for OwnCertificate {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_own = self.identity.resolve(&[], &[]).is_some_and(|own| own.cert.first() == Some(shown));
        is_own.then(ServerCertVerified::assertion).ok_or(CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
