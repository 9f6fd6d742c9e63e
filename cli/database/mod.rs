//! `levee warm` and `levee sync`.

pub mod sync;
pub mod warm;

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use levee_client::Servers;
use levee_database::Database;

use crate::access::ClientOptions;

const PASSWORD_VARIABLE: &str = "LEVEE_DATABASE_PASSWORD";

#[derive(clap::Args)]
struct Ends {
    /// The file that says which keys each table's rows have
    mapping: PathBuf,
    /// mysql://USER:PASSWORD@HOST:PORT/DATABASE. The password may be in LEVEE_DATABASE_PASSWORD instead
    #[arg(long, value_name = "URL", env = "LEVEE_DATABASE_URL", hide_env_values = true)]
    database: Option<String>,
    /// A file that holds the database's password
    #[arg(long, value_name = "FILE")]
    database_password_file: Option<PathBuf>,
    /// Speak TLS to the database, and trust this authority too
    #[arg(long, value_name = "FILE")]
    database_cacert: Option<PathBuf>,
    /// A node, a member or a router. Give it again for others to fall back on
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:6379")]
    seed: Vec<String>,
    /// The cache's numbered database
    #[arg(long, short = 'n', value_name = "NUMBER", default_value = "0")]
    db: u32,
    #[command(flatten)]
    access: ClientOptions,
}

impl Ends {
    fn database(&self) -> Result<Option<Database>> {
        let read = |path: &PathBuf| {
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let in_file = self.database_password_file.as_ref().map(read).transpose()?;
        let in_file =
            in_file.map(|text| text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into());
        let password = in_file.or(env::var(PASSWORD_VARIABLE).ok());
        self.database
            .as_ref()
            .map(|url| Database::new(url, password, self.database_cacert.clone()))
            .transpose()
    }

    /// They know the other members by then, so that the seed may die.
    async fn servers(&self) -> Result<Servers> {
        let mut servers = Servers::new(self.seed.clone(), self.access.dialer()?).in_database(self.db);
        servers.connect_to_any().await?;
        Ok(servers)
    }
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
