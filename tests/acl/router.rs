//! What the router does for a restricted user: by itself, in several steps, or on several shards.

use super::{assert_strangers_send_little, logged_in};
use crate::router::{Router, converse};
use crate::support::{Cluster, Connection, wait_until};

/// With a client of the default user, and one of a user that has these rules.
fn cluster_with(rules: &str, options: &[&str]) -> (Cluster, Router, Connection, Connection) {
    let cluster = Cluster::start(3);
    let router = Router::start(&cluster.path, options);
    let mut admin = router.connect();
    converse(&mut admin, &[(&format!("ACL SETUSER app on >p {rules}"), "+OK")]);
    let app = logged_in(router.connect(), "app p");
    (cluster, router, admin, app)
}

#[test]
fn a_refused_request_changes_nothing_and_is_logged_with_its_client() {
    let (_cluster, router, mut admin, mut app) = cluster_with("+@all -@admin ~[abc]", &["--near-cache", "x"]);
    converse(&mut admin, &[("SET x secret", "+OK")]);
    (0..2).for_each(|_| converse(&mut admin, &[("GET x", "$6")]));
    converse(&mut app, &[("MSET a 1 b 2 x 3", "-NOPERM"), ("GET x", "-NOPERM"), ("EXISTS a b", ":0")]);
    let log = admin.call("ACL LOG 1");
    assert!(
        log.contains(&format!("addr={} ", app.stream.local_addr().unwrap())) && log.contains(":2\r\n"),
        "{log}"
    );
    assert_eq!(admin.field("INFO stats", "acl_access_denied_key"), "2");

    converse(&mut admin, &[("CONFIG SET requirepass d", "+OK"), ("CLIENT KILL USER app", ":1")]);
    app.expect_close();
    assert_strangers_send_little(|| router.connect(), "d");
}

#[test]
fn scripts_run_with_their_clients_rights_on_shared_links_and_in_every_part_of_a_transaction() {
    let (cluster, _router, mut admin, mut app) = cluster_with("+@all -del ~key:*", &[]);
    let keys = [0, 1, 2].map(|node| cluster.keys_on(node).next().unwrap());
    let scripts = keys.each_ref().map(|key| format!("EVAL return(redis.call('del',KEYS[1])) 1 {key}"));
    for _ in 0..2 {
        converse(&mut app, &[(&scripts[0], "-ERR ACL failure in script: User app has no permissions")]);
        converse(&mut admin, &[(&scripts[0], ":0")]);
    }
    for (client, results) in [(&mut app, "-ERR ACL failure"), (&mut admin, ":0")] {
        converse(client, &[("MULTI", "+OK")]);
        scripts.iter().for_each(|script| converse(client, &[(script, "+QUEUED")]));
        assert_eq!(client.call("EXEC").matches(results).count(), 3);
    }
    assert!(admin.call("ACL LOG").contains("lua"));
}

#[test]
fn the_routers_own_steps_need_no_rights() {
    let rules = "+msetnx +move +select +multi +exec +evalsha +xread +get ~*";
    let (cluster, _router, _, mut app) = cluster_with(rules, &[]);
    let digest = cluster.connect(0).call("SCRIPT LOAD return(7)").lines().nth(1).unwrap().to_owned();
    let elsewhere = format!("EVALSHA {digest} 1 {}", cluster.keys_on(1).next().unwrap());
    converse(
        &mut app,
        &[
            ("MSETNX a 1 b 2 c 3", ":1"),
            ("MULTI", "+OK"),
            ("MSETNX d 1 e 2", "+QUEUED"),
            ("EXEC", "*1|:1"),
            (&elsewhere, ":7"),
            ("XREAD BLOCK 1 STREAMS s $", "*-1"),
            ("MOVE a 1", ":1"),
            ("SELECT 1", "+OK"),
            ("GET a", "$1|1"),
        ],
    );
}

#[test]
fn a_change_reaches_those_who_are_queuing_waiting_or_listening() {
    let (cluster, router, mut admin, mut app) = cluster_with("+@all ~* &*", &[]);
    let [mut waiter, mut news, mut gossip] = [(); 3].map(|()| logged_in(router.connect(), "app p"));
    converse(&mut app, &[("MULTI", "+OK"), ("INCR {a}x", "+QUEUED"), ("INCR a", "+QUEUED")]);
    converse(&mut news, &[("SUBSCRIBE news", "*3")]);
    converse(&mut gossip, &[("SUBSCRIBE gossip", "*3")]);
    waiter.send(&["BLPOP", "jobs", "0"]);
    let count = |field| (0..3).filter(|&node| cluster.connect(node).field("INFO", field) != "0").count();
    wait_until("the wait", || count("blocked_clients") == 1);

    converse(&mut admin, &[("ACL SETUSER app resetkeys ~a resetchannels &news", "+OK")]);
    gossip.expect_close();
    let results = app.call("EXEC");
    assert!(
        results.starts_with("*2\r\n-NOPERM ACLs rules changed") && results.ends_with(":1\r\n"),
        "{results}"
    );
    let has_heard = |node| cluster.connect(node).call("ACL DRYRUN app GET jobs") != "+OK\r\n";
    wait_until("the nodes to hear", || (0..3).all(has_heard));
    converse(&mut admin, &[("RPUSH jobs 1", ":1"), ("LLEN jobs", ":1"), ("PUBLISH news hi", ":1")]);
    assert!(waiter.reply().starts_with("-NOPERM") && news.reply().ends_with("hi\r\n"));
}

#[test]
fn only_the_cluster_sends_its_commands_and_a_later_version_of_a_user_wins() {
    let (cluster, _router, _, _) = cluster_with("+get ~key:*", &[]);
    let mut client = cluster.connect(0);
    for command in
        ["RELAY START 2", "RELAY AS", "TXN QUERY 1-1 0", "IMPORT FENCE 9", "SCRIPT CACHE return(1)"]
    {
        converse(&mut client, &[(command, "-NOPERM")]);
    }
    client.send(&["AUTH", levee_common::net::CLUSTER_USER, "guess"]);
    assert!(client.reply().starts_with("-WRONGPASS"));
    converse(
        &mut client,
        &[("ACL SETUSER levee-cluster on", "-ERR"), ("ACL SETUSER app", "+OK"), ("ACL USERS", "*2")],
    );

    let (mut link, get) = (client.trusted(), format!("GET {}", cluster.keys_on(0).next().unwrap()));
    let no_rights = levee_common::acl::User::nobody(b"app").encode_rights();
    for (version, reply) in [("1", "$-1"), ("1000000", "-NOPERM")] {
        link.send(&[b"RELAY", &b"AS"[..], b"app", version.as_bytes(), &no_rights]);
        assert_eq!(link.reply(), "+OK\r\n");
        converse(&mut link, &[(&get, reply)]);
    }
}
