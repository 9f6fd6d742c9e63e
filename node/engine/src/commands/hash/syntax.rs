//! The arguments of the commands that list their fields as `FIELDS count field ...`.

use levee_common::command::{Args, CommandError, Excerpt, HashError, Keyword};
use levee_common::number::parse_integer;

use crate::UnixMillis;
use crate::commands::Outcome;
use crate::commands::deadline::TimeUnit;
use crate::value::hash::Field;

type Words<'a> = &'a [&'a [u8]];

/// A list that is all there is after the key.
pub fn only_fields(mut args: Args<'_>) -> Result<Words<'_>, CommandError> {
    if !args.accept("FIELDS") {
        return Err(HashError::FieldsMisplaced.into());
    }
    match parse_integer(args.bytes()?) {
        Some(count) if count == args.len() as i64 => Ok(args.rest()),
        Some(1..) => Err(HashError::CountMismatch.into()),
        _ => Err(HashError::CountNotPositive.into()),
    }
}

/// Reads a list with `list`, and leaves the options on either side of it to `option`.
fn fields_among_options<'a>(
    mut args: Args<'a>,
    list: impl Fn(&mut Args<'a>) -> Result<Words<'a>, CommandError>,
    mut option: impl FnMut(Keyword<'a>, &mut Args<'a>) -> Outcome,
) -> Result<Words<'a>, CommandError> {
    let mut fields = None;
    while let Some(keyword) = args.keyword() {
        match &*keyword {
            b"FIELDS" if fields.is_some() => return Err(HashError::FieldsRepeated.into()),
            b"FIELDS" => fields = Some(list(&mut args)?),
            _ => option(keyword, &mut args)?,
        }
    }
    Ok(fields.ok_or(HashError::FieldsMissing)?)
}

fn counted<'a>(
    args: &mut Args<'a>,
    words_each: usize,
    bad_count: HashError,
) -> Result<Words<'a>, CommandError> {
    let count = parse_integer(args.bytes()?).filter(|count| (1..=i32::MAX.into()).contains(count));
    Ok(args.several(count.ok_or(bad_count)? as usize * words_each).ok_or(HashError::TooFewFields)?)
}

fn unknown(option: &Keyword<'_>) -> CommandError {
    HashError::UnknownArgument(Excerpt::whole(option.raw)).into()
}

fn deadline(
    args: &mut Args<'_>,
    unit: TimeUnit,
    now: UnixMillis,
    command: &'static str,
) -> Result<UnixMillis, CommandError> {
    let amount @ 0.. = args.parse::<i64>()? else { return Err(HashError::NegativeTime.into()) };
    // Valkey's log and stream may have later ones, and the last serves as well.
    let is_replay = now == UnixMillis::default();
    let deadline =
        unit.deadline(amount, now).filter(|&deadline| deadline <= Field::LAST_DEADLINE || is_replay);
    Ok(deadline.ok_or(CommandError::ExpireTime(command))?.min(Field::LAST_DEADLINE))
}

/// Which fields may take a new deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    HasNone,
    HasOne,
    Later,
    Earlier,
}

impl Condition {
    pub fn allows(self, old: Option<UnixMillis>, new: UnixMillis) -> bool {
        match self {
            Self::HasNone => old.is_none(),
            Self::HasOne => old.is_some(),
            Self::Later => old.is_some_and(|old| new > old),
            Self::Earlier => old.is_none_or(|old| new < old),
        }
    }
}

/// The arguments of `HEXPIRE` and its like.
pub struct Expire<'a> {
    pub deadline: UnixMillis,
    pub condition: Option<Condition>,
    pub names: Words<'a>,
}

impl<'a> Expire<'a> {
    pub fn parse(
        mut args: Args<'a>,
        unit: TimeUnit,
        now: UnixMillis,
        command: &'static str,
    ) -> Result<Self, CommandError> {
        let (deadline, mut condition, mut conflicts) =
            (deadline(&mut args, unit, now, command)?, None, false);
        let list = |args: &mut Args<'a>| match args.len() {
            ..2 => Err(HashError::FieldsEmpty.into()),
            _ => counted(args, 1, HashError::CountNotAboveZero),
        };
        let names = fields_among_options(args, list, |option, _| {
            let given = match &*option {
                b"NX" => Condition::HasNone,
                b"XX" => Condition::HasOne,
                b"GT" => Condition::Later,
                b"LT" => Condition::Earlier,
                _ => return Err(unknown(&option)),
            };
            conflicts |= condition.replace(given).is_some_and(|earlier| earlier != given);
            Ok(())
        })?;
        if conflicts {
            Err(HashError::SeveralConditions.into())
        } else {
            Ok(Self { deadline, condition, names })
        }
    }
}

/// What becomes of the deadlines of the fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    Keep,
    Persist,
    Until(UnixMillis),
}

/// The arguments of `HGETEX` and `HSETEX`.
pub struct Access<'a> {
    pub lifetime: Lifetime,
    /// Whether all the fields must exist, or none may.
    pub must_exist: Option<bool>,
    /// For `HSETEX`, names and values in turn.
    pub words: Words<'a>,
}

impl<'a> Access<'a> {
    pub fn parse(args: Args<'a>, sets_values: bool, now: UnixMillis) -> Result<Self, CommandError> {
        let (command, words_each, by_default, (other_word, other)) = match sets_values {
            true => ("hsetex", 2, Lifetime::Persist, ("KEEPTTL", Lifetime::Keep)),
            false => ("hgetex", 1, Lifetime::Keep, ("PERSIST", Lifetime::Persist)),
        };
        let (mut lifetime, mut must_exist) = (None, None);
        let list = |args: &mut Args<'a>| match args.len() {
            0 => Err(CommandError::Arity(command)),
            _ => counted(args, words_each, HashError::CountInvalid),
        };
        let words = fields_among_options(args, list, |option, args| {
            match (TimeUnit::of_option(&option), &*option) {
                (None, word @ (b"FNX" | b"FXX")) if sets_values => {
                    if must_exist.replace(word == b"FXX").is_some() {
                        return Err(HashError::SeveralFieldConditions.into());
                    }
                }
                (None, word) if word != other_word.as_bytes() => return Err(unknown(&option)),
                // Valkey logs an option that was repeated, and the last one counts.
                _ if lifetime.is_some() && now != UnixMillis::default() => {
                    return Err(HashError::SeveralExpiries(other_word).into());
                }
                (None, _) => lifetime = Some(other),
                (Some(_), _) if args.is_empty() => return Err(HashError::MissingTime.into()),
                (Some(unit), _) => lifetime = Some(Lifetime::Until(deadline(args, unit, now, command)?)),
            }
            Ok(())
        })?;
        Ok(Self { lifetime: lifetime.unwrap_or(by_default), must_exist, words })
    }
}
