//! Scripts in situations that transcripts cannot set up: random input, kills, and a failing log.

mod harness;

use levee_engine::log::LogOffset;

use self::harness::{Harness, PARSERS};

const SET: &str = "return redis.call('SET', 'a', 1)";

impl Harness {
    fn eval(&mut self, script: &str) -> String {
        self.call(&["EVAL", script, "0"])
    }
}

#[test]
fn parsers_keep_their_laws() {
    const CASES: usize = 1500;
    let pieces: [(&[u8], &[u8]); 4] = [
        (br#"[ ] [] {} {"a": } , 1 -0.5e3 1e999 "x" "\u00e9\n" " \ null true [1,[2]] {"k":{"l":[]}}"#, b"x"),
        (
            b"\x00 \x7f \xff \x81 \x82 \x91 \x92 \xa1 \xc0 \xc1 \xc3 \xca \xcb \xcd \xcf \xd3 \xd9 \xdc \xdf",
            b"x",
        ),
        (
            b"\x00 \x01 \xff \x80\x00\x00\x7f abcdefgh \xf0\xf1\xf2\xf3",
            b"b B h H l L i3 I f d x c2 c0 s < > !4 ?",
        ),
        (b"a b ab ( ) 1 . \x00", b"a b . %a %d [ab] [^a] * + - ? ( ) ^ $ %1 %b() %f[%w] % ["),
    ];
    let mut harness = Harness::new();
    for (parser, (inputs, formats)) in PARSERS.into_iter().zip(pieces) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut join = |pieces: &[u8], most| {
            let pieces: Vec<_> = pieces.split(|&byte| byte == b' ').collect();
            (0..random.usize(1..most))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect::<Vec<_>>()
                .concat()
        };
        let accepted =
            (0..CASES).filter(|_| harness.check(parser, &join(inputs, 8), &join(formats, 5))).count();
        assert!((CASES / 50..CASES).contains(&accepted), "{parser} accepted {accepted}");
    }
}

#[test]
fn as_in_redis_a_key_that_nests_too_deeply_is_packed_as_nil() {
    let mut harness = Harness::new();
    let nest = "local t = 2 for i = 1, 17 do t = {[t] = 1} end return cmsgpack.unpack(cmsgpack.pack(t))";
    assert!(harness.eval(nest).starts_with("-ERR table index is nil"));
    assert!(harness.check("message_pack", &[&[0x81; 18][..], &[2; 19]].concat(), b""));
}

#[test]
fn nothing_outlasts_a_kill() {
    let mut harness = Harness::new();
    for script in [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        "local function spin() while true do end end while true do xpcall(spin, spin) end",
        "xpcall(error, function() while true do end end)",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "coroutine.resume(coroutine.create(function() while true do end end)) redis.call('SET', 'a', 1)",
        "while true do load(function() while true do end end) end",
        "return load(function() return ' ' end)",
        "return ('a'):rep(60):find(('a*'):rep(30) .. 'b')",
        "return ('a'):rep(1e5):gsub('a-b', '')",
        "for _ in ('('):rep(1e6):gmatch('%b()') do end",
        "table.sort({1, 2}, function() while true do end end)",
        "local t = {} for i = 1, 60 do t = {t, t} end return t",
        "local t = {} for i = 1, 60 do t = {t, t} end return cjson.encode(t)",
        "local t = {} for i = 1, 50 do t[i] = t end return cmsgpack.pack(t)",
    ] {
        let reply = harness.eval(script);
        assert!(reply.starts_with("-ERR Script killed by user"), "{script}: {reply}");
        assert_eq!(harness.eval("return redis.call('DBSIZE')"), ":0\r\n");
    }
}

#[test]
fn a_script_that_has_written_is_not_killed() {
    let script = "redis.call('SET', 'a', 1) for i = 1, 1e6 do end return redis.call('INCR', 'a')";
    assert_eq!(Harness::new().eval(script), ":2\r\n");
}

#[test]
fn a_failing_log_refuses_a_script_at_its_first_write() {
    let mut harness = Harness::new();
    harness.engine.set_log_fault(Some("the disk is full".into()));
    for script in [SET, "#!lua\nreturn 1"] {
        assert!(harness.eval(script).starts_with("-MISCONF"), "{script}");
    }
    for flags in ["", "#!lua flags=no-writes\n"] {
        assert_eq!(harness.eval(&format!("{flags}return redis.call('EXISTS', 'a')")), ":0\r\n");
    }
    harness.engine.set_log_fault(None);
    assert_eq!(harness.eval(SET), "+OK\r\n");
}

#[test]
fn a_reply_waits_for_what_its_script_wrote_or_read() {
    let mut harness = Harness::new();
    harness.engine.store.changes.effects.enabled = true;
    let library = "#!lua name=l\nredis.register_function('f', function() return 1 end)";
    for (request, acknowledges) in [
        (&["EVAL", SET, "0"][..], true),
        (&["EVAL_RO", "return redis.call('GET', 'a')", "0"], false),
        (&["FUNCTION", "LOAD", library], true),
        (&["FCALL", "f", "0"], false),
        (&["FUNCTION", "LIST"], false),
    ] {
        harness.call(request);
        let (dependency, head) =
            (harness.engine.take_dependency(harness.client), harness.engine.store.changes.effects.head());
        assert!(head > LogOffset(0));
        assert_eq!((dependency.offset, dependency.acknowledges), (head, acknowledges), "{request:?}");
    }
}

#[test]
fn only_the_most_recent_scripts_from_eval_are_kept() {
    let mut harness = Harness::new();
    let loaded = harness.call(&["SCRIPT", "LOAD", SET]);
    for number in 0..600 {
        assert_eq!(harness.eval(&format!("return {number}")), format!(":{number}\r\n"));
    }
    let info = harness.call(&["INFO"]);
    assert!(
        info.contains("number_of_cached_scripts:501\r") && info.contains("evicted_scripts:100\r"),
        "{info}"
    );
    assert_eq!(harness.call(&["EVALSHA", &loaded[5..45], "0"]), "+OK\r\n");
}
