//! How the limits on clients' memory are written.

use levee_common::clients::limits::{MemoryShare, OutputLimit, OutputLimits};

use super::formats::{Bytes, Format, Integer, ValueError};

const SIZE: Bytes = Bytes(0, i64::MAX);

/// The value of `maxmemory-clients`.
pub struct BytesOrPercent;

impl Format<MemoryShare> for BytesOrPercent {
    fn parse(&self, text: &str) -> Result<MemoryShare, ValueError> {
        match text.strip_suffix('%') {
            Some(percent) => Integer(0, 100).parse(percent).map(MemoryShare::Percent),
            None => SIZE.parse(text).map(MemoryShare::Bytes),
        }
    }

    fn show(&self, value: &MemoryShare) -> String {
        value.to_string()
    }
}

/// Applies a value of `client-output-buffer-limit`: `CLASS HARD SOFT SECONDS`, for each class that is to change.
pub fn change_output_limits(mut limits: OutputLimits, text: &str) -> Result<OutputLimits, ValueError> {
    let words: Vec<_> = text.split_whitespace().collect();
    let (classes, []) = words.as_chunks() else { return Err(ValueError::OutputLimits) };
    for [class, hard, soft, seconds] in classes {
        let limit = match &*class.to_ascii_lowercase() {
            "normal" => &mut limits.normal,
            "pubsub" => &mut limits.pubsub,
            "replica" | "slave" => &mut limits.replica,
            _ => return Err(ValueError::OutputLimits),
        };
        let seconds = Integer(0, i64::MAX).parse(seconds)?;
        *limit = OutputLimit { hard: SIZE.parse(hard)?, soft: SIZE.parse(soft)?, seconds };
    }
    Ok(limits)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn limits_are_refused_or_read_back_as_themselves(
            text in "((pubsub|Replica|normal|é)( (0|7|7|1mb|-1|9{19})){2,4} ){0,2}",
        ) {
            if let Ok(limits) = change_output_limits(OutputLimits::default(), &text) {
                prop_assert_eq!(change_output_limits(OutputLimits::default(), &limits.to_string()), Ok(limits));
            }
        }
    }
}
