//! The longest common subsequence of two strings.

use levee_common::command::{Args, CommandError, StringError};
use levee_common::resp::Reply;

use super::string_of;
use crate::commands::Outcome;
use crate::store::Store;

/// A stretch that both strings share: where it starts in each, and its length.
#[derive(Debug, PartialEq)]
struct Run {
    starts: [usize; 2],
    len: usize,
}

pub fn lcs(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let keys = [args.bytes()?, args.bytes()?];
    keys.iter().for_each(|key| _ = store.get(key));
    let [Ok(a), Ok(b)] = keys.map(|key| string_of(store.peek(key)).map(Option::unwrap_or_default)) else {
        return Err(StringError::LcsOfOtherType.into());
    };
    let (mut wants_len, mut wants_runs, mut wants_run_lens, mut min_run_len) = (false, false, false, 0);
    while let Some(option) = args.keyword() {
        match &*option {
            b"LEN" => wants_len = true,
            b"IDX" => wants_runs = true,
            b"WITHMATCHLEN" => wants_run_lens = true,
            b"MINMATCHLEN" => min_run_len = args.parse::<i64>()?.max(0) as usize,
            _ => return Err(CommandError::Syntax),
        }
    }
    if wants_len && wants_runs {
        return Err(StringError::LcsLenWithIdx.into());
    }
    // Redis's limit, which also bounds the time.
    if (a.len() + 1) * (b.len() + 1) > store.limits.string_bytes / 4 {
        return Err(StringError::LcsTooLarge.into());
    }
    let mut runs = shared_runs(a, b);
    let len = runs.iter().map(|run| run.len).sum();
    if wants_runs {
        runs.retain(|run| run.len >= min_run_len);
        reply_runs(&runs, wants_run_lens, len, reply);
    } else if wants_len {
        reply.count(len);
    } else {
        reply.bulk(
            runs.iter().rev().flat_map(|run| &a[run.starts[0]..][..run.len]).copied().collect::<Vec<_>>(),
        );
    }
    Ok(())
}

fn reply_runs(runs: &[Run], with_lens: bool, len: usize, reply: &mut Reply) {
    reply.map(2);
    reply.bulk("matches");
    reply.array(runs.len());
    for run in runs {
        reply.array(2 + usize::from(with_lens));
        for start in run.starts {
            reply.array(2);
            reply.count(start);
            reply.count(start + run.len - 1);
        }
        if with_lens {
            reply.count(run.len);
        }
    }
    reply.bulk("len");
    reply.count(len);
}

/// The runs of one longest subsequence, from the last to the first.
fn shared_runs(a: &[u8], b: &[u8]) -> Vec<Run> {
    // The length for each pair of prefixes. The limit on their product keeps it within 16 bits.
    let width = b.len() + 1;
    let mut lengths = vec![0u16; (a.len() + 1) * width];
    for (i, &from_a) in a.iter().enumerate() {
        let (above, row) = lengths[i * width..][..2 * width].split_at_mut(width);
        let mut left = 0;
        for ((cell, above), &from_b) in row[1..].iter_mut().zip(above.windows(2)).zip(b) {
            left = left.max(above[1]).max(above[0] + u16::from(from_a == from_b));
            *cell = left;
        }
    }
    let (mut runs, mut i, mut j) = (Vec::new(), a.len(), b.len());
    while i > 0 && j > 0 {
        match a[..i].iter().rev().zip(b[..j].iter().rev()).take_while(|(a, b)| a == b).count() {
            0 if lengths[(i - 1) * width + j] > lengths[i * width + j - 1] => i -= 1,
            0 => j -= 1,
            len => {
                (i, j) = (i - len, j - len);
                runs.push(Run { starts: [i, j], len });
            }
        }
    }
    runs
}
