//! Ties a process to the one that started it.
//!
//! The parent holds the writing end of the child's standard input. The kernel closes it however the parent ends,
//! `kill -9` included, so no child is ever left behind.

use std::time::Duration;
use std::{env, io, process, thread};

use rustix::process::{Signal, getpid, kill_process};

/// Set by a parent that holds a lifeline.
pub const VARIABLE: &str = "LEVEE_STOP_WHEN_STDIN_CLOSES";

/// How long a process gets to stop in good order.
pub const GRACE: Duration = Duration::from_secs(10);

/// If the parent holds a lifeline, treats its closing as Ctrl-C.
pub fn watch() {
    if env::var_os(VARIABLE).is_none() {
        return;
    }
    thread::spawn(|| {
        // An error ends the lifeline as surely as end-of-file does.
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        if kill_process(getpid(), Signal::INT).is_ok() {
            thread::sleep(GRACE);
        }
        process::exit(1);
    });
}
