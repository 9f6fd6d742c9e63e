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

/// The defaults, changed by each line in turn. Every line that cannot be used is reported.
pub fn load(path: &Path) -> Result<Config, ConfigFileError> {
    let text = fs::read(path).map_err(|cause| ConfigFileError::Unreadable { path: path.into(), cause })?;
    parse(&text, path).map_err(ConfigFileError::Mistakes)
}

fn parse(text: &[u8], path: &Path) -> Result<Config, Vec<Mistake>> {
    let mut config = Config { file: std::path::absolute(path).ok(), ..Config::default() };
    let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split(|&byte| byte == b'\n');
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
            let value = words.join(" ");
            directive.set(config, &value).map_err(|cause| Fault::Value { name, value, cause })
        }
    }
}
