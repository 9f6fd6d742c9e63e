use super::*;

const SHIPPED: &str = include_str!("../../../cluster.toml");

const SMALL: &str = "\
[[member]]
name = 'a'
port = 7000
[[member]]
name = 'b'
port = 7001
[[shard]]
name = 'one'
master = 'a'
[[shard]]
name = 'two'
master = 'b'
[[router]]
name = 'front'
port = 6379
";

fn parse(text: &str) -> Result<ClusterFile, ClusterFileError> {
    ClusterFile::parse(text, Path::new("conf/cluster.toml"))
}

#[test]
fn the_shipped_file_has_three_replicated_shards_and_a_router() {
    let file = parse(SHIPPED).unwrap();
    let addresses: Vec<_> = file.members.iter().map(MemberSpec::address).collect();
    assert_eq!(addresses, Vec::from_iter((7000..7006).map(|port| format!("127.0.0.1:{port}"))));
    assert!(file.shards.iter().all(|shard| shard.replicas.len() == 1));
    assert_eq!(file.members[2].peer_address(), "127.0.0.1:17002");
    assert_eq!(file.routers[0].address(), "127.0.0.1:6379");
    assert_eq!(file.member_dir(&file.members[0]), Path::new("conf/levee-data/node-1"));
    assert_eq!(file.ring.arcs().len(), 3 * 16);
}

#[test]
fn the_shipped_comments_show_the_real_defaults() {
    let is_setting = |line: &&str| line.split(' ').nth(1) == Some("=");
    let lines = SHIPPED.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    let mut spelled_out = parse(&lines.collect::<Vec<_>>().join("\n")).unwrap();
    assert_eq!(spelled_out.members[0].zone.take().as_deref(), Some("eu-west-1a"));
    assert_eq!(spelled_out, parse(SHIPPED).unwrap());
}

