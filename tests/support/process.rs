//! A running `levee`, which dies with the test and shows its output if the test fails.

use std::ffi::OsStr;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{fs, thread};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::NamedTempFile;

use super::{Connection, SECRET, eventually};

/// The command `levee ARGS`, to adjust and pass to [`Process::spawn`].
pub fn levee<A: AsRef<OsStr>>(args: impl IntoIterator<Item = A>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_levee"));
    command.args(args).env_remove("RUST_LOG").env("LEVEE_SECRET", SECRET);
    command
}

pub struct Process {
    child: Child,
    description: String,
    output: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let description = format!("levee {:?}", command.get_args());
        let child = command
            // Then not even a killed test run leaves a server behind.
            .env("LEVEE_STOP_WHEN_STDIN_CLOSES", "1")
            .stdin(Stdio::piped())
            .stdout(output.as_file().try_clone().unwrap())
            .stderr(output.as_file().try_clone().unwrap())
            .spawn()
            .unwrap();
        Self { child, description, output }
    }

    /// Runs a command that should succeed, and returns its output.
    #[track_caller]
    pub fn success(command: &mut Command) -> String {
        let mut process = Self::spawn(command);
        assert_eq!(process.wait().code(), Some(0));
        process.output()
    }

    /// Runs a command that should report an error, rather than succeed or panic, and returns its output.
    #[track_caller]
    pub fn failure(command: &mut Command) -> String {
        let mut process = Self::spawn(command);
        let status = process.wait();
        assert!(matches!(status.code(), Some(1 | 2)), "expected an error, got {status}");
        process.output()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Standard output and standard error so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) -> String {
        eventually(text, || {
            self.assert_running();
            Some(self.output()).filter(|output| output.contains(text)).ok_or("not printed")
        })
    }

    /// Connects as soon as the process listens.
    #[track_caller]
    pub fn wait_for_port(&mut self, port: u16) -> Connection {
        eventually("the process to listen", || {
            self.assert_running();
            Connection::try_open(port)
        })
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        self.assert_running();
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        // Its threads run on for a moment after the signal is sent.
        if signal == Signal::STOP {
            waitid(WaitId::Pid(Pid::from_child(&self.child)), WaitIdOptions::STOPPED).unwrap();
        }
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process to exit", || self.child.try_wait().unwrap().ok_or("still running"))
    }

    #[track_caller]
    fn assert_running(&mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None, "{} has exited", self.description);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- {}\n{}", self.description, self.output());
        }
    }
}
