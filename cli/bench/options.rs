//! The command line of `levee bench`.

use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use levee_common::resp::MAX_BULK_LEN;

use crate::access::ClientOptions;

const GUIDE: &str = "\
Templates:
  Words are split and quoted as in redis-cli. These are replaced, and other braces stay as they are:
    {key}      one of --keys keys, chosen by --distribution or --trace, such as key:000000001234
    {value}    --value-size bytes of text
    {member}   one of --members names, such as mem:000000000042
    {number}   an integer below --numbers; it must be a whole word
  Within a request a placeholder keeps its value; {key2}, {member2}, {number3} and so on are further draws.
  A lone ';' joins several commands into one request.
  In a cluster a request goes where its first word with a key belongs or, with none, its first argument.

Examples:
  Fill a million keys, then read them in batches of 16:
    levee bench --distribution sequential --command 'SET {key} {value}' --pipeline 64
    levee bench --pipeline 16
  Nine reads to each write, mostly of popular keys, on a cluster:
    levee bench --port 7000 --cluster --distribution zipf --command '9:GET {key}' --command 'SET {key} {value}'
  Fill 1000 sorted sets with 100 members each:
    levee bench --keys 1000 --members 100 --distribution sequential --command 'ZADD {key} {number} {member}'
  Transactions, at a fixed rate:
    levee bench --rate 20000 --command 'MULTI ; INCR {key} ; EXPIRE {key} 60 ; EXEC'
  The hit ratio of a recorded workload:
    levee bench --trace web07.trace.xz --cache-aside --connections 1";

#[derive(Debug, clap::Args)]
#[command(after_help = GUIDE)]
pub struct Options {
    /// The server's host name or IP address
    #[arg(long, default_value = "127.0.0.1", help_heading = "Server")]
    pub host: String,
    /// The server's port
    #[arg(long, short, default_value_t = 6379, help_heading = "Server")]
    pub port: u16,
    /// Send each request to the master of its slot, following CLUSTER SLOTS and MOVED
    #[arg(long, help_heading = "Server")]
    pub cluster: bool,
    /// Speak RESP3
    #[arg(long, short = '3', help_heading = "Server")]
    pub resp3: bool,
    /// A command to send once on each connection, such as 'SELECT 1'; may be repeated
    #[arg(long, value_name = "COMMAND", help_heading = "Server")]
    pub setup: Vec<String>,
    /// Give up when no reply has come for this long
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds, help_heading = "Server")]
    pub timeout: Duration,
    #[command(flatten)]
    pub access: ClientOptions,

    /// A request to send, with its weight in the mix; may be repeated
    #[arg(
        long = "command",
        value_name = "[WEIGHT:]TEMPLATE",
        default_value = "GET {key}",
        help_heading = "Requests"
    )]
    pub commands: Vec<String>,
    /// GET each key, and SET it after a miss. On one connection the hits and misses are exact
    #[arg(long, conflicts_with = "commands", help_heading = "Requests")]
    pub cache_aside: bool,
    /// How many keys there are
    #[arg(long, value_name = "COUNT", default_value = "1000000", help_heading = "Requests")]
    pub keys: NonZeroU32,
    /// How keys are chosen
    #[arg(long, value_enum, default_value = "uniform", help_heading = "Requests")]
    pub distribution: Distribution,
    /// Zipf's exponent: the key of rank n is chosen in proportion to 1/n^EXPONENT [default: 0.99]
    #[arg(long, value_name = "EXPONENT", help_heading = "Requests")]
    pub zipf_exponent: Option<f64>,
    /// Take the keys from a file of big-endian 32-bit numbers, plain or .xz
    #[arg(long, value_name = "FILE", conflicts_with_all = ["keys", "distribution"], help_heading = "Requests")]
    pub trace: Option<PathBuf>,
    /// How many members there are
    #[arg(long, value_name = "COUNT", default_value = "100", help_heading = "Requests")]
    pub members: NonZeroU32,
    /// How many numbers there are
    #[arg(long, value_name = "COUNT", default_value = "1000000", help_heading = "Requests")]
    pub numbers: NonZeroU32,
    /// The length of a key
    #[arg(long, value_name = "BYTES", default_value_t = 16, help_heading = "Requests")]
    pub key_size: u16,
    /// The length of a member
    #[arg(long, value_name = "BYTES", default_value_t = 16, help_heading = "Requests")]
    pub member_size: u16,
    /// The length of a value
    #[arg(
        long,
        value_name = "BYTES",
        default_value_t = 32,
        value_parser = value_parser!(u32).range(..=MAX_BULK_LEN as i64),
        help_heading = "Requests"
    )]
    pub value_size: u32,
    /// The same seed gives the same requests
    #[arg(long, default_value_t = 1, help_heading = "Requests")]
    pub seed: u64,

    /// How many clients to run; in a cluster, each connects to every master
    #[arg(long, short, value_name = "COUNT", default_value = "50", help_heading = "Load")]
    pub connections: NonZeroU16,
    /// How many requests a client sends before it waits for their replies
    #[arg(long, short = 'P', value_name = "COUNT", default_value = "1", help_heading = "Load")]
    pub pipeline: NonZeroU16,
    /// Stop after this long [default: 10, or one pass over a trace or sequence]
    #[arg(long, short, value_name = "SECONDS", value_parser = seconds, help_heading = "Load")]
    pub duration: Option<Duration>,
    /// Stop after this many requests
    #[arg(long, short = 'n', value_name = "COUNT", help_heading = "Load")]
    pub requests: Option<NonZeroU64>,
    /// Offer this many requests a second, and count latency from when each batch was due
    #[arg(long, value_name = "PER_SECOND", help_heading = "Load")]
    pub rate: Option<NonZeroU32>,

    /// Print the results as one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Distribution {
    /// All equally often
    Uniform,
    /// A few often, and most seldom
    Zipf,
    /// Each in turn, for filling; {member} advances after each round of the keys
    Sequential,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}
