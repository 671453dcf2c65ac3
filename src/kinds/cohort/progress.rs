//! One refresh's progress bar, for a person who watches `weir run`.

use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

/// A bar that goes away with the refresh. With no terminal it draws nothing.
pub struct Progress(ProgressBar);

impl Progress {
    /// Adds a bar for `cohort` to `bars`.
    pub fn new(bars: Option<&MultiProgress>, cohort: &str) -> Self {
        let Some(bars) = bars else {
            return Self(ProgressBar::hidden());
        };
        let progress =
            Self(bars.add(ProgressBar::no_length().with_prefix(cohort.escape_debug().to_string())));
        progress.show("{prefix} asking the source {spinner}");
        progress.0.enable_steady_tick(Duration::from_millis(120));
        progress
    }

    /// The bar, set to count the source's bytes.
    pub fn reading(&self) -> ProgressBar {
        self.show("{prefix} reading {bytes} ({bytes_per_sec}) {wide_bar}")
    }

    /// Says that the source has been read.
    pub fn comparing(&self) {
        self.show("{prefix} comparing {spinner}");
    }

    /// The bar, set to count up to `members` written.
    pub fn writing(&self, members: u64) -> ProgressBar {
        self.0.reset();
        self.0.set_length(members);
        self.show("{prefix} writing {human_pos}/{human_len} ({eta} left) {wide_bar}")
    }

    fn show(&self, template: &str) -> ProgressBar {
        self.0.set_style(
            ProgressStyle::with_template(template).expect("the templates above are valid"),
        );
        self.0.clone()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
