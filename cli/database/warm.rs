//! `levee warm`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use levee_database::Mapping;
use levee_database::warm::{FileOptions, Filling, Format, Input, Job, Source, Tally};
use tokio::time::interval;

use super::{Ends, block_on};
use crate::progress::{REDRAW_INTERVAL, progress_bar, spinner};
use crate::signals::Signals;

/// Where there is no terminal to draw on.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, clap::ValueEnum)]
enum FileFormat {
    Csv,
    Jsonl,
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("source").args(["query", "file"])))]
#[command(
    after_help = "It stores only keys that are missing, and that nobody has written or deleted since it began.

Examples:
  levee warm mapping.toml --database mysql://levee@db.example/shop
  levee warm mapping.toml --table products --query 'SELECT * FROM products WHERE sold > 100'
  levee warm mapping.toml --table products --file products.csv --rate 50000"
)]
pub struct Args {
    #[command(flatten)]
    ends: Ends,
    /// A table of the mapping. It may be repeated [default: all]
    #[arg(long, value_name = "NAME")]
    table: Vec<String>,
    /// Take the table's rows from this SELECT
    #[arg(long, value_name = "SQL")]
    query: Option<String>,
    /// Take them from CSV or JSON Lines, or with - from standard input
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The file's format [default: by the end of its name]
    #[arg(long, requires = "file")]
    format: Option<FileFormat>,
    /// The file's encoding, such as windows-1252 [default: UTF-8, or as a byte order mark says]
    #[arg(long, value_name = "NAME", requires = "file")]
    encoding: Option<String>,
    /// How a CSV file writes NULL
    #[arg(long, value_name = "TEXT", default_value = "\\N", requires = "file")]
    null: String,
    /// Report a file's bad rows and go on, rather than stop at the first
    #[arg(long, requires = "file")]
    skip_bad_rows: bool,
    /// The query or the file has every row of the table, so make the filter of it
    #[arg(long, requires = "source")]
    all_rows: bool,
    /// At most so many rows a second
    #[arg(long, value_name = "ROWS", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
}

impl Args {
    fn source(&self) -> Result<Source> {
        let Some(path) = &self.file else {
            return Ok(self.query.clone().map_or(Source::Table, Source::Query));
        };
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let format = match (self.format, &ending[..]) {
            (Some(FileFormat::Csv), _) | (None, "csv" | "tsv") => Format::Csv,
            (Some(FileFormat::Jsonl), _) | (None, "jsonl" | "ndjson" | "json") => Format::JsonLines,
            _ => bail!(
                "cannot tell the format of {} by its name: give --format csv or --format jsonl",
                path.display()
            ),
        };
        let options = FileOptions {
            format,
            encoding: self.encoding.clone(),
            null: self.null.clone(),
            skips_bad_rows: self.skip_bad_rows,
        };
        Ok(Source::File(
            if path.as_os_str() == "-" { Input::Standard } else { Input::Path(path.clone()) },
            options,
        ))
    }
}

pub fn run(args: Args) -> Result<()> {
    let (mapping, database, source) =
        (Mapping::load(&args.ends.mapping)?, args.ends.database()?, args.source()?);
    ensure!(
        database.is_some() || args.file.is_some(),
        "name a database with --database URL or in LEVEE_DATABASE_URL, or a file with --file"
    );
    let (is_whole, database) = (matches!(source, Source::Table), database.as_ref());
    let job = |table| Job {
        table,
        source: &source,
        database,
        rows_per_second: args.rate,
        has_all_rows: is_whole || args.all_rows,
    };
    let mut jobs = Vec::from_iter(mapping.select(&args.table)?.into_iter().map(job));
    jobs.retain(|job| !job.table.keys.is_empty() || job.filter().is_some());
    ensure!(
        !jobs.is_empty(),
        "there is nothing to store: the mapping gives no `keys`, and a filter needs all the rows"
    );
    ensure!(is_whole || jobs.len() == 1, "say with --table which one table the rows are of");
    block_on(async {
        for job in &jobs[1..] {
            job.check().await?;
        }
        let (servers, mut signals) = (args.ends.servers().await?, Signals::catch()?);
        for job in &jobs {
            let (tally, started) = (Arc::new(Tally::default()), Instant::now());
            let outcome = tokio::select! {
                outcome = job.run(&servers, &tally, signals.next()) => outcome,
                never = show_progress(job, &tally) => never,
            };
            if outcome.is_ok() || tally.rows.load(Relaxed) > 0 {
                println!("{}, in {:.1} s", summary(job, &tally), started.elapsed().as_secs_f64());
            }
            let (filled, Some(filter)) = (outcome?, &job.table.filter) else { continue };
            match filled {
                Some(Filling::FromSource | Filling::FromTable) => {
                    println!("The filter {} is rebuilt", filter.key)
                }
                Some(Filling::InPlace) => {
                    ensure!(
                        tally.bad_rows.load(Relaxed) == 0,
                        "the filter {} has the good rows, but may deny the bad ones",
                        filter.key
                    );
                    println!(
                        "The rows are added to the filter {}. To rebuild it, give --database",
                        filter.key
                    );
                }
                None if job.has_all_rows => {
                    bail!("the filter {} is left as it was, since it would deny the bad rows", filter.key)
                }
                None => println!(
                    "The filter {} is left as it was. To make it of these rows, give --all-rows",
                    filter.key
                ),
            }
        }
        Ok(())
    })
}

fn summary(job: &Job<'_>, tally: &Tally) -> String {
    let [rows, keys, stored, bad] =
        [&tally.rows, &tally.keys, &tally.stored, &tally.bad_rows].map(|it| it.load(Relaxed));
    let bad = if bad > 0 { format!(", {bad} bad rows skipped") } else { String::new() };
    let spared = keys.saturating_sub(stored);
    format!(
        "{}: {rows} rows{bad}, {stored} keys stored, {spared} already cached or changed meanwhile",
        job.table.name
    )
}

async fn show_progress(job: &Job<'_>, tally: &Tally) -> ! {
    let len = match job.source {
        Source::File(Input::Path(path), _) => path.metadata().ok().map(|it| it.len()).filter(|&len| len > 0),
        _ => None,
    };
    let bar = len.map_or_else(|| spinner(""), |len| progress_bar(len, ""));
    let (mut ticks, mut reported_at) = (interval(REDRAW_INTERVAL), Instant::now());
    loop {
        ticks.tick().await;
        bar.set_position(tally.bytes.load(Relaxed));
        bar.set_message(format!("{}: {} rows", job.table.name, tally.rows.load(Relaxed)));
        if bar.is_hidden() && reported_at.elapsed() >= REPORT_INTERVAL {
            tracing::info!("{}", summary(job, tally));
            reported_at = Instant::now();
        }
    }
}
