//! Who may look, and at which keys.

use serde_json::{Value, json};

use super::{Http, node_with_port};
use crate::support::{Cluster, Connection};

const GUARDED: [&str; 5] = ["/", "/metrics", "/api/cluster", "/api/hot-keys", "/assets/main.js"];

#[test]
fn without_a_password_only_its_own_names_are_served() {
    let (_node, http) = node_with_port();
    for host in ["localhost:8080", "[::1]:80", "10.1.2.3", "levee"] {
        assert_eq!(Http { host, ..http.clone() }.get("/").status, 200, "{host}");
    }
    for host in ["rebound.example", "localhost.rebound.example:80", "127.0.0.1.rebound.example", "rebound."] {
        let foreign = Http { host, ..http.clone() };
        assert_eq!(foreign.get("/api/cluster").status, 403, "{host}");
        assert_eq!(foreign.with("default:anything").get("/api/cluster").status, 403, "{host}");
        assert_eq!(foreign.get("/healthz").status, 200);
    }
}

fn check_credentials(mut admin: Connection) {
    let http = Http::of(&mut admin);
    assert_eq!(http.get("/metrics").status, 200);
    for command in [
        "ACL SETUSER scraper on >p:ä +info",
        "ACL SETUSER app on >secret ~* +@all -info",
        "ACL SETUSER shop on >secret ~shop:* %W~private:* +info +memory|hotkeys",
        "CONFIG SET requirepass sesame",
    ] {
        assert_eq!(admin.call(command), "+OK\r\n");
    }
    // A router learns of users a moment after its nodes.
    http.wait_for("/metrics", 401, "give the name and password of a user who may run INFO");
    for path in GUARDED {
        let refusal = http.get(path);
        assert!(
            refusal.status == 401 && refusal.head.contains("www-authenticate: Basic"),
            "{path}: {refusal:?}"
        );
        let logins = ["default:wrong", "nobody:sesame", "app:secret", ":sesame", "scraper:p:ä"];
        assert_eq!(
            logins.map(|login| http.with(login).get(path).status),
            [401, 401, 403, 200, 200],
            "{path}"
        );
    }
    assert_eq!(["/healthz", "/readyz"].map(|path| http.get(path).status), [200, 200]);
    let by_name = Http { host: "cache.example", ..http.clone() };
    assert_eq!([by_name.get("/").status, by_name.with(":sesame").get("/").status], [401, 200]);

    assert_eq!(admin.call("AUTH sesame"), "+OK\r\n");
    for _ in 0..2000 {
        admin.send_bytes("GET shop:cart\r\nGET private:salary\r\n");
    }
    (0..4000).for_each(|_| _ = admin.reply());
    let names = |listing: &Value| {
        Vec::from_iter(listing["keys"].as_array().unwrap().iter().map(|row| row["key"].clone()))
    };
    http.with(":sesame").json_where("/api/hot-keys", |listing| names(listing).len() == 2);
    assert_eq!(names(&http.with("shop:secret").json("/api/hot-keys")), ["shop:cart"]);
    assert_eq!(http.with("scraper:p:ä").json("/api/hot-keys"), json!({ "sight": "denied", "keys": [] }));
    assert!(GUARDED.into_iter().all(|path| !http.with("shop:secret").get(path).body.contains("salary")));

    assert_eq!(admin.call("ACL DELUSER scraper"), ":1\r\n");
    http.with("scraper:p:ä").wait_for(
        "/metrics",
        401,
        "give the name and password of a user who may run INFO",
    );
}

#[test]
fn a_node_asks_for_the_credentials_of_its_clients() {
    let (node, _) = node_with_port();
    check_credentials(node.connect());
}

#[test]
fn so_does_a_router() {
    let mut cluster = Cluster::start(1);
    check_credentials(cluster.start_router());
}
