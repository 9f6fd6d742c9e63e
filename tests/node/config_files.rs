//! Files as people write and save them: includes, slips, and what Levee cannot follow.

use std::fs;

use tempfile::TempDir;

use super::settings::{file_with, setting};
use crate::support::{Node, Process, levee};

/// The error, with `FILE` for the file's path.
fn refusal(options: &[&str], text: impl AsRef<[u8]>) -> String {
    let file = file_with(text);
    Process::failure(levee(options).arg(file.path())).replace(file.path().to_str().unwrap(), "FILE")
}

#[test]
fn every_mistake_is_given_with_its_line_and_remedy() {
    let mistakes = [
        ("maxclient 5", "Levee has no directive 'maxclient'; did you mean 'maxclients'?"),
        ("maxmemory=1gb", "put only a space between"),
        ("maxmemory 1 gb", "takes one value"),
        ("bind 127.0.0.1 # mine", "give that a line of its own"),
        ("dir “/srv”", "a no-break space or a curly quote"),
        ("dir /srv\u{a0}", "a no-break space"),
        ("rename-command FLUSHALL \"\"", "deny one with an ACL"),
        ("loadmodule /lib/redisbloom.so", "filters are built in"),
        ("replicaof 10.0.0.1 6379", "levee import --from"),
        ("replica-priority 0", "any in-sync replica may be promoted"),
        ("cluster-enabled yes", "--cluster FILE"),
        ("cluster-announce-ip 10.0.0.1", "cluster.toml"),
        ("enable-protected-configs yes", "clients can never change a path"),
        ("syslog-enabled yes", "have syslog read"),
        ("hz fast", "hz 'fast': argument must be"),
        ("include no-such.conf", "cannot include"),
    ];
    let output = refusal(&["node"], mistakes.map(|(line, _)| line).join("\r\n"));
    assert_eq!(output.lines().count(), mistakes.len(), "{output}");
    for ((number, said), (_, expected)) in (1..).zip(output.lines()).zip(mistakes) {
        assert!(said.contains(&format!("FILE:{number}: ")) && said.contains(expected), "{said}");
    }
}

#[test]
fn an_encoding_that_is_not_utf8_is_named() {
    for options in [&["node"][..], &["up"]] {
        for text in ["\u{feff}port 1", "port 1"] {
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                let output = refusal(options, Vec::from_iter(text.encode_utf16().flat_map(order)));
                assert!(output.contains("FILE: it is UTF-16; save it as UTF-8"), "{output}");
            }
        }
        let output = refusal(options, b"\ndir = 'caf\xe9'");
        assert!(output.contains("FILE:2: the line is not UTF-8 text"), "{output}");
    }
}

#[test]
fn the_settings_of_a_cluster_file_are_checked_before_anything_starts() {
    let cluster = "[[member]]\nname = 'a'\nport = 1\n[[shard]]\nname = 's'\nmaster = 'a'\n[settings]\n";
    for (line, expected) in [
        ("maxmemory = 1GB", "put text in quotes"),
        ("maxmemory = 1.5", "is a float"),
        ("maxmemory = 'lots'", "maxmemory: argument must be a memory value"),
        ("maxmemry = '1gb'", "did you mean 'maxmemory'?"),
        ("dir = '/srv'", "dir is read only at start"),
    ] {
        let output = refusal(&["up"], format!("{cluster}{line}"));
        assert!(output.contains("FILE:8: ") && output.contains(expected), "{output}");
    }
}

#[test]
fn includes_are_read_in_place_and_in_the_order_of_their_names() {
    let folder = TempDir::new().unwrap();
    for (name, text) in [
        ("2.conf", "timeout 2\ninclude last"),
        ("1.conf", "timeout 1\nmaxclients 11\nsave 1 1"),
        (".3.conf", "an editor's backup"),
        ("last", "\u{feff}save 2 2\r\ndatabases 2"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let dir = folder.path().display();
    let file =
        file_with(format!("dir {dir}\nmaxclients 10\nInclude *.conf\ninclude {dir}/*.none\ndatabases 3"));
    let node = Node::start_with(&[file.path().to_str().unwrap()]);
    let values =
        ["timeout", "maxclients", "save", "databases"].map(|name| setting(&mut node.connect(), name));
    assert_eq!(values, ["2", "11", "1 1 2 2", "3"]);
}

#[test]
fn a_file_that_includes_itself_is_refused_once() {
    let file = file_with("");
    fs::write(&file, format!("include {}\n", file.path().display()).repeat(9)).unwrap();
    let output = Process::failure(levee(["node"]).arg(file.path()));
    assert!(output.ends_with("does one include itself?\n") && output.lines().count() == 1, "{output}");
}
