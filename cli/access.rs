//! The options by which a command gets in: TLS, a user's password, and the cluster secret.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use levee_common::cluster_file::ClusterFile;
use levee_common::net::{ClientCerts, Dialer, Login, Secret, Tls, TlsSettings, Trust};

const SECRET_VARIABLE: &str = "LEVEE_SECRET";
/// Within the user's home folder, so that all of a user's processes on a machine agree without being told.
const DEFAULT_SECRET_FILE: &str = ".config/levee/secret";

#[derive(Debug, clap::Args)]
pub struct TlsOptions {
    /// Speak TLS. Each of the next three implies it
    #[arg(long, global = true, help_heading = "Access")]
    tls: bool,
    /// The authorities that servers' certificates are checked against [default: the public ones]
    #[arg(long, global = true, help_heading = "Access", value_name = "FILE", env = "LEVEE_CACERT")]
    cacert: Option<PathBuf>,
    /// This process's own certificate
    #[arg(long, global = true, help_heading = "Access", value_name = "FILE", env = "LEVEE_CERT")]
    cert: Option<PathBuf>,
    /// Its private key [default: the one in the certificate's file]
    #[arg(long = "key", global = true, help_heading = "Access", value_name = "FILE", env = "LEVEE_KEY")]
    cert_key: Option<PathBuf>,
}

impl TlsOptions {
    /// The options, and what a cluster file says of the rest. `None` if neither asks for TLS.
    pub fn over(&self, listed: Option<TlsSettings>) -> Option<TlsSettings> {
        let is_asked = self.tls || self.cacert.is_some() || self.cert.is_some() || self.cert_key.is_some();
        let mut settings = listed.or_else(|| is_asked.then(TlsSettings::default))?;
        if self.cert.is_some() {
            (settings.cert_file, settings.key_file) = (self.cert.clone(), None);
        }
        settings.key_file = self.cert_key.clone().or(settings.key_file);
        settings.ca_file = self.cacert.clone().or(settings.ca_file);
        Some(settings)
    }
}

/// For a command that is a client like any other.
#[derive(Debug, clap::Args)]
pub struct ClientOptions {
    /// The user to log in as [default: default]
    #[arg(long, help_heading = "Access", value_name = "NAME", env = "LEVEE_USER", requires = "pass")]
    user: Option<String>,
    /// The user's password. Others can see a command line, so prefer the variable
    #[arg(long, short = 'a', help_heading = "Access", value_name = "PASSWORD")]
    #[arg(env = "REDISCLI_AUTH", hide_env_values = true)]
    pass: Option<String>,
    #[command(flatten)]
    tls: TlsOptions,
}

impl ClientOptions {
    pub fn dialer(&self) -> Result<Dialer> {
        let login = self.pass.clone().map(|password| Login { user: self.user.clone(), password });
        Ok(Dialer { tls: self.tls.over(None).as_ref().map(Tls::new).transpose()?, login })
    }
}

#[derive(clap::Args)]
pub struct SecretOptions {
    /// The file that holds the cluster secret [default: LEVEE_SECRET, the cluster file's, or ~/.config/levee/secret]
    #[arg(long, global = true, help_heading = "Access", value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

impl SecretOptions {
    pub fn file(&self) -> Option<&Path> {
        self.secret_file.as_deref()
    }

    pub fn load(&self, cluster: Option<&ClusterFile>) -> Result<Secret> {
        let listed = cluster.and_then(|file| file.secret_file.as_deref());
        Ok(match (self.file(), env::var_os(SECRET_VARIABLE), listed) {
            (Some(path), ..) | (None, None, Some(path)) => Secret::load(path)?,
            (None, Some(text), _) => Secret::new(&text.to_string_lossy()).context(SECRET_VARIABLE)?,
            (None, None, None) => {
                let home = env::home_dir().context("there is no cluster secret; give one in LEVEE_SECRET")?;
                Secret::load_or_create(&home.join(DEFAULT_SECRET_FILE))?
            }
        })
    }
}

/// For a command that is part of a cluster, or steers one.
#[derive(clap::Args)]
pub struct TrustOptions {
    #[command(flatten)]
    pub secret: SecretOptions,
    #[command(flatten)]
    pub tls: TlsOptions,
}

impl TrustOptions {
    /// For a command that only connects. It leaves the servers' key alone unless they ask for a certificate.
    pub fn trust(&self, cluster: Option<&ClusterFile>) -> Result<Trust> {
        let listed = cluster.and_then(|file| file.tls.clone()).map(|listed| match listed.client_certs {
            ClientCerts::Required => listed,
            _ => TlsSettings { cert_file: None, key_file: None, ..listed },
        });
        let tls = self.tls.over(listed).as_ref().map(Tls::new).transpose()?;
        Ok(Trust { secret: self.secret.load(cluster)?, tls })
    }
}
