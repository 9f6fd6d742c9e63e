//! Showing that long work is getting on.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

pub const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// A bar on standard error, which shows only on a terminal and clears itself when dropped.
pub fn progress_bar(total: u64, message: impl Into<String>) -> ProgressBar {
    animate(ProgressBar::new(total), "{msg} {wide_bar} {percent}%, {eta} left", message.into())
}

/// The same, for work of unknown size.
pub fn spinner(message: impl Into<String>) -> ProgressBar {
    animate(ProgressBar::new_spinner(), "{spinner} {elapsed} {wide_msg}", message.into())
}

fn animate(bar: ProgressBar, template: &str, message: String) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are constants");
    let bar = bar.with_style(style).with_message(message);
    bar.enable_steady_tick(REDRAW_INTERVAL);
    bar
}
