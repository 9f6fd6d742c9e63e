//! `levee import`.

use std::path::PathBuf;

use anyhow::ensure;
use levee_common::net::{Dialer, Login, Tls, TlsSettings};
use levee_transfer::SnapshotFile;

use super::live;
use super::target::{Existing, Target};
use crate::operator::{self, Operator};

#[derive(clap::Args)]
#[command(
    after_help = "With --from it copies the source as its replica, and then follows its writes and shows the lag.
To cut over, stop the source's writers and press Ctrl-C, or send SIGTERM: it applies what is left, and ends.
A second Ctrl-C gives up at once.

Examples:
  levee import dump.rdb
  levee import --from 10.0.0.9:6379                         standalone, or any node of a cluster
  REDISCLI_AUTH=secret levee import --from 10.0.0.9:6379 --once --yes"
)]
pub struct Args {
    /// RDB files of Redis, Valkey or Levee, such as one from each master of a cluster
    #[arg(required_unless_present = "from", conflicts_with_all = ["from", "user", "once"])]
    files: Vec<PathBuf>,
    /// A running Redis or Valkey
    #[arg(long, value_name = "HOST:PORT")]
    from: Option<String>,
    #[command(flatten)]
    source: SourceAccess,
    /// Cut over as soon as the copy has caught up
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    existing: Existing,
    #[command(flatten)]
    options: operator::Options,
}

#[derive(clap::Args)]
struct SourceAccess {
    /// The source's user, who needs +psync +replconf +info +cluster|nodes
    #[arg(long, value_name = "NAME", requires = "password")]
    user: Option<String>,
    /// The source's password. Other users can see a command line, so prefer the variable
    #[arg(long, env = "REDISCLI_AUTH", hide_env_values = true)]
    password: Option<String>,
    /// Speak TLS to the source. Each of the next two implies it
    #[arg(long, requires = "from")]
    from_tls: bool,
    /// The authorities that the source's certificate is checked against [default: the public ones]
    #[arg(long, value_name = "FILE", requires = "from")]
    from_cacert: Option<PathBuf>,
    /// A certificate to show the source
    #[arg(long, value_name = "FILE", requires = "from")]
    from_cert: Option<PathBuf>,
    /// Its private key [default: the one in the certificate's file]
    #[arg(long, value_name = "FILE", requires = "from_cert")]
    from_key: Option<PathBuf>,
}

impl SourceAccess {
    fn dialer(self) -> anyhow::Result<Dialer> {
        let Self { user, password, from_tls, from_cacert: ca_file, from_cert: cert_file, from_key: key_file } =
            self;
        let speaks_tls = from_tls || ca_file.is_some() || cert_file.is_some();
        let settings = TlsSettings { cert_file, key_file, ca_file, ..TlsSettings::default() };
        let tls = speaks_tls.then(|| Tls::new(&settings)).transpose()?;
        Ok(Dialer { tls, login: password.map(|password| Login { user, password }) })
    }
}

pub fn run(Args { files, from, source, once, existing, options }: Args) -> anyhow::Result<()> {
    ensure!(
        from.is_none() || !existing.merge,
        "--merge cannot be used with --from, as the source's writes would build on the cluster's old values; import an RDB file of the source instead"
    );
    Operator::run(options, async |operator| {
        let target = Target::find(operator, existing).await?;
        if let Some(address) = from {
            let dialer = source.dialer()?;
            return live::run(operator, &target, live::Request { address, dialer, once }).await;
        }
        let names = Vec::from_iter(files.iter().map(|file| file.to_string_lossy())).join(", ");
        target.load(operator, &names, files.iter().map(|file| SnapshotFile::whole(file)).collect()).await
    })
}
