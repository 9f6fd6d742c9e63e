//! A cluster file is either sound, or refused with one of its lines.
//!
//! Random bytes are seldom TOML, so an input is a list of edits to the file that comes with Levee.

#![no_main]

use std::collections::HashSet;
use std::path::Path;

use levee_common::cluster_file::{ClusterFile, ClusterFileError};
use libfuzzer_sys::fuzz_target;

const SAMPLE: &str = include_str!("../../cluster.toml");

fuzz_target!(|edits: Vec<(u8, u8, &str)>| {
    // Settings that the sample only shows in comments take part too.
    let lines = SAMPLE.lines().map(|line| line.trim_start_matches("# "));
    let is_setting = |line: &&str| line.split(' ').nth(1) == Some("=");
    let mut lines: Vec<_> =
        lines.filter(|line| line.starts_with("[[") || is_setting(line)).map(String::from).collect();
    for (action, position, text) in edits {
        let at = usize::from(position) % lines.len();
        let name = lines[at].split(' ').next().unwrap_or_default().to_owned();
        match action % 6 {
            0 => lines[at] = text.into(),
            1 => lines[at] = format!("{name} = {text}"),
            2 => lines[at] = format!("{name} = \"{text}\""),
            3 => {
                lines[at] =
                    format!("{name} = {}", text.bytes().fold(0i64, |n, byte| n << 8 | i64::from(byte)))
            }
            4 => lines[at].clear(),
            _ => lines.insert(text.len() % lines.len(), lines[at].clone()),
        }
    }
    check(&lines.join("\n"));
});

fn check(text: &str) {
    match ClusterFile::parse(text, Path::new("cluster.toml")) {
        Ok(file) => {
            let members = file.members.iter().flat_map(|member| [member.address(), member.peer_address()]);
            let addresses: Vec<_> =
                members.chain(file.routers.iter().map(|router| router.address())).collect();
            assert_eq!(addresses.iter().collect::<HashSet<_>>().len(), addresses.len());
            for shard in &file.shards {
                assert!(file.member(&shard.master).is_some_and(|master| !master.witness));
                assert!(file.ring.slot_count(shard.id) > 0);
            }
            assert!(file.members.iter().all(|member| file.member_dir(member).ends_with(&member.name)));
        }
        Err(ClusterFileError::Mistake { line, problem, .. }) => {
            assert!((1..=text.split('\n').count()).contains(&line) && !problem.is_empty());
        }
        Err(error) => panic!("{error}"),
    }
}
