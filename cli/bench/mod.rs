//! `levee bench`: a load generator for any RESP server or cluster.
//!
//! A benchmark measures the server only while the client is the cheaper of the two. So requests are encoded once
//! and patched in place, replies are measured and not decoded, and a batch costs one write and one read.

mod driver;
mod keys;
mod lane;
mod options;
mod report;
mod servers;
mod template;
mod workload;
mod zipf;

use anyhow::{Result, bail};

use self::driver::Driver;
pub use self::options::Options;
use self::servers::Servers;
use self::workload::Workload;

pub fn run(options: Options) -> Result<()> {
    let workload = Workload::new(&options)?;
    let servers = Servers::discover(&options)?;
    let report = Driver::connect(&options, workload, servers)?.run()?;
    if options.json {
        println!("{}", serde_json::to_string(&report)?);
    } else {
        print!("{report}");
    }
    match report.first_error {
        Some(first) => {
            bail!("{} of {} requests failed, the first with: {first}", report.errors, report.requests)
        }
        None => Ok(()),
    }
}
