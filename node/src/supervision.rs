//! A node's dealings with whatever started it: systemd, or a shell that wants it in the background.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use levee_engine::config::{OomAdjustment, ProcessConfig, Supervisor};
use sd_notify::NotifyState;

/// Marks the second process of `daemonize yes`, which tells the first on its standard output when it is ready.
const DETACHED: &str = "LEVEE_DETACHED";
const OOM_SCORE: &str = "/proc/self/oom_score_adj";

fn is_under_systemd(config: &ProcessConfig) -> bool {
    config.supervisor != Supervisor::None && env::var_os("NOTIFY_SOCKET").is_some()
}

fn is_detached() -> bool {
    env::var_os(DETACHED).is_some()
}

/// Whether this process should only [`detach`] another.
pub fn must_detach(config: &ProcessConfig) -> bool {
    config.is_daemon && !is_under_systemd(config) && !is_detached()
}

/// Starts this program again, which is safe where a fork is not, and passes on what it says until it is ready.
pub fn detach() -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env(DETACHED, "1");
    let mut node = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (word, mut errors) = node.stdout.take().zip(node.stderr.take()).expect("both are piped");
    let relay = thread::spawn(move || io::copy(&mut errors, &mut io::stderr()));
    if BufReader::new(word).read_line(&mut String::new())? > 0 {
        return Ok(());
    }
    relay.join().ok();
    Err(io::Error::other(format!("the node did not start ({})", node.wait()?)))
}

pub(crate) fn begin(config: &ProcessConfig) -> io::Result<()> {
    if is_detached() {
        rustix::process::setsid()?;
    }
    if config.supervisor == Supervisor::Systemd && !is_under_systemd(config) {
        tracing::warn!("supervised is systemd, but NOTIFY_SOCKET is not set; give the unit Type=notify");
    }
    adjust_oom_score(config).map_err(|cause| {
        io::Error::other(format!(
            "oom-score-adj cannot be set ({cause}); it needs Linux, and root to go lower"
        ))
    })
}

/// The data is loaded.
pub(crate) fn ready(config: &ProcessConfig) {
    if is_detached() {
        writeln!(io::stdout(), "ready").ok();
    }
    notify(config, NotifyState::Ready);
}

pub(crate) fn stopping(config: &ProcessConfig) {
    notify(config, NotifyState::Stopping);
}

fn notify(config: &ProcessConfig, state: NotifyState<'_>) {
    if is_under_systemd(config)
        && let Err(error) = sd_notify::notify(&[state])
    {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

fn adjust_oom_score(config: &ProcessConfig) -> io::Result<()> {
    let base: i32 = match config.oom_adjustment {
        OomAdjustment::None => return Ok(()),
        OomAdjustment::Absolute => 0,
        OomAdjustment::Relative => fs::read_to_string(OOM_SCORE)?.trim().parse().map_err(io::Error::other)?,
    };
    fs::write(OOM_SCORE, (base + config.oom_scores[0]).clamp(-1000, 1000).to_string())
}
