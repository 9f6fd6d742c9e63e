//! Who may look, and at which keys.

use super::{Http, node_with_port};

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
