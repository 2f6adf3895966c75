//! Turns an experiment's outcome into an exit status.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::events::escape;
use crate::tools::experiment::{self, Options, Stop, Verdict};

/// Status 1 is kept for a violation, so that a script can tell one from a run that failed.
pub fn run(options: &Options) -> ExitCode {
    ExitCode::from(match experiment::run(options) {
        Ok(Verdict::Held) => 0,
        Ok(Verdict::Violated) => 1,
        Err(Stop::Problem(problem)) => {
            // It can quote a broker.
            let _ = writeln!(io::stderr(), "klamm: {}", escape(problem.to_string()));
            2
        }
        Err(Stop::Signal(number)) => 128 + number as u8,
    })
}
