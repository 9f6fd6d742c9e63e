//! One answer for all who ask at about the same time.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

/// However many ask, the work is begun no more often than this.
const SPACING: Duration = Duration::from_millis(100);

/// A value, and when the work on it began.
pub struct Latest<T>(Mutex<Option<(Instant, T)>>);

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Latest<T> {
    /// A value that was begun at most `tolerance` before this call. `renew` is given the one that it replaces.
    pub async fn get<F: Future<Output = T>>(
        &self,
        tolerance: Duration,
        renew: impl FnOnce(Option<T>) -> F,
    ) -> T {
        let asked = Instant::now();
        let mut latest = self.0.lock().await;
        match &*latest {
            Some((begun, value)) if *begun + tolerance >= asked => return value.clone(),
            Some((begun, _)) => sleep_until(*begun + SPACING).await,
            None => {}
        }
        let begun = Instant::now();
        let value = renew(latest.clone().map(|(_, value)| value)).await;
        latest.insert((begun, value)).1.clone()
    }
}
