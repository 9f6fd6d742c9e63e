//! The order in which keys are asked for.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::options::{Distribution, Options};
use super::zipf::Zipf;

/// YCSB's choice, which makes figures comparable with published ones.
const DEFAULT_ZIPF_EXPONENT: f64 = 0.99;

enum Source {
    Uniform,
    Zipf(Zipf),
    Sequential,
    Trace(Vec<u32>),
}

/// An endless series of key numbers.
pub struct Keys {
    source: Source,
    rng: Rng,
    highest: u32,
    upcoming: u32,
    taken: u64,
}

impl Keys {
    pub fn new(options: &Options, rng: Rng) -> Result<Self> {
        ensure!(
            options.zipf_exponent.is_none() || options.distribution == Distribution::Zipf,
            "--zipf-exponent needs --distribution zipf"
        );
        let count = options.keys.get();
        let source = match (&options.trace, options.distribution) {
            (Some(path), _) => Source::Trace(
                read_trace(path).with_context(|| format!("cannot read the trace {}", path.display()))?,
            ),
            (None, Distribution::Uniform) => Source::Uniform,
            (None, Distribution::Sequential) => Source::Sequential,
            (None, Distribution::Zipf) => {
                let exponent = options.zipf_exponent.unwrap_or(DEFAULT_ZIPF_EXPONENT);
                ensure!((0.0..=100.0).contains(&exponent), "--zipf-exponent must be from 0 to 100");
                Source::Zipf(Zipf::new(count, exponent))
            }
        };
        let highest = match &source {
            Source::Trace(keys) => keys.iter().copied().fold(0, u32::max),
            _ => count - 1,
        };
        let mut keys = Self { source, rng, highest, upcoming: 0, taken: 0 };
        keys.upcoming = keys.draw();
        Ok(keys)
    }

    pub fn highest(&self) -> u32 {
        self.highest
    }

    /// After how many keys the series repeats, unless it is random.
    pub fn period(&self) -> Option<u64> {
        match &self.source {
            Source::Uniform | Source::Zipf(_) => None,
            Source::Sequential => Some(u64::from(self.highest) + 1),
            Source::Trace(keys) => Some(keys.len() as u64),
        }
    }

    pub fn is_sequential(&self) -> bool {
        matches!(self.source, Source::Sequential)
    }

    /// How many whole rounds of a sequence came before the key taken last.
    pub fn round(&self) -> u64 {
        self.taken.saturating_sub(1) / (u64::from(self.highest) + 1)
    }

    pub fn peek(&self) -> u32 {
        self.upcoming
    }

    #[inline]
    pub fn take(&mut self) -> u32 {
        self.taken += 1;
        let following = self.draw();
        std::mem::replace(&mut self.upcoming, following)
    }

    #[inline]
    fn draw(&mut self) -> u32 {
        match &self.source {
            Source::Uniform => self.rng.u32(..=self.highest),
            Source::Zipf(zipf) => zipf.sample(&mut self.rng),
            Source::Sequential => (self.taken % (u64::from(self.highest) + 1)) as u32,
            Source::Trace(keys) => keys[(self.taken % keys.len() as u64) as usize],
        }
    }
}

/// Reads it whole beforehand, so that decompression is no part of the measurement.
fn read_trace(path: &Path) -> Result<Vec<u32>> {
    let (mut file, mut bytes) = (BufReader::new(File::open(path)?), Vec::new());
    if path.extension().is_some_and(|extension| extension == "xz") {
        lzma_rs::xz_decompress(&mut file, &mut bytes)?;
    } else {
        file.read_to_end(&mut bytes)?;
    }
    let (keys, rest) = bytes.as_chunks();
    ensure!(rest.is_empty(), "its {} bytes are not a whole number of 32-bit keys", bytes.len());
    ensure!(!keys.is_empty(), "it has no keys");
    Ok(keys.iter().copied().map(u32::from_be_bytes).collect())
}
