//! Reading a `redis.conf`, and the directives in a `cluster.toml`.

mod rewrite;

use std::path::{Path, PathBuf};
use std::{fmt, io};

use levee_common::acl::{self, ChangeError, Definition};
use levee_common::cluster_file::{ClusterFile, ClusterFileError};
use levee_common::resp::split_words;
use levee_common::settings::Settings;
use levee_common::text_file::{self, LOOKALIKE_REMEDY, LOOKALIKES};
use levee_engine::config::{Config, Directive, ValueError, shared};

pub use self::rewrite::rewrite;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const USER: &str = "user";
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_INCLUDED_FILES: usize = 1024;
/// A file that is no `redis.conf` at all has one on every line.
const MAX_MISTAKES: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum ConfigFileError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{}", .0.iter().map(Mistake::to_string).collect::<Vec<_>>().join("\n"))]
    Mistakes(Vec<Mistake>),
}

#[derive(Debug)]
pub struct Mistake {
    path: PathBuf,
    line: usize,
    fault: Fault,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.path.display(), self.line, self.fault)
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("the line is not UTF-8 text; save the file as UTF-8")]
    Encoding,
    #[error("{LOOKALIKE_REMEDY}")]
    Lookalike,
    #[error("a quote is not closed; put quotes round the whole value")]
    Quotes,
    #[error("Levee has no directive '{}'; {}", .0.escape_debug(), remedy_for_unknown(.0))]
    Unknown(String),
    #[error("{0}: {1}")]
    Refused(String, &'static str),
    #[error("{0} needs a value; write \"\" for an empty one")]
    NoValue(String),
    #[error("{0} takes one value; quote one that has spaces, and give a comment a line of its own")]
    SeveralValues(String),
    #[error("{0} is followed by a comment; give that a line of its own")]
    Comment(String),
    #[error("{}", acl::file::describe(.0))]
    User(ChangeError),
    #[error("{name} '{value}': {cause}")]
    Value { name: String, value: String, cause: ValueError },
    #[error("cannot include {}: {}", .0.display(), .1)]
    Include(PathBuf, String),
    #[error(
        "more than {MAX_INCLUDE_DEPTH} levels or {MAX_INCLUDED_FILES} files are included; does one include itself?"
    )]
    IncludeLimit,
}

fn remedy_for_unknown(name: &str) -> String {
    let name = String::from_iter(name.chars().take(64)).to_ascii_lowercase();
    let known = Directive::all().flat_map(|directive| directive.names).chain(&["include", USER]);
    match known.map(|known| (strsim::damerau_levenshtein(&name, known), known)).min() {
        _ if name.contains(['=', ':']) => "put only a space between a directive and its value".into(),
        Some((..=2, closest)) => format!("did you mean '{closest}'?"),
        _ => "correct or remove the line (`levee node --help` lists them)".into(),
    }
}

/// The `defaults`, changed by each line in turn. The lines that cannot be used are reported together.
pub fn load(path: &Path, defaults: Config) -> Result<Config, ConfigFileError> {
    let text =
        text_file::read(path).map_err(|cause| ConfigFileError::Unreadable { path: path.into(), cause })?;
    parse(&text, path, defaults).map_err(ConfigFileError::Mistakes)
}

/// A cluster file whose `[settings]` are checked, and written as Raft is to store them.
pub fn load_cluster(path: &Path) -> Result<ClusterFile, ClusterFileError> {
    let mut file = ClusterFile::load(path)?;
    for setting in &mut file.settings {
        let checked = shared::check(&Settings::default(), &[setting.change()]).map_err(|error| {
            let remedy = match &error {
                shared::SettingError::Unknown(name) => remedy_for_unknown(name),
                _ => "correct or remove the line".into(),
            };
            ClusterFileError::Mistake {
                path: path.into(),
                line: setting.line,
                problem: error.to_string(),
                remedy,
            }
        })?;
        for change in checked {
            (setting.name, setting.value) = (change.name, change.value.unwrap_or_default());
        }
    }
    Ok(file)
}

fn parse(text: &[u8], path: &Path, defaults: Config) -> Result<Config, Vec<Mistake>> {
    Reader::run(text, path, defaults).map(|reader| reader.config)
}

