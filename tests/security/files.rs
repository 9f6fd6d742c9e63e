//! What a cluster writes is for its owner alone.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Cluster, Process, everything_in, levee};

#[test]
fn data_files_and_backups_are_private() {
    let cluster = Cluster::start(1);
    let (mut node, backup) = (cluster.connect(0), cluster.file.data_dir.join("backup"));
    assert_eq!([node.call("SET key value"), node.call("SAVE")], ["+OK\r\n"; 2]);
    Process::success(levee(["backup", "--cluster"]).arg(&cluster.path).arg(&backup));

    let written = everything_in(&cluster.file.data_dir);
    for name in ["raft.redb", "dump.rdb", "log", "manifest.json"] {
        assert!(written.iter().any(|path| path.ends_with(name)), "no {name} in {written:?}");
    }
    for path in written {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}
