//! A disk that takes writes and then fails to sync them, played by a library that stands in for `fdatasync`.

use std::fs;
use std::process::Command;

use super::{Site, assert_has, expect, wait_for_field};
use crate::support::{Connection, Process};

const FAILING_SYNC: &str = r#"
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

static int sync_unless_broken(long call, int file) {
    if (access(MARKER, F_OK) != 0) return syscall(call, file);
    errno = EIO;
    return -1;
}

int fdatasync(int file) { return sync_unless_broken(SYS_fdatasync, file); }
int fsync(int file) { return sync_unless_broken(SYS_fsync, file); }
"#;

/// A node whose syncs fail while its folder has a file called `broken`.
fn start(site: &Site, policy: &str) -> (Process, Connection) {
    site.write("sync.c", FAILING_SYNC);
    let marker = format!("-DMARKER={:?}", site.path("broken"));
    let arguments = ["-shared", "-fPIC", &marker, "-o", "sync.so", "sync.c"];
    Process::success(Command::new("cc").current_dir(site.path("")).args(arguments));
    let mut node =
        Process::spawn(site.node(&["--appendfsync", policy]).env("LD_PRELOAD", site.path("sync.so")));
    let mut client = node.wait_for_port(site.port());
    wait_for_field(&mut client, "loading", "0");
    (node, client)
}

#[test]
fn only_a_new_base_mends_a_log_whose_sync_has_failed() {
    let site = Site::new();
    let (node, mut client) = start(&site, "always");
    expect(&mut client, &[("INCR count", ":1")]);
    site.write("broken", "");
    assert_has(&client.call("INCR count"), "-IOERR");
    assert_has(&client.call("INCR count"), "-MISCONF");
    expect(&mut client, &[("GET count", "2")]);

    fs::remove_file(site.path("broken")).unwrap();
    wait_for_field(&mut client, "aof_last_write_status", "ok");
    assert!(site.logs().contains(".rdb") && !site.path("log/1.log").exists(), "{}", site.logs());
    expect(&mut client, &[("INCR count", ":3")]);
    drop(node);
    site.run(&[], &[("GET count", "3")]);
}

#[test]
fn a_failed_sync_in_the_background_stops_writes_and_counts_for_no_wait() {
    let site = Site::new();
    let (_node, mut client) = start(&site, "everysec");
    expect(&mut client, &[("INCR count", ":1"), ("WAITAOF 1 0 0", "*2 :1 :0")]);
    site.write("broken", "");
    expect(&mut client, &[("INCR count", ":2")]);
    wait_for_field(&mut client, "aof_last_write_status", "err");
    expect(&mut client, &[("WAITAOF 1 0 1", "*2 :0 :0")]);
    assert_has(&client.call("INCR count"), "-MISCONF");
}
