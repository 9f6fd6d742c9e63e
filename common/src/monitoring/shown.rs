//! A request as `SLOWLOG` and `MONITOR` show it: without secrets, and shortened.
//!
//! Secrets are found by the words alone, and generously, as a request that is malformed holds them too.

use std::borrow::Cow;
use std::fmt;
use std::io::Write;
use std::net::SocketAddr;
use std::time::Duration;

use crate::command::{Command, Flags, Keyword, Spec};

const REDACTED: &[u8] = b"(redacted)";
/// A monitor's line shows about this many bytes of a request, and this many words.
const LINE_BYTES: usize = 1 << 20;
const LINE_WORDS: usize = 8192;

fn is(word: &[u8], name: &str) -> bool {
    word.eq_ignore_ascii_case(name.as_bytes())
}

fn names_secret_setting(word: &[u8]) -> bool {
    let ends_with = |end: &str| word.len().checked_sub(end.len()).is_some_and(|at| is(&word[at..], end));
    ["pass", "password", "auth", "user", "secret"].into_iter().any(ends_with)
}

/// Whether a script or its argument spells out a command with a secret, which would be refused but still shown.
fn hints_at_secret(word: &[u8]) -> bool {
    let hints = ["auth", "auth2", "setuser", "requirepass", "masterauth", "primaryauth"];
    word.split(|byte| matches!(byte, b'\'' | b'"')).any(|piece| hints.iter().any(|hint| is(piece, hint)))
}

/// Where the words that may be secret begin. All that follow are withheld, apart from the keywords of `HELLO`.
fn first_secret(request: &[&[u8]]) -> Option<usize> {
    let (name, verb) = (Keyword::new(request.first()?), Keyword::new(request.get(1)?));
    let find =
        |is_mark: fn(&[u8]) -> bool| request[1..].iter().position(|word| is_mark(word)).map(|at| at + 1);
    match (&*name, &*verb) {
        (b"AUTH", _) => Some(1),
        (b"HELLO", [b'0'..=b'9']) => Some(2),
        (b"HELLO", _) => Some(1),
        (b"ACL", b"SETUSER" | b"GETUSER" | b"DELUSER" | b"DRYRUN") => Some(2),
        (b"CONFIG", b"SET") => Some(find(names_secret_setting)? + 1),
        (b"MIGRATE", _) => Some(find(|word| is(word, "auth") || is(word, "auth2"))? + 1),
        // These carry other commands.
        (b"TXN" | b"IMPORT" | b"RELAY", _) => Some(2),
        (b"COMMAND", b"GETKEYS" | b"GETKEYSANDFLAGS") if !is(request.get(2)?, "command") => {
            Some(first_secret(&request[2..])? + 2)
        }
        (b"COMMAND", b"GETKEYS" | b"GETKEYSANDFLAGS") => Some(3),
        (b"EVAL" | b"EVAL_RO" | b"EVALSHA" | b"EVALSHA_RO" | b"FCALL" | b"FCALL_RO", _)
        | (b"SCRIPT" | b"FUNCTION", _) => find(hints_at_secret),
        _ => None,
    }
}

/// At most `max_words` words, each of at most `max_len` bytes and a note of what was left out.
pub(super) fn shown<'a>(
    request: &'a [&'a [u8]],
    max_words: usize,
    max_len: usize,
) -> impl Iterator<Item = Cow<'a, [u8]>> {
    let (secrets, is_hello) = (first_secret(request).unwrap_or(usize::MAX), is(request[0], "hello"));
    let kept = if request.len() > max_words { max_words - 1 } else { request.len() };
    let is_public = move |at: usize| {
        let is_keyword = |word| is(word, "auth") || is(word, "setname");
        at < secrets || is_hello && (is_keyword(request[at]) || is(request[at - 1], "setname"))
    };
    let words = (0..kept).map(move |at| match request[at].split_at_checked(max_len) {
        _ if !is_public(at) => REDACTED.into(),
        Some((start, rest @ [_, ..])) => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat().into()
        }
        _ => request[at].into(),
    });
    let rest = request.len() - kept;
    words.chain((rest > 0).then(|| format!("... ({rest} more arguments)").into_bytes().into()))
}

/// As in Redis, an operator's commands are not. Nor are the wrappers that the cluster's own processes send.
pub fn is_shown_to_monitors(spec: &Spec) -> bool {
    !spec.is(Flags::ADMIN)
        && !matches!(spec.command, Command::Txn(_) | Command::Import(_) | Command::Relay(_))
}

#[derive(Clone, Copy)]
pub enum Source {
    Client(SocketAddr),
    Script,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Client(address) => address.fmt(f),
            Self::Script => f.write_str("lua"),
        }
    }
}

/// Appends a whole status reply. `now` is the time since 1970.
pub fn write_monitor_line(
    now: Duration,
    database: usize,
    source: Source,
    request: &[&[u8]],
    out: &mut Vec<u8>,
) {
    _ = write!(out, "+{}.{:06} [{database} {source}]", now.as_secs(), now.subsec_micros());
    for word in shown(request, LINE_WORDS, LINE_BYTES / request.len().min(LINE_WORDS)) {
        out.extend_from_slice(b" \"");
        for &byte in word.iter() {
            match byte {
                b'\'' => out.push(byte),
                7 => out.extend_from_slice(b"\\a"),
                8 => out.extend_from_slice(b"\\b"),
                _ => out.extend(byte.escape_ascii()),
            }
        }
        out.push(b'"');
    }
    out.extend_from_slice(b"\r\n");
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resp::split_words;

    #[test]
    fn secrets_are_withheld_however_the_request_is_put() {
        for pattern in [
            "auth * *",
            "HELLO 3 AUTH * * SETNAME me",
            "hello 2 setname me auth *",
            "HELLO 3 * *",
            "HELLO *",
            "acl SetUser * * *",
            "ACL DRYRUN * * *",
            "ACL WHOAMI",
            "CONFIG SET timeout 1 RequirePass * * *",
            "CONFIG SET stray masterauth *",
            "CONFIG GET requirepass port",
            "MIGRATE host 1 key 0 5 AUTH2 * *",
            "COMMAND GETKEYS MIGRATE host 1 key 0 5 auth *",
            "TXN PREPARE * *",
            "SET auth value",
            "EVALSHA digest 1 author",
        ] {
            let request = pattern.replace('*', "hunter2");
            let words = Vec::from_iter(request.split(' ').map(str::as_bytes));
            let text = Vec::from_iter(shown(&words, 32, 128)).join(&b' ');
            assert_eq!(String::from_utf8(text).unwrap(), pattern.replace('*', "(redacted)"));
        }
        assert_eq!(first_secret(&[b"EVAL", b"redis.pcall('AUTH', ARGV[1])", b"0", b"hunter2"]), Some(1));
        assert_eq!(first_secret(&[b"EVALSHA", b"digest", b"0", b"auth", b"hunter2"]), Some(3));
    }

    #[test]
    fn a_monitors_line_is_one_line_that_reads_back_as_the_request() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut word = || Vec::from_iter((0..random.usize(..20)).map(|_| random.u8(..)));
            let (request, mut line) = ([b"SET".to_vec(), word(), word()], Vec::new());
            write_monitor_line(
                Duration::ZERO,
                9,
                Source::Script,
                &request.each_ref().map(|it| &it[..]),
                &mut line,
            );
            let words = line.strip_prefix(b"+0.000000 [9 lua] ").unwrap().strip_suffix(b"\r\n").unwrap();
            assert!(words.iter().all(|byte| (b' '..=b'~').contains(byte)));
            assert_eq!(split_words(words).unwrap(), request);
        }
    }
}
