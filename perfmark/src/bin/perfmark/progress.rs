//! A sign of life during long work.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// On a terminal, shows what is being done and for how long, once it takes noticeable time.
pub fn with_progress<R>(doing: &str, work: impl FnOnce() -> R) -> R {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (working, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (start, mut line) = (Instant::now(), String::new());
            while done.recv_timeout(Duration::from_millis(300)) == Err(RecvTimeoutError::Timeout) {
                line = format!("{doing}… {:.1} s", start.elapsed().as_secs_f32());
                _ = write!(io::stderr(), "\r{line}");
            }
            if !line.is_empty() {
                _ = write!(io::stderr(), "\r{:1$}\r", "", line.len());
            }
        });
        let _working = working;
        work()
    })
}