/// Each line with its ending. A lone CR is one too, or a comment could swallow the directives after it.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.chunk_by(|&byte, &next| byte != b'\n' && (byte != b'\r' || next == b'\n'))
}

fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

/// A line that has set a directive.
struct Mention {
    name: &'static str,
    /// Its index in the first file, unless it is in an included one.
    line: Option<usize>,
}

struct Reader {
    config: Config,
    mentions: Vec<Mention>,
    mistakes: Vec<Mistake>,
    depth: usize,
    included_files: usize,
}

impl Reader {
    fn run(text: &[u8], path: &Path, defaults: Config) -> Result<Self, Vec<Mistake>> {
        let config = Config {
            file: std::path::absolute(path).ok(),
            before_file: Some(defaults.clone().into()),
            ..defaults
        };
        let mut reader =
            Self { config, mentions: Vec::new(), mistakes: Vec::new(), depth: 0, included_files: 0 };
        reader.read(text, path);
        if reader.mistakes.is_empty() { Ok(reader) } else { Err(reader.mistakes) }
    }

    fn read(&mut self, text: &[u8], path: &Path) {
        for (index, line) in lines(text).enumerate() {
            // Files that were joined end to end each bring their own mark.
            if let Err(fault) = self.follow(without_mark(line).trim_ascii(), index) {
                self.mistakes.push(Mistake { path: path.into(), line: index + 1, fault });
            }
            if self.has_given_up() {
                return;
            }
        }
    }

    fn has_given_up(&self) -> bool {
        self.mistakes.len() >= MAX_MISTAKES
            || matches!(self.mistakes.last(), Some(Mistake { fault: Fault::IncludeLimit, .. }))
    }

    fn follow(&mut self, line: &[u8], index: usize) -> Result<(), Fault> {
        if line.is_empty() || line.starts_with(b"#") {
            return Ok(());
        }
        let unquoted = str::from_utf8(line).map_err(|_| Fault::Encoding)?.split(['"', '\'']).next();
        if unquoted.is_some_and(|text| text.contains(LOOKALIKES)) {
            return Err(Fault::Lookalike);
        }
        let words = split_words(line).map_err(|_| Fault::Quotes)?;
        // It may be repeated, and its words need not be text.
        if let [name, words @ ..] = &Vec::from_iter(words.iter().map(Vec::as_slice))[..]
            && name.eq_ignore_ascii_case(USER.as_bytes())
        {
            self.config.access.definitions.push(Definition::parse(words).map_err(Fault::User)?);
            self.mentions.push(Mention { name: USER, line: (self.depth == 0).then_some(index) });
            return Ok(());
        }
        let words = words.into_iter().map(String::from_utf8);
        let mut words = words.collect::<Result<Vec<_>, _>>().map_err(|_| Fault::Encoding)?;
        let name = words.remove(0);
        let directive = Directive::find(name.as_bytes());
        if let Some(reason) = Directive::refusal(&name) {
            return Err(Fault::Refused(name, reason));
        }
        match directive {
            None if !name.eq_ignore_ascii_case("include") => Err(Fault::Unknown(name)),
            _ if words.is_empty() => Err(Fault::NoValue(name)),
            _ if words[1..].iter().any(|word| word == "#") => Err(Fault::Comment(name)),
            _ if words.len() > 1 && !directive.is_some_and(Directive::takes_list) => {
                Err(Fault::SeveralValues(name))
            }
            None => self.include(&words[0]),
            Some(directive) => {
                let (config, mut value) = (&mut self.config, words.join(" "));
                // In a file each `save` line adds to the ones before it, and an empty one drops them.
                if directive.name() == "save" && config.persistence.save.is_some() && !value.is_empty() {
                    value = format!("{} {value}", directive.get(config));
                }
                self.mentions
                    .push(Mention { name: directive.name(), line: (self.depth == 0).then_some(index) });
                directive.set(config, &value).map_err(|cause| {
                    let is_secret = ["pass", "user"].iter().any(|end| directive.name().ends_with(end));
                    Fault::Value { name, value: if is_secret { "...".into() } else { value }, cause }
                })
            }
        }
    }

