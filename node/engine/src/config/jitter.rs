//! How `ttl-jitter` is written.

use super::formats::{Format, Integer, ValueError};
use crate::store::JitterRule;

/// Each write with a time to live goes through them all.
const MAX_RULES: usize = 64;

/// `PREFIX PERCENT`, any number of times. A prefix may end in `*`, which changes nothing but lets it be empty.
pub struct JitterRules;

impl Format<Vec<JitterRule>> for JitterRules {
    fn parse(&self, text: &str) -> Result<Vec<JitterRule>, ValueError> {
        let words: Vec<_> = text.split_whitespace().collect();
        let (pairs, []) = words.as_chunks() else { return Err(ValueError::JitterRules) };
        let rule = |[prefix, percent]: &[&str; 2]| match prefix.strip_suffix('*').unwrap_or(prefix) {
            prefix if prefix.contains('*') || pairs.len() > MAX_RULES => Err(ValueError::JitterRules),
            prefix => Ok(JitterRule { prefix: prefix.into(), percent: Integer(0, 99).parse(percent)? }),
        };
        pairs.iter().map(rule).collect()
    }

    fn show(&self, rules: &Vec<JitterRule>) -> String {
        rules.iter().map(|rule| format!("{}* {}", rule.prefix, rule.percent)).collect::<Vec<_>>().join(" ")
    }
}
