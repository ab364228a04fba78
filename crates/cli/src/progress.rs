//! Progress on standard error, when that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::text::Line;

/// Shows that work is under way, until it is dropped.
pub struct Meter {
    bar: ProgressBar,
    doing: &'static str,
}

impl Meter {
    pub fn new(doing: &'static str) -> Self {
        let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        let meter = Self { bar, doing };
        meter.show("{spinner} {msg} {elapsed}", doing);
        meter
    }

    fn show(&self, template: &str, message: &str) {
        if !self.bar.is_hidden() {
            self.bar.set_style(
                ProgressStyle::with_template(template).expect("templates are well formed"),
            );
            self.bar.set_message(Line::from(message).unstyled());
            self.bar.enable_steady_tick(Duration::from_millis(100));
        }
    }
}

impl geostrata_load::Progress for Meter {
    fn start(&self, table: &str, rows: u64) {
        self.bar.set_length(rows);
        self.bar.set_position(0);
        self.show(
            "{spinner} {msg} {bar:30} {percent}% {elapsed}",
            &format!("{} {table}", self.doing),
        );
    }

    fn advance(&self, rows: u64) {
        self.bar.inc(rows);
    }
}