    /// As in Redis, a relative path starts at `dir` as it is so far, and a pattern may match nothing.
    fn include(&mut self, pattern: &str) -> Result<(), Fault> {
        let path = self.config.dir.join(pattern);
        let fault = |path: &Path, cause: &dyn fmt::Display| Fault::Include(path.into(), cause.to_string());
        let paths = if pattern.contains(['*', '?', '[']) {
            let whole = Path::new(&glob::Pattern::escape(&self.config.dir.to_string_lossy())).join(pattern);
            let options =
                glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            let found =
                glob::glob_with(&whole.to_string_lossy(), options).map_err(|cause| fault(&path, &cause))?;
            found
                .take(MAX_INCLUDED_FILES + 1)
                .collect::<Result<_, _>>()
                .map_err(|cause| fault(&path, &cause))?
        } else {
            vec![path]
        };
        for path in paths {
            self.included_files += 1;
            if self.has_given_up() {
                break;
            } else if self.depth == MAX_INCLUDE_DEPTH || self.included_files > MAX_INCLUDED_FILES {
                return Err(Fault::IncludeLimit);
            }
            let text = text_file::read(&path).map_err(|cause| fault(&path, &cause))?;
            self.depth += 1;
            self.read(&text, &path);
            self.depth -= 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value_after(text: &str, name: &str) -> String {
        let config = parse(text.as_bytes(), Path::new("redis.conf"), Config::default()).unwrap();
        Directive::find(name.as_bytes()).unwrap().get(&config)
    }

    #[test]
    fn values_are_read_as_redis_reads_them() {
        for (size, bytes) in
            [("7", "7"), ("2k", "2000"), ("2KB", "2048"), ("1m", "1000000"), ("'1Gb'", "1073741824")]
        {
            assert_eq!(value_after(&format!("stream-node-max-bytes {size}"), "stream-node-max-bytes"), bytes);
        }
        assert_eq!(value_after("\tdir \"/my data\" \r\n", "dir"), "/my data");
        assert_eq!(value_after("bind 127.0.0.1   -::1", "bind"), "127.0.0.1 -::1");
        assert_eq!(value_after("timeout 1\n  # it's 2\nTIMEOUT 3", "timeout"), "3");
        assert_eq!(value_after("# old Mac\rtimeout 4\r", "timeout"), "4");
        assert_eq!(value_after("lua-time-limit 9", "busy-reply-threshold"), "9");
    }

    #[test]
    fn a_line_that_could_be_misread_is_refused() {
        for line in [
            "port",
            "port 1 # mine",
            "port=1",
            "dir \"a",
            "maxmemory-policy lru",
            "save 60",
            "bind ''",
            "hz fast",
            "cluster-enabled yes",
        ] {
            assert!(parse(line.as_bytes(), Path::new("redis.conf"), Config::default()).is_err(), "{line}");
        }
    }

    #[test]
    fn every_default_can_be_written_in_a_file() {
        for directive in Directive::all() {
            let default = directive.get(&Config::default());
            for name in directive.names {
                assert_eq!(value_after(&format!("{name} '{default}'"), directive.name()), default);
            }
        }
    }

    proptest! {
        #[test]
        fn any_value_is_refused_or_can_be_read_back(
            which in any::<prop::sample::Index>(),
            text in "[-'\" ]?[0-9]{0,20}(k|MB|gb|yes|\\PC)?['\" \r]?",
            noise in any::<Vec<u8>>(),
        ) {
            let directive = *which.get(&Directive::all().collect::<Vec<_>>());
            if let Ok(mut config) = parse(format!("{} {text}", directive.name()).as_bytes(), Path::new("a"), Config::default()) {
                let shown = directive.get(&config);
                prop_assert_eq!(directive.set(&mut config, &shown), Ok(()));
                prop_assert_eq!(directive.get(&config), shown);
            }
            let lines = noise.split(|byte| b"\r\n".contains(byte)).count();
            let mistakes = parse(&noise, Path::new("a"), Config::default()).err().unwrap_or_default();
            prop_assert!(mistakes.iter().all(|mistake| (1..=lines).contains(&mistake.line)));
        }
    }
}
