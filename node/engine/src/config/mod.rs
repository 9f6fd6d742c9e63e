//! A node's settings, under the names of Redis's directives.

mod access;
mod directives;
mod formats;
mod jitter;
mod memory;
mod monitoring;
mod output_limits;
mod persistence;
mod process;
pub mod shared;
mod tls;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use levee_common::clients::limits::ClientLimits;
use levee_common::http_port::HttpPort;
use levee_common::net::ClientCerts;

pub use self::access::AccessConfig;
pub use self::directives::Directive;
pub use self::formats::ValueError;
pub use self::memory::{Candidates, MemoryConfig, Policy, Ranking};
pub use self::monitoring::{LogFormat, MonitoringConfig};
pub use self::persistence::{PersistenceConfig, SaveRule, SyncPolicy};
pub use self::process::{OomAdjustment, ProcessConfig, Supervisor};
pub use self::tls::TlsConfig;
pub use crate::pubsub::notifications::Notifications;
use crate::store::JitterRule;
use crate::value::Limits;

/// The directive table says what each field means.
#[derive(Clone, Debug)]
pub struct Config {
    pub bind: Vec<String>,
    pub port: u16,
    pub tls: TlsConfig,
    pub http_port: Option<HttpPort>,
    /// The HTTP port that was opened, or 0.
    pub open_http_port: u16,
    pub tcp_backlog: i32,
    pub tcp_keepalive: Duration,
    pub protected_mode: bool,
    pub access: AccessConfig,
    pub dir: PathBuf,
    pub process: ProcessConfig,
    pub pid_file: Option<PathBuf>,
    pub log_file: Option<PathBuf>,
    pub log_level: LogLevel,
    pub databases: usize,
    pub maxclients: usize,
    pub memory: MemoryConfig,
    pub monitoring: MonitoringConfig,
    pub max_fills: usize,
    pub idle_timeout: Duration,
    pub busy_reply_threshold: Duration,
    pub script_memory_limit: usize,
    pub persistence: PersistenceConfig,
    pub backlog_bytes: usize,
    pub min_replicas: usize,
    pub limits: Limits,
    pub ttl_jitter: Vec<JitterRule>,
    pub client_limits: ClientLimits,
    pub notify_keyspace_events: Notifications,
    pub tracking_table_max_keys: usize,
    /// The values given to directives that have no meaning here.
    pub meaningless: BTreeMap<&'static str, String>,
    /// Whether the node is a cluster member, and so files its keys by slot.
    pub cluster_enabled: bool,
    /// What the settings were before the file was read, as some defaults depend on the machine.
    pub before_file: Option<Arc<Self>>,
    /// The file that the settings came from.
    pub file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
    Nothing,
}

impl Config {
    pub fn socket_path(&self) -> Option<PathBuf> {
        self.process.socket.as_ref().map(|path| self.dir.join(path))
    }

    /// Whether other machines need a password on this port. A certificate is as good.
    pub fn protects(&self, port: u16) -> bool {
        self.protected_mode
            && !(port == self.tls.port && self.tls.settings.client_certs == ClientCerts::Required)
    }

    /// The plain port, unless there is only one for TLS.
    pub fn client_port(&self) -> u16 {
        if self.port == 0 { self.tls.port } else { self.port }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            bind: vec!["127.0.0.1".into()],
            port: 6379,
            tls: TlsConfig::default(),
            http_port: None,
            open_http_port: 0,
            tcp_backlog: 4096,
            tcp_keepalive: Duration::from_secs(300),
            protected_mode: true,
            access: AccessConfig::default(),
            dir: ".".into(),
            process: ProcessConfig::default(),
            pid_file: None,
            log_file: None,
            log_level: LogLevel::Notice,
            databases: 16,
            maxclients: 10_000,
            memory: MemoryConfig::default(),
            monitoring: MonitoringConfig::default(),
            max_fills: 1024,
            idle_timeout: Duration::ZERO,
            busy_reply_threshold: Duration::from_secs(5),
            script_memory_limit: crate::structures::lua::MAX_MEMORY,
            persistence: PersistenceConfig::default(),
            backlog_bytes: 16 << 20,
            min_replicas: 0,
            limits: Limits::default(),
            ttl_jitter: Vec::new(),
            client_limits: ClientLimits::default(),
            notify_keyspace_events: Notifications::default(),
            tracking_table_max_keys: 1_000_000,
            meaningless: BTreeMap::new(),
            cluster_enabled: false,
            before_file: None,
            file: None,
        }
    }
}
