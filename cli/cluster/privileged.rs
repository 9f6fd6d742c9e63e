//! `levee cluster acl` and `txn`: commands sent as the cluster itself, by an operator who has its secret.

use std::fmt;

use anyhow::{Context, bail};
use levee_common::peer::Seed;
use levee_common::resp::Value;
use levee_common::topology::MemberId;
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
pub struct AclArgs {
    /// What would follow ACL
    #[arg(value_name = "SUBCOMMAND", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

#[derive(clap::Args)]
#[command(after_help = "A transaction ends by itself unless the shard that decides it is gone for good.

Examples:
  levee cluster txn node-1 list
  levee cluster txn node-1 abort 1767225600000000-3f9a 5061")]
pub struct TxnArgs {
    /// A master, by its name or address
    member: String,
    /// What would follow TXN
    #[arg(value_name = "SUBCOMMAND", required = true)]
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

pub async fn acl(operator: &Operator, AclArgs { words }: AclArgs) -> anyhow::Result<()> {
    let survey = Survey::take(operator).await?;
    let confirmed = survey.answers.values().find(|status| status.confirmed).map(|status| status.id);
    let member =
        survey.leader().or(confirmed).context("no member knows the users; start most of the voters")?;
    send(operator, &survey, member, "ACL", &words).await
}

pub async fn txn(operator: &Operator, TxnArgs { member, words }: TxnArgs) -> anyhow::Result<()> {
    let survey = Survey::take(operator).await?;
    send(operator, &survey, survey.member(&member)?, "TXN", &words).await
}

async fn send(
    operator: &Operator,
    survey: &Survey,
    member: MemberId,
    command: &str,
    words: &[String],
) -> anyhow::Result<()> {
    let address = Seed::from(&survey.topology.members[&member]).to_string();
    if operator.is_dry_run() {
        // The words are left out, as they may hold a password.
        return operator
            .report(&Answer::Text(format!("This was a dry run: {command} was not sent to {address}.")));
    }
    let mut client = survey.trust.dialer().open(&address).await?;
    let request = [&[command.into()], words].concat();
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
