//! Progress on standard error. It is drawn between runs only, and never by a timer.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::output;
use crate::report::{plain, rounded};
use crate::run::Progress;

/// A log gets a line this often at most.
const LOG_EVERY: Duration = Duration::from_secs(5);

pub(super) enum Display {
    Bar(ProgressBar),
    Log { last_line: Instant },
}

impl Display {
    pub(super) fn new() -> Self {
        let bar = ProgressBar::with_draw_target(Some(1), ProgressDrawTarget::stderr());
        if bar.is_hidden() {
            return Self::Log { last_line: Instant::now() };
        }
        let style = ProgressStyle::with_template("  [{bar:20}] {wide_msg}").expect("the template is valid");
        Self::Bar(bar.with_style(style.progress_chars("=> ")))
    }

    pub(super) fn show(&mut self, progress: &Progress) {
        let left = progress.time_left.map(|time| format!("{} left, ", rounded(time))).unwrap_or_default();
        let line = format!("{left}{}", plain(&progress.doing));
        match self {
            Self::Bar(bar) => {
                bar.set_length(progress.rounds.1.max(1).into());
                bar.set_position(progress.rounds.0.into());
                bar.set_message(line);
                bar.force_draw();
            }
            // A step outside the rounds may be a long build, and is not followed by another line for a while.
            Self::Log { last_line } if last_line.elapsed() >= LOG_EVERY || progress.may_be_long => {
                *last_line = Instant::now();
                output::say(&line);
            }
            Self::Log { .. } => {}
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Self::Bar(bar) = self {
            bar.finish_and_clear();
        }
    }
}
