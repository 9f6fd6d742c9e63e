//! `COMMAND` and its subcommands: the table, in the form that clients route by.

use super::{
    Args, Begin, Command, CommandError, Find, Flags, Group, KeyFlags, KeySpec, ServerError, Spec,
    TableCommand, find, resolve, subcommands,
};
use crate::glob;
use crate::resp::Reply;

/// A name of a few bytes can bring kilobytes, and this is many times the whole table.
const MAX_NAMED: usize = 4096;

/// Answers `COMMAND` or one of its subcommands.
pub fn answer(command: TableCommand, args: Args<'_>, reply: &mut Reply) -> Result<(), CommandError> {
    let top_level = || Command::specs().filter(|spec| !spec.is_subcommand());
    let named = args.rest().iter().map(|name| find(name));
    match command {
        TableCommand::Info | TableCommand::Docs if args.len() > MAX_NAMED => {
            return Err(ServerError::TooManyNames(MAX_NAMED).into());
        }
        TableCommand::Count => reply.count(top_level().count()),
        TableCommand::Command | TableCommand::Info if args.is_empty() => {
            reply.array(top_level().count());
            top_level().for_each(|spec| info(spec, reply));
        }
        TableCommand::Command | TableCommand::Info => {
            reply.array(args.len());
            named.for_each(|spec| match spec {
                Some(spec) => info(spec, reply),
                None => reply.null(),
            });
        }
        TableCommand::Docs if args.is_empty() => docs(top_level().collect(), reply),
        TableCommand::Docs => docs(named.flatten().collect(), reply),
        TableCommand::GetKeys => reply.bulks(keys_in(args.rest())?.iter().map(|(key, _)| key)),
        TableCommand::GetKeysAndFlags => {
            let keys = keys_in(args.rest())?;
            reply.array(keys.len());
            for (key, flags) in keys {
                reply.array(2);
                reply.bulk(key);
                statuses(key_flag_names(flags), reply);
            }
        }
        TableCommand::Help => help(Command::Table(TableCommand::Command), reply),
        TableCommand::List => list(args, reply)?,
    }
    Ok(())
}

/// Lists a container's subcommands, for its `HELP`.
pub fn help(container: Command, reply: &mut Reply) {
    let container = container.spec();
    let subcommands = subcommands(container);
    reply.array(1 + 2 * subcommands.len());
    reply.status(&format!(
        "{} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:",
        container.name.to_uppercase()
    ));
    for subcommand in subcommands {
        reply.status(&subcommand.name[container.name.len() + 1..].to_uppercase());
        reply.status(&format!("    {}", subcommand.summary));
    }
}

fn list(mut args: Args<'_>, reply: &mut Reply) -> Result<(), CommandError> {
    let mut specs: Vec<_> = Command::specs().collect();
    if args.accept("FILTERBY") {
        let (kind, wanted) = (args.keyword(), args.bytes()?.to_ascii_lowercase());
        match kind.as_deref() {
            Some(b"MODULE") => specs.clear(),
            Some(b"ACLCAT") => specs.retain(|spec| spec.categories().any(|name| name.as_bytes() == wanted)),
            Some(b"PATTERN") => {
                let pattern = glob::Pattern::checked(&wanted)?;
                specs.retain(|spec| pattern.matches(spec.name.as_bytes()));
            }
            _ => return Err(CommandError::Syntax),
        }
    }
    args.finish()?;
    reply.bulks(specs.iter().map(|spec| spec.name));
    Ok(())
}

