//! `BF.INFO` and `CF.INFO`.

use levee_common::command::{Args, CommandError, FilterError};
use levee_common::resp::Reply;

use crate::commands::Outcome;
use crate::value::filter::{Design, Filter};

/// What `BF.INFO` is asked for, in the order of its figures.
const BLOOM_OPTIONS: [&[u8]; 5] = [b"CAPACITY", b"SIZE", b"FILTERS", b"ITEMS", b"EXPANSION"];

pub fn describe(filter: &Filter, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let size = ("Size", Some(filter.size() as u64));
    let layers = ("Number of filters", Some(filter.layer_count() as u64));
    let items = ("Number of items inserted", Some(filter.items()));
    let all: &[(&str, Option<u64>)] = match filter.design() {
        Design::Bloom(bloom) => &[
            ("Capacity", Some(bloom.total_capacity(filter.layer_count()))),
            size,
            layers,
            items,
            ("Expansion rate", (bloom.expansion > 0).then_some(bloom.expansion)),
        ],
        Design::Cuckoo(cuckoo) => &[
            size,
            ("Number of buckets", Some(cuckoo.buckets)),
            layers,
            items,
            ("Number of items deleted", Some(filter.deletions())),
            ("Bucket size", Some(cuckoo.bucket_size)),
            ("Expansion rate", Some(cuckoo.expansion)),
            ("Max iterations", Some(cuckoo.max_iterations)),
        ],
    };
    let figures = match args.keyword() {
        _ if !args.is_empty() => return Err(CommandError::Arity("bf.info")),
        Some(option) => {
            let index =
                BLOOM_OPTIONS.iter().position(|name| **name == *option).ok_or(FilterError::UnknownFigure)?;
            &all[index..=index]
        }
        None => all,
    };
    let has_names = figures.len() > 1 || reply.is_resp3();
    if has_names {
        reply.map(figures.len())
    } else {
        reply.array(1)
    }
    for &(name, figure) in figures {
        if has_names {
            reply.status(name);
        }
        match figure {
            Some(figure) => reply.integer(figure as i64),
            None => reply.null(),
        }
    }
    Ok(())
}
