//! Outliving the program, so that Ctrl-C ends it and still gives its profile.

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use std::io;
use std::process::{Command, ExitStatus};

const ENDING: [i32; 4] = [SIGINT, SIGQUIT, SIGTERM, SIGHUP];

/// From when it is made, no signal that asks for an end takes this process by surprise.
pub struct Guard(Signals);

impl Guard {
    pub fn new() -> io::Result<Self> {
        Signals::new(ENDING.into_iter().chain([SIGCHLD])).map(Self)
    }

    pub fn run(&mut self, command: &mut Command) -> io::Result<ExitStatus> {
        if self.0.pending().any(|signal| signal != SIGCHLD) {
            return Err(io::Error::other("interrupted before the program began"));
        }
        let mut child = command.spawn()?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            // A terminal sends the others to the child too, and a second one would cut its saving short.
            if self.0.wait().filter(|&signal| signal == SIGTERM).count() > 0 {
                _ = kill_process(Pid::from_child(&child), Signal::TERM);
            }
        }
    }

    /// Lets those signals end this process again.
    pub fn end(self) {
        for signal in ENDING {
            _ = signal_hook::flag::register_conditional_default(signal, std::sync::Arc::new(true.into()));
        }
    }
}
