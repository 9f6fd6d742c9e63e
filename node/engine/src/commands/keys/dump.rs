//! `DUMP` and `RESTORE`.

use levee_common::command::{Args, CommandError, Excerpt, KeysError};
use levee_common::resp::Reply;

use crate::commands::deadline::{self, TimeUnit};
use crate::commands::{Digits, Outcome};
use crate::rdb::DecodeError;
use crate::rdb::payload::{self, Payload};
use crate::store::{AccessHint, Entry, Event, EventClass, OpenKey, Store};

const RESTORE: Event = Event(EventClass::GENERIC, "restore");

pub fn dump(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply.bulk_or_null(store.get(args.bytes()?).map(payload::of_value).as_deref());
    Ok(())
}

/// Stores an entry that no other command could make again, and logs it as a `RESTORE`.
pub fn put_logged_whole(key: &mut OpenKey<'_>, entry: Entry, event: Event) {
    let logged = key.is_logged().then(|| (payload::of_value(&entry), entry.deadline().unwrap_or_default()));
    key.put(entry);
    key.changed(event);
    if let Some((bytes, deadline)) = logged {
        key.log_instead(&[
            b"RESTORE",
            key.key(),
            Digits::new().of(deadline.0),
            &bytes,
            b"REPLACE",
            b"ABSTTL",
        ]);
    }
}

struct Options {
    replaces: bool,
    unit: TimeUnit,
    hint: Option<AccessHint>,
}

impl Options {
    fn parse(mut args: Args<'_>) -> Result<Self, CommandError> {
        let mut options = Self { replaces: false, unit: TimeUnit::Millis, hint: None };
        while let Some(option) = args.keyword() {
            match &*option {
                b"REPLACE" => options.replaces = true,
                b"ABSTTL" => options.unit = TimeUnit::UnixMillis,
                b"IDLETIME" if !matches!(options.hint, Some(AccessHint::Frequency(_))) => {
                    let seconds = u64::try_from(args.parse::<i64>()?).map_err(|_| KeysError::IdleTime)?;
                    options.hint = Some(AccessHint::IdleSeconds(seconds.try_into().unwrap_or(u32::MAX)));
                }
                b"FREQ" if !matches!(options.hint, Some(AccessHint::IdleSeconds(_))) => {
                    let frequency = args.parse::<i64>()?.try_into().map_err(|_| KeysError::Frequency)?;
                    options.hint = Some(AccessHint::Frequency(frequency));
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(options)
    }
}

pub fn restore(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (name, ttl, bytes) = (args.bytes()?, args.parse::<i64>(), args.bytes()?);
    let (options, limits) = (Options::parse(args)?, store.limits);
    let present = store.present();
    let mut key = store.open(name);
    if key.exists() && !options.replaces {
        return Err(KeysError::Busy.into());
    }
    let (ttl @ 0.., now) = (ttl?, key.now()) else { return Err(KeysError::NegativeTtl.into()) };
    let payload = Payload::verify(bytes).ok_or(KeysError::PayloadSeal)?;
    let deadline = options.unit.deadline(ttl, present);
    let entry = payload.value(name, deadline.filter(|_| ttl > 0), limits).map_err(refusal)?;
    let deadline = deadline.ok_or(CommandError::ExpireTime("restore"))?;
    if ttl > 0 && deadline <= now {
        deadline::delete_as_overdue(&mut key);
    } else {
        key.remove();
        key.note_fence(entry.last_fence());
        key.put(entry);
        key.take_hint(options.hint);
        key.changed(RESTORE);
        if ttl > 0 {
            let (mut time, mut figure) = (Digits::new(), Digits::new());
            let mut words = vec![&b"RESTORE"[..], name, time.of(deadline.0), bytes, b"REPLACE", b"ABSTTL"];
            match options.hint {
                Some(AccessHint::IdleSeconds(idle)) => words.extend([&b"IDLETIME"[..], figure.of(idle)]),
                Some(AccessHint::Frequency(uses)) => words.extend([&b"FREQ"[..], figure.of(uses)]),
                None => {}
            }
            key.log_instead(&words);
        }
    }
    reply.ok();
    Ok(())
}

fn refusal(error: DecodeError) -> KeysError {
    match error {
        DecodeError::Unsupported(missing) => {
            KeysError::PayloadType(Excerpt::whole(missing.to_string().as_bytes()))
        }
        _ => KeysError::PayloadData,
    }
}
