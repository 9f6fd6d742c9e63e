//! A standalone node's directives and ACL file.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use super::{assert_nowhere_in, assert_strangers_send_little, logged_in};
use crate::router::converse;
use crate::support::{Node, Process, levee};

#[test]
fn requirepass_is_shown_in_a_form_that_sets_it_again() {
    let node = Node::start_with(&["--requirepass", "hunter2"]);
    assert_strangers_send_little(|| node.connect(), "hunter2");
    let shown = logged_in(node.connect(), "hunter2").call("CONFIG GET requirepass");
    let setting = shown.lines().last().unwrap();
    assert!(setting.starts_with("sha256:") && !node.process.output().contains("hunter2"));

    let next = Node::start_with(&["--requirepass", setting]);
    let exchanges =
        [("PING", "-NOAUTH"), (&format!("AUTH {setting}")[..], "-WRONGPASS"), ("AUTH hunter2", "+OK")];
    converse(&mut next.connect(), &exchanges);
}

#[test]
fn the_acl_file_is_loaded_whole_or_not_at_all_and_saved_without_passwords() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("users.acl");
    fs::write(&path, "\u{feff}# Staff\r\nuser ann on >hunter2  ~* +@all\r\n\r\nuser bob on >b +ping\r\n")
        .unwrap();
    let node = Node::start_with(&["--aclfile", path.to_str().unwrap(), "--requirepass", "d"]);
    let (mut ann, bob) = (logged_in(node.connect(), "ann hunter2"), logged_in(node.connect(), "bob b"));
    assert_eq!(ann.call("ACL SAVE"), "+OK\r\n");
    assert_nowhere_in(folder.path(), "hunter2");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let without_bob = String::from_iter(fs::read_to_string(&path).unwrap().split_inclusive('\n').take(1));
    fs::write(&path, format!("{without_bob}user eve +nosuch\n")).unwrap();
    assert!(ann.call("ACL LOAD").contains("users.acl:2: Error in applying operation '+nosuch'"));
    converse(&mut ann, &[("ACL USERS", "*3|")]);
    fs::write(&path, without_bob).unwrap();
    converse(&mut ann, &[("ACL LOAD", "+OK"), ("ACL USERS", "*2|")]);
    bob.expect_close();
    converse(&mut node.connect(), &[("PING", "-NOAUTH")]);
}

#[test]
fn users_come_from_directives_and_a_mistake_stops_the_start() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("redis.conf");
    fs::write(
        &path,
        "requirepass secret\nuser root on >r +@all\nuser default off\nuser ann on \">two words\" (~a* +get)\nacl-pubsub-default allchannels\n",
    )
    .unwrap();
    let node = Node::start_with(&[path.to_str().unwrap(), "--user", "bob on >b +publish"]);
    let mut client = node.connect();
    client.send(&["AUTH", "ann", "two words"]);
    assert_eq!(client.reply(), "+OK\r\n");
    let exchanges = [("GET a", "$-1"), ("GET b", "-NOPERM"), ("AUTH bob b", "+OK"), ("PUBLISH c m", ":0")];
    converse(&mut client, &exchanges);

    converse(
        &mut client,
        &[("AUTH root r", "+OK"), ("ACL SETUSER bob ~it's >hunter2", "+OK"), ("CONFIG REWRITE", "+OK")],
    );
    ["two words", "hunter2", "secret"].iter().for_each(|password| assert_nowhere_in(folder.path(), password));
    let again = Node::start_with(&[path.to_str().unwrap()]);
    assert_eq!(logged_in(again.connect(), "root r").call("ACL LIST"), client.call("ACL LIST"));

    for (text, complaint) in [
        ("user ann >my hunter2", "redis.conf:1: Syntax error"),
        ("user ann\nuser ann", "Duplicate user 'ann'"),
        ("user ann\naclfile users.acl", "keep one of the two"),
        ("aclfile missing.acl", "cannot read the aclfile"),
    ] {
        fs::write(&path, text).unwrap();
        let output = Process::failure(levee(["node"]).arg(&path).arg("--dir").arg(folder.path()));
        assert!(output.contains(complaint) && !output.contains("hunter2"), "{output}");
    }
}
