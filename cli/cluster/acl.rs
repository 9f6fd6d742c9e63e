//! `levee cluster acl`: the way in for an operator who has the secret, and perhaps no password.

use std::fmt;

use anyhow::{Context, bail};
use levee_common::peer::Seed;
use levee_common::resp::Value;
use serde::Serialize;
use tokio::time::timeout;

use super::survey::{PATIENCE, Survey};
use crate::operator::Operator;

#[derive(clap::Args)]
#[command(after_help = "Give any other options before the subcommand.

Examples:
  levee cluster acl list
  levee cluster acl setuser default on resetpass '>new-password' '~*' '&*' +@all
  levee cluster acl deluser intern")]
pub struct Args {
    /// What would follow ACL
    #[arg(value_name = "SUBCOMMAND", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    Nothing,
    Number(i64),
    Text(String),
    List(Vec<Self>),
}

pub async fn run(operator: &Operator, Args { words }: Args) -> anyhow::Result<()> {
    let survey = Survey::take(operator).await?;
    let confirmed = survey.answers.values().find(|status| status.confirmed).map(|status| status.id);
    let member =
        survey.leader().or(confirmed).context("no member knows the users; start most of the voters")?;
    let address = Seed::from(&survey.topology.members[&member]).to_string();
    let mut client = survey.trust.dialer().open(&address).await?;
    let request = [&["ACL".into()], &words[..]].concat();
    let reply =
        timeout(PATIENCE, client.call(&request)).await.with_context(|| format!("{address} is silent"))??;
    let (value, _) = Value::decode(reply)?.context("the reply is cut short")?;
    operator.report(&Answer::of(&value)?)
}

impl Answer {
    fn of(value: &Value<'_>) -> anyhow::Result<Self> {
        Ok(match *value {
            Value::Error(text) => bail!("{}", String::from_utf8_lossy(text)),
            Value::Integer(number) => Self::Number(number),
            Value::Status(text) | Value::Bulk(text) => Self::Text(String::from_utf8_lossy(text).into()),
            _ if let Some(items) = value.items() => {
                Self::List(items.iter().map(Self::of).collect::<Result<_, _>>()?)
            }
            _ => Self::Nothing,
        })
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => writeln!(f, "(nil)"),
            Self::Number(number) => writeln!(f, "{number}"),
            // The log holds whatever clients have sent.
            Self::Text(text) => writeln!(f, "{}", text.replace(char::is_control, "\u{fffd}")),
            Self::List(items) => items.iter().try_for_each(|item| item.fmt(f)),
        }
    }
}