#[test]
fn an_http_port_is_a_number_or_auto() {
    let with =
        |value: &str| parse(&format!("{SMALL}http_port = {value}")).map(|file| file.routers[0].http_port);
    let ports = ["9121", "'auto'", "0"].map(|value| with(value).unwrap());
    assert_eq!(ports, [HttpPort::from(9121), HttpPort::Auto, HttpPort::Off]);
    for (value, problem) in
        [("65536", "cannot be 65536"), ("true", "or 0 for none"), ("17001", "peer port of \"b\"")]
    {
        let error = with(value).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn settings_take_effect() {
    let text = SMALL
        .replace("port = 7001", "port = 60000\npeer_port = 9\nhost = '0:0::1'")
        .replace("master = 'b'", "master = 'b'\nweight = 3");
    let witness = "[[member]]\nname = 'c'\nhost = 'Cache.example'\nport = 7000\nwitness = true";
    let file = parse(&format!("data_dir = '/srv/levee'\nvirtual_nodes = 2\n{text}{witness}")).unwrap();
    assert_eq!(file.data_dir, Path::new("/srv/levee"));
    assert_eq!(file.member("b").unwrap().peer_address(), "[::1]:9");
    assert_eq!(file.member("c").unwrap().address(), "cache.example:7000");
    assert_eq!((file.ring.arcs().len(), file.ring.slot_count(file.shards[1].id)), (4, 12288));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let windows = |text: &str| parse(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(windows(SHIPPED).unwrap(), parse(SHIPPED).unwrap());
    let broken = SMALL.replace("7001", "7000");
    assert_eq!(windows(&broken).unwrap_err().to_string(), parse(&broken).unwrap_err().to_string());
}

#[test]
fn characters_that_only_look_right_are_named() {
    for pasted in ["name\u{a0}= 'b'", "name = “b”"] {
        let message = parse(&SMALL.replacen("name = 'b'", pasted, 1)).unwrap_err().to_string();
        assert!(message.contains(":5: ") && message.contains("no-break space or a curly quote"), "{message}");
    }
}

#[test]
fn each_mistake_is_reported_with_its_line_and_remedy() {
    #[rustfmt::skip]
    let cases = [
        ("name = 'b'", "name = b", "5: string values must be quoted"),
        ("port = 7001", "prot = 7001", "6: unknown field `prot`, expected one of `name`, `host`, `port`"),
        ("port = 7001", "", "4: missing field `port`"),
        ("port = 7001", "port = '7001'", "6: invalid type: string \"7001\", expected a whole number, without quotes"),
        ("master = 'b'", "master = 'b'\nreplicas = ['a']", "13: \"a\" is the master of \"one\" already"),
        ("master = 'b'", "master = 'b'\nreplicas = 'a'", "13: invalid type: string \"a\", expected a sequence; write a list in brackets"),
        ("7001", "7001\nspare = true", "5: member \"b\" is a spare, yet has a job"),
        ("[[member]]", "durability = 'fast'\n[[member]]", "1: unknown variant `fast`, expected `sync` or `async`"),
        ("[[member]]", "shard_loss_seconds = 5\n[[member]]", "1: shard_loss_seconds has no effect while lost shards are waited for"),
        ("[[router]]", "[router]", "13: invalid type: map, expected a sequence; write a list in brackets, and each table with double brackets"),
        ("name = 'b'", "name = 'A'", "5: the name \"A\" is used twice; rename one of the two"),
        ("name = 'two'", "name = 'one'", "11: the name \"one\" is used twice"),
        ("name = 'b'", "name = '../b'", "5: \"../b\" cannot be a name; use up to 64 ASCII letters"),
        ("7001", "7000", "6: 127.0.0.1:7000 is both the port of \"a\" and the port of \"b\"; choose another port"),
        ("6379", "17001", "15: 127.0.0.1:17001 is both the peer port of \"b\" and the port of \"front\""),
        ("7001", "55536", "6: the peer port, 55536 + 10000, is above 65535; use a port up to 55535, or set peer_port"),
        ("7001", "70001", "6: port cannot be 70001; use 1 to 65535"),
        ("7001", "7001\nhost = '10.0.0.2:7001'", "7: \"10.0.0.2:7001\" is not a host; give an IP address"),
        ("7001", "7001\nhost = '10.0.0.256'", "7: \"10.0.0.256\" is not a host"),
        ("7001", "7001\nhost = '0.0.0.0'", "7: nobody can connect to 0.0.0.0"),
        ("7001", "7001\nwitness = true", "13: \"b\" is a witness, which holds no data"),
        ("master = 'b'", "master = 'c'", "12: no member is named \"c\"; correct the name"),
        ("master = 'b'", "master = 'a'", "12: \"a\" is the master of \"one\" already"),
        ("master = 'b'", "master = 'b'\nweight = 0", "13: weight cannot be 0; use 1 to"),
        ("master = 'b'", "master = 'b'\nweight = 500", "8: \"one\" would get fewer than 40 of the 16384 slots"),
        ("[[shard]]\nname = 'two'\nmaster = 'b'", "", "5: member \"b\" belongs to no shard"),
        ("[[member]]", "virtual_nodes = 100\n[[member]]", "1: virtual_nodes cannot be 100; use 1 to 24"),
        (SMALL, "", "1: there is no shard; add a [[shard]]"),
    ];
    for (right, wrong, expected) in cases {
        let message = parse(&SMALL.replacen(right, wrong, 1)).unwrap_err().to_string();
        assert!(message.starts_with(&format!("conf/cluster.toml:{expected}")), "{wrong:?} gave: {message}");
    }
}

#[test]
fn damaged_files_are_read_or_blamed_on_a_line_that_exists() {
    let splinters =
        ["", "'", "\n", "[", "=", "0", "-", "99999", "é", "\0", "\nweight = 4294967295\n", "[[shard]]"];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut text = SMALL.to_owned();
        let start = rng.usize(..text.len());
        text.replace_range(start..text.len().min(start + rng.usize(..12)), rng.choice(splinters).unwrap());
        match parse(&text) {
            Ok(file) => assert!(file.shards.iter().all(|shard| file.member(&shard.master).is_some())),
            Err(ClusterFileError::Mistake { line, .. }) => {
                assert!(line <= text.split('\n').count(), "{text}")
            }
            Err(other) => panic!("{other}"),
        }
    }
}