fn keys_in<'a>(request: &[&'a [u8]]) -> Result<Vec<(&'a [u8], KeyFlags)>, ServerError> {
    let (spec, has_right_arity) = match resolve(request) {
        Ok(spec) => (spec, true),
        Err(CommandError::Arity(name)) if let Some(spec) = find(name.as_bytes()) => (spec, false),
        Err(_) => return Err(ServerError::GetKeysCommand),
    };
    if spec.keys.iter().all(|keys| keys.flags.contains(KeyFlags::NOT_KEY)) {
        return Err(ServerError::GetKeysKeyless);
    }
    if !has_right_arity {
        return Err(ServerError::GetKeysArity);
    }
    let keys = spec.key_positions(request).map(|(at, flags)| (request[at], spec.narrowed(flags, request)));
    match keys.collect::<Vec<_>>() {
        keys if keys.is_empty() && !spec.is(Flags::NO_MANDATORY_KEYS) => Err(ServerError::GetKeysArguments),
        keys => Ok(keys),
    }
}

fn docs(specs: Vec<&Spec>, reply: &mut Reply) {
    reply.map(specs.len());
    for spec in specs {
        let subcommands = subcommands(spec);
        reply.bulk(spec.name);
        reply.map(2 + usize::from(!subcommands.is_empty()));
        for word in ["summary", spec.summary, "group", group_name(spec.group)] {
            reply.bulk(word);
        }
        if !subcommands.is_empty() {
            reply.bulk("subcommands");
            docs(subcommands.iter().collect(), reply);
        }
    }
}

fn info(spec: &Spec, reply: &mut Reply) {
    let (range, has_other_keys) = leading_range(spec.keys);
    let flags = BEHAVIOURS.iter().filter(|(flag, _)| spec.is(*flag)).map(|&(_, name)| name);
    let tips: Vec<_> = TIPS.iter().filter(|(flag, _)| spec.is(*flag)).map(|&(_, tip)| tip).collect();
    reply.array(10);
    reply.bulk(spec.name);
    reply.integer(spec.arity.into());
    statuses(flags.chain(has_other_keys.then_some("movablekeys")), reply);
    range.into_iter().for_each(|position| reply.integer(position));
    statuses(spec.categories().map(|name| format!("@{name}")), reply);
    reply.set(tips.len());
    tips.iter().for_each(|tip| reply.bulk(tip));
    reply.set(spec.keys.len());
    spec.keys.iter().for_each(|keys| key_spec(keys, reply));
    match subcommands(spec) {
        [] => reply.set(0),
        subcommands => {
            reply.array(subcommands.len());
            subcommands.iter().for_each(|subcommand| info(subcommand, reply));
        }
    }
}

/// The first key, last key and step that older clients go by, and whether those leave keys out.
fn leading_range(specs: &[KeySpec]) -> ([i64; 3], bool) {
    let (mut merged, mut has_others) = (None::<[i64; 3]>, false);
    for keys in specs {
        let (Begin::Index(first), Find::Range { last, step }) = (keys.begin, keys.find) else {
            has_others = true;
            continue;
        };
        let [first, last, step] = [i64::from(first), last.into(), step.into()];
        let last = if last < 0 { last } else { first + last };
        match merged {
            None => merged = Some([first, last, step]),
            Some([start, end, 1]) if step == 1 && first == end + 1 => merged = Some([start, last, 1]),
            Some(_) => has_others = true,
        }
        has_others |= keys.flags.contains(KeyFlags::INCOMPLETE);
    }
    (merged.unwrap_or_default(), has_others)
}

fn key_spec(keys: &KeySpec, reply: &mut Reply) {
    reply.map(3);
    reply.bulk("flags");
    statuses(key_flag_names(keys.flags), reply);
    reply.bulk("begin_search");
    match keys.begin {
        Begin::Index(index) => search("index", &[("index", index.into())], reply),
        Begin::Unknown => search("unknown", &[], reply),
        Begin::Keyword { keyword, start_from } => {
            reply.map(2);
            ["type", "keyword", "spec"].iter().for_each(|word| reply.bulk(word));
            reply.map(2);
            ["keyword", keyword, "startfrom"].iter().for_each(|word| reply.bulk(word));
            reply.count(start_from.into());
        }
    }
    reply.bulk("find_keys");
    match keys.find {
        Find::Range { last, step } => {
            search("range", &[("lastkey", last.into()), ("keystep", step.into()), ("limit", 0)], reply);
        }
        Find::Share { limit } => {
            search("range", &[("lastkey", -1), ("keystep", 1), ("limit", limit.into())], reply)
        }
        Find::Patterns | Find::SortTarget => search("unknown", &[], reply),
        Find::Counted { step } => {
            search("keynum", &[("keynumidx", 0), ("firstkey", 1), ("keystep", step.into())], reply)
        }
    }
}

