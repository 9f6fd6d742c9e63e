//! `levee cluster config`: the settings that Raft holds for every member.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, ensure};
use levee_common::glob;
use levee_common::peer::Request;
use levee_common::settings::SettingChange;
use levee_node::config::{Directive, shared};
use serde::Serialize;

use super::survey::Survey;
use crate::operator::Operator;
use crate::table;

#[derive(clap::Args)]
#[command(
    after_help = "They win over a member's own file and flags, and reach members that restart or join later.

Examples:
  levee cluster config set maxmemory 2gb maxmemory-policy allkeys-auto
  levee cluster config set save '3600 1 300 100' --dry-run
  levee cluster config get 'maxmemory*'
  levee cluster config reset maxmemory-policy"
)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the settings that the cluster holds
    Get {
        /// Only those with these names, in which * matches anything
        #[arg(value_name = "NAME", default_value = "*")]
        patterns: Vec<String>,
    },
    /// Set directives on every member, all or none
    Set {
        /// Each directive, followed by its value
        #[arg(value_names = ["NAME", "VALUE"], num_args = 1.., required = true, allow_negative_numbers = true)]
        pairs: Vec<String>,
    },
    /// Give each member its own value back
    Reset {
        #[arg(value_name = "NAME", required = true)]
        names: Vec<String>,
    },
}

#[derive(Serialize)]
struct Listing<'a>(BTreeMap<&'a str, &'a str>);

#[derive(Serialize)]
struct Plan {
    changes: Vec<Change>,
    warnings: Vec<String>,
}

/// No value is each member's own.
#[derive(Serialize)]
struct Change {
    name: String,
    from: Option<String>,
    to: Option<String>,
}

#[derive(Serialize)]
struct Outcome {
    topology_version: u64,
    /// The members that will get the settings only when they are back.
    pending: Vec<String>,
}

pub async fn run(operator: &Operator, args: Args) -> anyhow::Result<()> {
    let changes = match args.action {
        Action::Get { patterns } => return list(operator, &patterns).await,
        Action::Set { pairs } => {
            let (pairs, rest) = pairs.as_chunks();
            ensure!(rest.is_empty(), "give each directive one value, and quote a value that has spaces");
            let set = |[name, value]: [String; 2]| SettingChange { name, value: Some(value) };
            Vec::from_iter(pairs.iter().cloned().map(set))
        }
        Action::Reset { names } => {
            names.into_iter().map(|name| SettingChange { name, value: None }).collect()
        }
    };
    let mut survey = Survey::take(operator).await?;
    let changes = shared::check(&survey.topology.settings, &changes)?;
    let (plan, leader) = (Plan::of(&survey, &changes), survey.require_leader()?);
    let apply = async {
        let stored = survey.ask(leader, &Request::Configure(changes)).await;
        let topology =
            stored.context("the settings may not have been stored; see `levee cluster config get`")?;
        let topology_version = topology.version;
        survey.refresh().await;
        let has_them =
            |id| survey.answers.get(id)?.topology.as_ref().filter(|it| it.version >= topology_version);
        let behind = topology.members.iter().filter(|(id, _)| has_them(*id).is_none());
        Ok(Outcome { topology_version, pending: behind.map(|(_, member)| member.name.clone()).collect() })
    };
    operator.change(&plan, apply).await
}

async fn list(operator: &Operator, patterns: &[String]) -> anyhow::Result<()> {
    let patterns = Vec::from_iter(patterns.iter().map(|pattern| pattern.to_ascii_lowercase()));
    let is_named = |directive: &Directive, pattern: &String| {
        directive.names.iter().any(|name| glob::matches(pattern.as_bytes(), name.as_bytes()))
    };
    for pattern in &patterns {
        ensure!(Directive::all().any(|it| is_named(it, pattern)), "Levee has no directive '{pattern}'");
    }
    let survey = Survey::take(operator).await?;
    let wanted = Directive::all().filter(|it| patterns.iter().any(|pattern| is_named(it, pattern)));
    let held = wanted.filter_map(|it| Some((it.name(), survey.topology.settings.get(it.name())?)));
    operator.report(&Listing(held.collect()))
}

impl Plan {
    fn of(survey: &Survey, changes: &[SettingChange]) -> Self {
        let (topology, mut warnings) = (&survey.topology, Vec::new());
        for (name, value) in changes.iter().filter_map(|it| Some((&it.name, it.value.as_ref()?))) {
            if Directive::find(name.as_bytes()).is_some_and(|directive| directive.summary.is_empty()) {
                warnings.push(format!("{name} changes nothing in Levee."));
            } else if let ("min-replicas-to-write", Ok(fewest)) = (&**name, value.parse()) {
                let short = topology.shards.values().filter(|shard| shard.in_sync.len() < fewest);
                warnings
                    .extend(short.map(|it| {
                        format!("{} has fewer replicas in sync, and will refuse writes.", it.name)
                    }));
            }
        }
        let describe = |SettingChange { name, value }: &SettingChange| Change {
            name: name.clone(),
            from: topology.settings.get(name).map(String::from),
            to: value.clone(),
        };
        Self { changes: changes.iter().map(describe).collect(), warnings }
    }
}

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return writeln!(f, "The cluster holds no such setting: each member goes by its own.");
        }
        let row = |(name, value): (&&str, &&str)| {
            [name.to_string(), if value.is_empty() { "\"\"" } else { value }.into()]
        };
        table::write(f, ["DIRECTIVE", "VALUE"], self.0.iter().map(row))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |value: &Option<String>| {
            value.as_ref().map_or("each member's own".into(), |it| format!("{it:?}"))
        };
        for Change { name, from, to } in &self.changes {
            writeln!(f, "Change {name} from {} to {}.", show(from), show(to))?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(f, "Warning: {warning}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pending[..] {
            [] => writeln!(f, "Every member has the new settings."),
            pending => writeln!(
                f,
                "The settings are stored. These get them when they are back: {}.",
                pending.join(", ")
            ),
        }
    }
}
