//! Reading a `redis.conf`.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use levee_common::resp::split_words;
use levee_engine::config::{Config, Directive, ValueError};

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
    #[error("a quote is not closed; put quotes round the whole value")]
    Quotes,
    #[error("Levee has no directive '{}'; correct or remove the line (`levee node --help` lists them)", .0.escape_debug())]
    Unknown(String),
    #[error("{0} needs a value; write \"\" for an empty one")]
    NoValue(String),
    #[error("{0} takes one value; quote one that has spaces, and give a comment a line of its own")]
    SeveralValues(String),
    #[error("{name} '{value}': {cause}")]
    Value { name: String, value: String, cause: ValueError },
}

/// The `defaults`, changed by each line in turn. Every line that cannot be used is reported.
pub fn load(path: &Path, defaults: Config) -> Result<Config, ConfigFileError> {
    let text = fs::read(path).map_err(|cause| ConfigFileError::Unreadable { path: path.into(), cause })?;
    parse(&text, path, defaults).map_err(ConfigFileError::Mistakes)
}

fn parse(text: &[u8], path: &Path, defaults: Config) -> Result<Config, Vec<Mistake>> {
    let mut config = Config { file: std::path::absolute(path).ok(), ..defaults };
    let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split(|&byte| byte == b'\n');
    // A lone CR ends a line too, or a comment could swallow the directives after it.
    let lines = lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'));
    let mistakes: Vec<_> = (lines.zip(1..))
        .filter_map(|(text, line)| {
            Some(Mistake { fault: apply(text, &mut config).err()?, path: path.into(), line })
        })
        .collect();
    if mistakes.is_empty() { Ok(config) } else { Err(mistakes) }
}

fn apply(line: &[u8], config: &mut Config) -> Result<(), Fault> {
    if line.trim_ascii_start().starts_with(b"#") {
        return Ok(());
    }
    let words = split_words(line).map_err(|_| Fault::Quotes)?.into_iter().map(String::from_utf8);
    let mut words = words.collect::<Result<Vec<_>, _>>().map_err(|_| Fault::Encoding)?;
    if words.is_empty() {
        return Ok(());
    }
    let name = words.remove(0);
    match Directive::find(name.as_bytes()) {
        None => Err(Fault::Unknown(name)),
        Some(_) if words.is_empty() => Err(Fault::NoValue(name)),
        Some(directive) if words.len() > 1 && !directive.takes_list() => Err(Fault::SeveralValues(name)),
        Some(directive) => {
            let mut value = words.join(" ");
            // In a file each `save` line adds to the ones before it, and an empty one drops them.
            if directive.name() == "save" && config.persistence.save.is_some() && !value.is_empty() {
                value = format!("{} {value}", directive.get(config));
            }
            directive.set(config, &value).map_err(|cause| Fault::Value { name, value, cause })
        }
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
