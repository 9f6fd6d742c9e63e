//! What the commands on hashes and sets share: working through named members, and replying with random ones.

use levee_common::command::{Args, CommandError, FromArg, SetError};
use levee_common::resp::{MAX_BULK_LEN, Reply};

use crate::store::HANDFUL;
use crate::value::Population;

/// The items in handfuls, each with the part of it that is worth prefetching: the request's batch has seen to
/// the first.
#[inline(always)]
pub fn handfuls<T>(items: &[T]) -> impl Iterator<Item = (&[T], Option<&[T]>)> {
    items.chunks(HANDFUL).enumerate().map(|(index, handful)| (handful, (index > 0).then_some(handful)))
}

/// How many random picks are wanted. A negative number allows the same one to come up again.
#[derive(Clone, Copy)]
pub struct Picks {
    pub count: usize,
    may_repeat: bool,
}

impl FromArg<'_> for Picks {
    fn take(args: &mut Args<'_>) -> Result<Self, CommandError> {
        match args.parse()? {
            i64::MIN => Err(CommandError::OutOfRange(-i64::MAX, i64::MAX)),
            count => Ok(Self { count: count.unsigned_abs() as usize, may_repeat: count < 0 }),
        }
    }
}

impl Picks {
    /// Replies with an array, in which `write` adds `items_per_pick` items for each pick.
    pub fn reply<P: Population>(
        self,
        population: P,
        random: &mut fastrand::Rng,
        items_per_pick: usize,
        reply: &mut Reply,
        write: impl Fn(&mut Reply, P::Element),
    ) -> Result<(), SetError> {
        let (header, start, mut picked) = (reply.defer(), reply.bytes.len(), 0);
        if self.may_repeat {
            let most = MAX_BULK_LEN.min(reply.limit);
            for element in population.pick_repeatedly(self.count, random) {
                write(reply, element);
                picked += 1;
                // Judged by the picks so far, so that an enormous count fails before it has cost much.
                let size = reply.bytes.len() - start;
                if size > most || size > 1 << 20 && size / picked > most / self.count {
                    return Err(SetError::TooManyPicks);
                }
            }
        } else {
            population.pick_distinct(self.count, random, |element| {
                write(reply, element);
                picked += 1;
            });
        }
        reply.finish_array(header, picked * items_per_pick);
        Ok(())
    }
}
