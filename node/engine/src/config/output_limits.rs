//! The value of `client-output-buffer-limit`: for each class of client, `CLASS HARD SOFT SECONDS`.

use std::fmt;

use super::formats::{Bytes, Format, Integer, ValueError};

/// A client is disconnected past `hard` unsent bytes, or past `soft` for longer than `seconds`. Zero is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard: usize,
    pub soft: usize,
    pub seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputLimits {
    /// Only remembered: replication never uses a client's connection.
    replica: OutputLimit,
    pub pubsub: OutputLimit,
}

impl Default for OutputLimits {
    fn default() -> Self {
        Self {
            replica: OutputLimit { hard: 256 << 20, soft: 64 << 20, seconds: 60 },
            pubsub: OutputLimit { hard: 32 << 20, soft: 8 << 20, seconds: 60 },
        }
    }
}

impl OutputLimits {
    /// These limits, with those of the classes that `text` names replaced.
    pub(super) fn with(mut self, text: &str) -> Result<Self, ValueError> {
        let words: Vec<_> = text.split_whitespace().collect();
        let (classes, []) = words.as_chunks() else { return Err(ValueError::OutputLimits) };
        for [class, hard, soft, seconds] in classes {
            let size = |text| Bytes(0, i64::MAX).parse(text);
            let limit = OutputLimit {
                hard: size(hard)?,
                soft: size(soft)?,
                seconds: Integer(0, i64::MAX).parse(seconds)?,
            };
            match &*class.to_ascii_lowercase() {
                "pubsub" => self.pubsub = limit,
                "replica" | "slave" => self.replica = limit,
                "normal" if limit == OutputLimit::default() => {}
                "normal" => {
                    let reason = "Levee slows a client that does not read its replies";
                    return Err(ValueError::Unsupported { only: "normal 0 0 0", reason });
                }
                _ => return Err(ValueError::OutputLimits),
            }
        }
        Ok(self)
    }
}

impl fmt::Display for OutputLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("normal 0 0 0")?;
        [("slave", self.replica), ("pubsub", self.pubsub)].iter().try_for_each(|(class, limit)| {
            write!(f, " {class} {} {} {}", limit.hard, limit.soft, limit.seconds)
        })
    }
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
            if let Ok(limits) = OutputLimits::default().with(&text) {
                prop_assert_eq!(OutputLimits::default().with(&limits.to_string()), Ok(limits));
            }
        }
    }
}
