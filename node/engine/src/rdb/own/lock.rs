//! A lock is `is shared | holders`, and then `owner | token | depth | deadline` for each holder.

use std::collections::HashSet;
use std::io::BufRead;

use super::{FieldReader, FieldWriter};
use crate::UnixMillis;
use crate::rdb::{DecodeError, Flaw};
use crate::store::Entry;
use crate::value::Object;
use crate::value::lock::{FencingToken, Holder, Lock, Sharing};

pub fn write(fields: &mut FieldWriter<'_>, entry: &Entry) -> Option<u64> {
    let lock = entry.lock().expect("it is a lock");
    fields.number((lock.sharing() == Sharing::Shared).into());
    fields.number(lock.holders().len() as u64);
    for holder in lock.holders() {
        fields.string(&holder.owner);
        fields.number(holder.token.0);
        fields.number(holder.depth.into());
        fields.number(holder.deadline.0 as u64);
    }
    None
}

pub fn read(fields: &mut FieldReader<'_, impl BufRead>, key: &[u8]) -> Result<Entry, DecodeError> {
    let (sharing, count) = match (fields.number::<u8>()?, fields.number()?) {
        (0, 1) => (Sharing::Exclusive, 1),
        (1, count @ 1..=Lock::MAX_HOLDERS) => (Sharing::Shared, count),
        _ => return Err(Flaw::Range.into()),
    };
    let holders = (0..count).map(|_| read_holder(fields)).collect::<Result<Vec<_>, _>>()?;
    if !holders.is_sorted_by(|earlier, later| earlier.token < later.token) {
        return Err(Flaw::Order.into());
    }
    if holders.iter().map(|holder| &holder.owner).collect::<HashSet<_>>().len() < count {
        return Err(Flaw::Duplicate.into());
    }
    Ok(Entry::boxed(key, Object::Lock(Lock::new(sharing, holders)), None))
}

fn read_holder(fields: &mut FieldReader<'_, impl BufRead>) -> Result<Holder, DecodeError> {
    let holder = Holder {
        owner: fields.string()?.into(),
        token: FencingToken(fields.number()?),
        depth: fields.number()?,
        deadline: UnixMillis(fields.number()?),
    };
    let is_sound =
        holder.owner.len() <= Lock::MAX_OWNER_LEN && holder.token <= FencingToken::MAX && holder.depth > 0;
    if is_sound { Ok(holder) } else { Err(Flaw::Range.into()) }
}
