//! How much memory the nodes on this machine may fill, unless they are told.

use anyhow::{Context, Result};
use sysinfo::{MemoryRefreshKind, Pid, Process, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

/// Three quarters of what this process may have. The rest is for gaps between values, buffers and the system.
pub fn default_limit() -> Result<usize> {
    Ok(available()? / 4 * 3)
}

/// What clients may take of that rest.
pub fn default_for_clients() -> Result<usize> {
    Ok(available()? / 8)
}

fn available() -> Result<usize> {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let mut system = System::new_with_specifics(ram).context("cannot tell how much memory there is")?;
    let own = Pid::from_u32(std::process::id());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let cgroup = system.process(own).and_then(Process::cgroup_limits);
    Ok(cgroup.map_or(system.total_memory(), |cgroup| cgroup.total_memory) as usize)
}
