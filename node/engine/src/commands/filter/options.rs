//! The options that say what a new filter is to be.

use std::ops::RangeInclusive;

use levee_common::command::{Args, CommandError, FilterError};

use super::Kind;
use crate::value::filter::{Bloom, Cuckoo, Design, MAX_CAPACITY, MAX_EXPANSION};

const MIN_ERROR_RATE: f64 = 1e-19;

/// The defaults are RedisBloom's. They are no settings, as a replay must find the same.
#[derive(Clone, Copy, Default)]
pub struct Options {
    capacity: Option<u64>,
    error_rate: Option<f64>,
    expansion: Option<u64>,
    is_non_scaling: bool,
    bucket_size: Option<u64>,
    max_iterations: Option<u64>,
    pub must_exist: bool,
}

fn number(
    args: &mut Args<'_>,
    name: &'static str,
    range: RangeInclusive<u64>,
) -> Result<Option<u64>, FilterError> {
    let number = args.parse::<i64>().map_err(|_| FilterError::NotNumber(name))?;
    let number = number.try_into().ok().filter(|number| range.contains(number));
    number.map(Some).ok_or(FilterError::OutOfRange(name, *range.start() as u32, *range.end() as u32))
}

fn capacity(args: &mut Args<'_>) -> Result<Option<u64>, FilterError> {
    number(args, "capacity", 1..=MAX_CAPACITY)
}

fn expansion(args: &mut Args<'_>) -> Result<Option<u64>, FilterError> {
    number(args, "expansion", 0..=MAX_EXPANSION)
}

fn error_rate(args: &mut Args<'_>) -> Result<Option<f64>, FilterError> {
    let rate = args.parse::<f64>().map_err(|_| FilterError::NotNumber("error rate"))?;
    if (MIN_ERROR_RATE..1.0).contains(&rate) { Ok(Some(rate)) } else { Err(FilterError::ErrorRate) }
}

impl Options {
    pub fn of_reserve(kind: Kind, mut args: Args<'_>) -> Result<Self, CommandError> {
        let error_rate = if kind == Kind::Bloom { error_rate(&mut args)? } else { None };
        let mut options = Self { error_rate, capacity: capacity(&mut args)?, ..Self::default() };
        while let Some(option) = args.keyword() {
            match (&*option, kind) {
                (b"EXPANSION", _) => options.expansion = expansion(&mut args)?,
                (b"NONSCALING", Kind::Bloom) => options.is_non_scaling = true,
                (b"BUCKETSIZE", Kind::Cuckoo) => {
                    options.bucket_size = number(&mut args, "BUCKETSIZE", 1..=Cuckoo::MAX_BUCKET_SIZE)?;
                }
                (b"MAXITERATIONS", Kind::Cuckoo) => {
                    options.max_iterations = number(&mut args, "MAXITERATIONS", 1..=Cuckoo::MAX_ITERATIONS)?;
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        if options.is_non_scaling && options.expansion > Some(0) {
            return Err(FilterError::NonScalingExpansion.into());
        }
        Ok(options)
    }

    /// Leaves the items, of which there is one at least.
    pub fn of_insert(kind: Kind, args: &mut Args<'_>) -> Result<Self, CommandError> {
        let mut options = Self::default();
        loop {
            match (&*args.keyword().ok_or(CommandError::Syntax)?, kind) {
                (b"ITEMS", _) if !args.is_empty() => break,
                (b"CAPACITY", _) => options.capacity = capacity(args)?,
                (b"NOCREATE", _) => options.must_exist = true,
                (b"ERROR", Kind::Bloom) => options.error_rate = error_rate(args)?,
                (b"EXPANSION", Kind::Bloom) => options.expansion = expansion(args)?,
                (b"NONSCALING", Kind::Bloom) => options.is_non_scaling = true,
                _ => return Err(CommandError::Syntax),
            }
        }
        if options.must_exist && (options.capacity.is_some() || options.error_rate.is_some()) {
            return Err(FilterError::NoCreateWithDesign.into());
        }
        Ok(options)
    }

    pub fn design(self, kind: Kind) -> Result<Design, FilterError> {
        match kind {
            Kind::Bloom => {
                let expansion = if self.is_non_scaling { 0 } else { self.expansion.unwrap_or(2) };
                let bloom =
                    Bloom::new(self.error_rate.unwrap_or(0.01), self.capacity.unwrap_or(100), expansion);
                bloom.map(Design::Bloom).ok_or(FilterError::ErrorRate)
            }
            Kind::Cuckoo => {
                let (capacity, bucket_size) = (self.capacity.unwrap_or(1024), self.bucket_size.unwrap_or(2));
                let cuckoo = Cuckoo::new(
                    capacity,
                    bucket_size,
                    self.max_iterations.unwrap_or(20),
                    self.expansion.unwrap_or(1),
                );
                cuckoo.map(Design::Cuckoo).ok_or(FilterError::TooFewBuckets)
            }
        }
    }
}
