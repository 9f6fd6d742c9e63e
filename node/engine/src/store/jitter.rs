//! Shortening times to live at random, so that keys written together do not expire together.

use super::Store;
use crate::UnixMillis;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JitterRule {
    pub prefix: String,
    pub percent: u8,
}

impl Store {
    /// Takes up to the share off that the longest matching prefix says. The deadline stays in the future.
    #[inline(always)]
    pub fn jittered(&mut self, key: &[u8], deadline: UnixMillis) -> UnixMillis {
        if self.jitter.is_empty() { deadline } else { self.apply_jitter(key, deadline) }
    }

    #[inline(never)]
    fn apply_jitter(&mut self, key: &[u8], deadline: UnixMillis) -> UnixMillis {
        let rules = self.jitter.iter().filter(|rule| key.starts_with(rule.prefix.as_bytes()));
        // A replay has no present, and must come out the same each time.
        match rules.max_by_key(|rule| rule.prefix.len()) {
            Some(rule) if deadline > self.now && self.now == self.present => {
                let most = i128::from(deadline.0 - self.now.0) * i128::from(rule.percent) / 100;
                UnixMillis(deadline.0 - self.random.i64(0..=most as i64))
            }
            _ => deadline,
        }
    }
}