fn search(kind: &str, parameters: &[(&str, i64)], reply: &mut Reply) {
    reply.map(2);
    ["type", kind, "spec"].iter().for_each(|word| reply.bulk(word));
    reply.map(parameters.len());
    for &(name, value) in parameters {
        reply.bulk(name);
        reply.integer(value);
    }
}

fn statuses(names: impl Iterator<Item = impl AsRef<str>>, reply: &mut Reply) {
    let names: Vec<_> = names.collect();
    reply.set(names.len());
    names.iter().for_each(|name| reply.status(name.as_ref()));
}

fn key_flag_names(flags: KeyFlags) -> impl Iterator<Item = String> {
    // The four kinds of access are abbreviations, and stay in capitals.
    flags.iter_names().map(|(name, _)| if name.len() == 2 { name.into() } else { name.to_lowercase() })
}

fn group_name(group: Group) -> &'static str {
    match group {
        Group::Bitmap => "bitmap",
        Group::Cache => "cache",
        Group::Cluster => "cluster",
        Group::Connection => "connection",
        Group::Filter => "filter",
        Group::Generic => "generic",
        Group::Geo => "geo",
        Group::Hash => "hash",
        Group::HyperLogLog => "hyperloglog",
        Group::List => "list",
        Group::Lock => "lock",
        Group::PubSub => "pubsub",
        Group::Scripting => "scripting",
        Group::Server => "server",
        Group::Set => "set",
        Group::SortedSet => "sorted-set",
        Group::Stream => "stream",
        Group::String => "string",
        Group::Transactions => "transactions",
    }
}

const BEHAVIOURS: &[(Flags, &str)] = &[
    (Flags::WRITE, "write"),
    (Flags::READONLY, "readonly"),
    (Flags::DENYOOM, "denyoom"),
    (Flags::ADMIN, "admin"),
    (Flags::PUBSUB, "pubsub"),
    (Flags::NOSCRIPT, "noscript"),
    (Flags::BLOCKING, "blocking"),
    (Flags::LOADING, "loading"),
    (Flags::STALE, "stale"),
    (Flags::SKIP_MONITOR, "skip_monitor"),
    (Flags::SKIP_SLOWLOG, "skip_slowlog"),
    (Flags::FAST, "fast"),
    (Flags::NO_AUTH, "no_auth"),
    (Flags::NO_MANDATORY_KEYS, "no_mandatory_keys"),
    (Flags::NO_ASYNC_LOADING, "no_async_loading"),
    (Flags::NO_MULTI, "no_multi"),
    (Flags::ALLOW_BUSY, "allow_busy"),
];

const TIPS: &[(Flags, &str)] = &[
    (Flags::NONDETERMINISTIC, "nondeterministic_output"),
    (Flags::MULTI_SHARD, "request_policy:multi_shard"),
    (Flags::ALL_SHARDS, "request_policy:all_shards"),
    (Flags::ALL_NODES, "request_policy:all_nodes"),
    (Flags::SPECIAL_REQUEST, "request_policy:special"),
    (Flags::AGG_SUM, "response_policy:agg_sum"),
    (Flags::AGG_MIN, "response_policy:agg_min"),
    (Flags::AGG_LOGICAL_AND, "response_policy:agg_logical_and"),
    (Flags::ALL_SUCCEEDED, "response_policy:all_succeeded"),
    (Flags::ONE_SUCCEEDED, "response_policy:one_succeeded"),
    (Flags::SPECIAL_RESPONSE, "response_policy:special"),
    (Flags::UNORDERED, "nondeterministic_output_order"),
];
