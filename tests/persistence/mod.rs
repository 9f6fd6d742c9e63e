//! What a node keeps on disk, and what it makes of that when it starts again.

mod crashes;
mod damage;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod failed_sync;
mod fixtures;
#[cfg(target_os = "linux")]
mod full_disk;
mod import;
mod inspect;
mod logging;
mod site;
mod snapshots;

use self::site::Site;
use crate::support::{Connection, eventually};

/// Checks each command's reply, given on one line and without the lengths of strings.
#[track_caller]
fn expect(client: &mut Connection, exchanges: &[(&str, &str)]) {
    for (command, wanted) in exchanges {
        let reply = client.call(command);
        let lines: Vec<_> = reply.lines().filter(|line| *line == "$-1" || !line.starts_with('$')).collect();
        assert_eq!(lines.join(" "), *wanted, "{command}");
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

#[track_caller]
fn wait_for_field(client: &mut Connection, field: &str, wanted: &str) {
    eventually(field, || match client.field("INFO persistence", field) {
        found if found == wanted => Ok(()),
        found => Err(found),
    });
}

/// Sets `key:0`, `key:1` and so on to 100 bytes each.
fn fill(client: &mut Connection, keys: usize) {
    let script =
        "for i = 1, ARGV[1] do redis.call('SET', 'key:' .. i - 1, string.rep('v', 100)) end return 1";
    client.send(&["EVAL", script, "0", &keys.to_string()]);
    assert_eq!(client.reply(), ":1\r\n");
}
