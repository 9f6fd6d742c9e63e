//! Setting and reading a key's deadline.

use levee_common::command::{Args, CommandError, Excerpt, KeysError};
use levee_common::resp::Reply;

use crate::UnixMillis;
use crate::commands::Outcome;
use crate::commands::deadline::{TimeUnit, expire_at};
use crate::store::Store;

#[derive(Default)]
struct Conditions {
    nx: bool,
    xx: bool,
    gt: bool,
    lt: bool,
}

impl Conditions {
    fn parse(mut args: Args<'_>) -> Result<Self, KeysError> {
        let mut conditions = Self::default();
        while let Some(option) = args.keyword() {
            match &*option {
                b"NX" => conditions.nx = true,
                b"XX" => conditions.xx = true,
                b"GT" => conditions.gt = true,
                b"LT" => conditions.lt = true,
                _ => return Err(KeysError::ExpireOption(Excerpt::whole(option.raw))),
            }
        }
        match conditions {
            Self { nx: true, xx, gt, lt } if xx || gt || lt => Err(KeysError::NxWithOtherCondition),
            Self { gt: true, lt: true, .. } => Err(KeysError::GtWithLt),
            _ => Ok(conditions),
        }
    }

    fn allow(&self, old: Option<UnixMillis>, new: UnixMillis) -> bool {
        match old {
            None => !self.xx && !self.gt,
            Some(old) => !self.nx && (!self.gt || new > old) && (!self.lt || new < old),
        }
    }
}

pub fn set(
    store: &mut Store,
    unit: TimeUnit,
    name: &'static str,
    mut args: Args<'_>,
    reply: &mut Reply,
) -> Outcome {
    let (key, amount) = (args.bytes()?, args.parse::<i64>());
    let conditions = Conditions::parse(args)?;
    let deadline = unit.deadline(amount?, store.present()).ok_or(CommandError::ExpireTime(name))?;
    let shortened = unit.jitter(store, key, deadline);
    let mut key = store.open(key);
    let allowed = key.exists() && conditions.allow(key.deadline(), deadline);
    if allowed {
        let earliest = key.deadline().filter(|_| conditions.gt).unwrap_or(shortened);
        expire_at(&mut key, shortened.max(earliest));
    }
    reply.flag(allowed);
    Ok(())
}

pub fn get(store: &mut Store, unit: TimeUnit, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let now = store.now();
    reply.integer(match store.inspect(args.bytes()?).map(|entry| entry.deadline()) {
        None => -2,
        Some(None) => -1,
        Some(Some(deadline)) => unit.express(deadline, now),
    });
    Ok(())
}
