//! What the system says about this process.

use std::fs::read_to_string;
use std::path::PathBuf;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::Report;
use crate::handshake::{LEVEE_VERSION, REDIS_VERSION};

#[derive(Clone, Debug)]
pub struct Process {
    /// Forty hex digits, new at each start.
    run_id: String,
    started_at: Duration,
    system: String,
    executable: PathBuf,
    pub system_memory: Option<usize>,
}

impl Process {
    /// `now` is the time since 1970, here and below.
    pub fn starting(now: Duration) -> Self {
        let system = rustix::system::uname();
        let parts = [system.sysname(), system.release(), system.machine()].map(|part| part.to_string_lossy());
        let memory = read_to_string("/proc/meminfo").ok().and_then(|text| field(&text, 1));
        Self {
            run_id: std::iter::repeat_with(|| fastrand::digit(16)).take(40).collect(),
            started_at: now,
            system: parts.join(" "),
            executable: std::env::current_exe().unwrap_or_default(),
            system_memory: memory.map(|kilobytes| kilobytes << 10),
        }
    }

    /// The versions, which come first in `INFO server`.
    pub fn write_versions(report: &mut Report) {
        report.add("redis_version", REDIS_VERSION);
        // What Redis says when its build recorded no commit. Tools expect the field.
        report.add("redis_git_sha1", "00000000");
        report.add("levee_version", LEVEE_VERSION);
        report.add("arch_bits", usize::BITS);
    }

    pub fn write(&self, now: Duration, report: &mut Report) {
        let uptime = now.saturating_sub(self.started_at).as_secs();
        report.add("os", &self.system);
        report.add("multiplexing_api", if cfg!(target_os = "linux") { "epoll" } else { "kqueue" });
        report.add("process_id", std::process::id());
        report.add("run_id", &self.run_id);
        report.add("server_time_usec", now.as_micros());
        report.add("uptime_in_seconds", uptime);
        report.add("uptime_in_days", uptime / 86_400);
        report.add("executable", self.executable.display());
    }

    pub fn resident_bytes(&self) -> Option<usize> {
        Some(field(&read_to_string("/proc/self/statm").ok()?, 1)? * rustix::param::page_size())
    }

    pub fn cpu_time(&self) -> CpuTime {
        CpuTime::read(ClockId::ProcessCPUTime, "/proc/self/stat")
    }

    /// Of the caller's thread.
    pub fn thread_time(&self) -> CpuTime {
        CpuTime::read(ClockId::ThreadCPUTime, "/proc/thread-self/stat")
    }
}

/// In the program and in the kernel. Where the system does not tell them apart, all is the first.
pub struct CpuTime {
    user: Duration,
    system: Duration,
}

impl CpuTime {
    fn read(clock: ClockId, path: &str) -> Self {
        let total = Duration::try_from(clock_gettime(clock)).unwrap_or_default();
        // The fields are counted from after the program's name, which may hold anything.
        let ticks =
            read_to_string(path).ok().and_then(|text| field(text.rsplit(')').next()?, 12)).unwrap_or(0);
        let system = Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64);
        Self { user: total.saturating_sub(system), system }
    }

    pub fn write(&self, prefix: &str, suffix: &str, report: &mut Report) {
        for (kind, time) in [("sys", self.system), ("user", self.user)] {
            report.add(
                format_args!("{prefix}used_cpu_{kind}{suffix}"),
                format_args!("{:.6}", time.as_secs_f64()),
            );
        }
    }
}

fn field(text: &str, index: usize) -> Option<usize> {
    text.split_whitespace().nth(index)?.parse().ok()
}
