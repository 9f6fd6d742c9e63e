//! `SORT` and `SORT_RO`.

mod options;
mod pattern;

use std::cmp::Ordering;
use std::ops::Range;

use levee_common::command::{CommandError, KeysError};
use levee_common::number::parse_double;
use levee_common::resp::{MAX_BULK_LEN, Reply};

use self::options::Options;
use self::pattern::Pattern;
use crate::commands::Outcome;
use crate::context::{Call, Context, Nesting};
use crate::store::{Entry, Event, EventClass, Store};
use crate::value::Type;
use crate::value::list::{ChunkLimit, End, List};

/// About how many bytes of a stored result go into one logged command.
const LOGGED_PIECE: usize = 64 << 10;
/// About what a value takes in a reply or a request, beyond its bytes.
const FRAMING: usize = 8;

pub fn run(cx: &mut Context<'_>, may_store: bool, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    let may_use_patterns = cx.client().login.user().may_read_any_key(call.spec, call.request);
    let (store, key) = (&mut cx.engine.store, args.bytes()?);
    // A numbered database lives whole on one shard, so there any pattern will do.
    let slot = (cx.engine.cluster.is_some() && store.selected() == 0).then(|| store.slot());
    let mut options = Options::parse(args, may_store, may_use_patterns, slot)?;
    let source = store.get(key);
    // A set's own order differs from one copy to the next, so nothing that is kept may depend on it.
    let may_be_kept = options.target.is_some() || cx.nesting == Nesting::Inner;
    if options.by.is_none() && may_be_kept && source.is_some_and(|entry| entry.value_type() == Type::Set) {
        (options.by, options.is_alphabetic) = (Some(Pattern::Element), true);
    }
    let copies = source.map(|entry| Copies::of(entry, &options)).transpose()?.unwrap_or_default();
    let mut elements = copies.elements();
    if let Some(by) = options.by {
        elements = sorted(store, &elements, by, &options)?;
    }
    let limit = ChunkLimit::of(&store.limits);
    let most_bytes = if options.target.is_some() { MAX_BULK_LEN } else { MAX_BULK_LEN.min(reply.limit) };
    let values = fetch(store, &elements, &options.gets, most_bytes)?;
    match options.target {
        None => {
            reply.array(values.len());
            values.into_iter().for_each(|value| reply.bulk_or_null(value));
        }
        Some(target) => {
            reply.count(values.len());
            let mut result = Entry::empty_list(target);
            let mut list = result.list_mut(limit)?;
            values.into_iter().for_each(|value| list.push(End::Back, value.unwrap_or_default()));
            keep(store, target, result)?;
        }
    }
    Ok(())
}

/// Elements copied out of the keyspace, which looking up patterns may change.
#[derive(Default)]
struct Copies {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl Copies {
    /// Every element or, if they are not to be sorted, just those of the result.
    fn of(entry: &Entry, options: &Options<'_>) -> Result<Self, CommandError> {
        let wanted = |len| if options.by.is_some() { 0..len } else { options.window(len) };
        let is_backwards = options.by.is_none() && options.is_descending;
        let mut copies = Self::default();
        if let Ok(list) = entry.list() {
            let (wanted, from) = (wanted(list.len()), if is_backwards { End::Back } else { End::Front });
            list.walk(from, wanted.start).take(wanted.len()).for_each(|element| copies.push(element));
        } else if let Ok(set) = entry.set() {
            let wanted = wanted(set.len());
            set.iter().take(wanted.end).skip(wanted.start).for_each(|member| copies.push(&member));
        } else {
            let set = entry.sorted_set()?;
            let (wanted, len) = (wanted(set.len()), set.len());
            if is_backwards {
                set.range(len - wanted.end..len - wanted.start)
                    .rev()
                    .for_each(|scored| copies.push(scored.member));
            } else {
                set.range(wanted).for_each(|scored| copies.push(scored.member));
            }
        }
        Ok(copies)
    }

    fn push(&mut self, element: &[u8]) {
        self.spans.push(self.bytes.len()..self.bytes.len() + element.len());
        self.bytes.extend_from_slice(element);
    }

    fn elements(&self) -> Vec<&[u8]> {
        self.spans.iter().map(|span| &self.bytes[span.clone()]).collect()
    }
}

/// The elements of the result, in order.
fn sorted<'e>(
    store: &mut Store,
    elements: &[&'e [u8]],
    by: Pattern<'_>,
    options: &Options<'_>,
) -> Result<Vec<&'e [u8]>, KeysError> {
    let (mut key, window) = (Vec::new(), options.window(elements.len()));
    elements.iter().for_each(|element| by.touch(store, element, &mut key));
    let weights = elements.iter().map(|&element| by.value(store, element, &mut key));
    let directed = |order: Ordering| if options.is_descending { order.reverse() } else { order };
    if options.is_alphabetic {
        let mut items: Vec<_> = weights.zip(0..).collect();
        let chosen = select(&mut items, window, |a, b| directed(a.0.cmp(&b.0)).then(a.1.cmp(&b.1)));
        return Ok(chosen.iter().map(|&(_, index): &(_, usize)| elements[index]).collect());
    }
    // Adding zero makes -0 equal to 0.
    let numbers = weights.map(|weight| Some(weight.map_or(Some(0.0), parse_double)? + 0.0));
    let items = numbers.zip(elements).map(|(number, &element)| Some((number?, element)));
    let mut items: Vec<(f64, _)> = items.collect::<Option<_>>().ok_or(KeysError::SortWeight)?;
    let chosen = select(&mut items, window, |a, b| directed(a.0.total_cmp(&b.0).then_with(|| a.1.cmp(b.1))));
    Ok(chosen.iter().map(|&(_, element)| element).collect())
}

/// The items that would be in the window if all were sorted. The others cost only linear time.
fn select<T>(items: &mut [T], window: Range<usize>, order: impl Fn(&T, &T) -> Ordering) -> &[T] {
    if window.end < items.len() {
        items.select_nth_unstable_by(window.end, &order);
    }
    if window.start > 0 && !window.is_empty() {
        items[..window.end].select_nth_unstable_by(window.start, &order);
    }
    items[window.clone()].sort_unstable_by(order);
    &items[window]
}

/// What each pattern names for each element. Patterns multiply the size, so with any it has a limit.
fn fetch<'v>(
    store: &'v mut Store,
    elements: &[&'v [u8]],
    patterns: &[Pattern<'_>],
    most_bytes: usize,
) -> Result<Vec<Option<&'v [u8]>>, KeysError> {
    let limit = if matches!(patterns, [Pattern::Element]) { usize::MAX } else { most_bytes };
    let mut room =
        limit.checked_sub(elements.len() * patterns.len() * FRAMING).ok_or(KeysError::SortTooLarge)?;
    let pairs =
        || elements.iter().flat_map(|&element| patterns.iter().map(move |&pattern| (pattern, element)));
    let mut key = Vec::new();
    pairs().for_each(|(pattern, element)| pattern.touch(store, element, &mut key));
    let store = &*store;
    let values = pairs().map(|(pattern, element)| {
        let value = pattern.value(store, element, &mut key);
        room = room.checked_sub(value.map_or(0, <[u8]>::len)).ok_or(KeysError::SortTooLarge)?;
        Ok(value)
    });
    values.collect()
}

fn keep(store: &mut Store, target: &[u8], result: Entry) -> Outcome {
    let (mut key, list) = (store.open(target), result.list()?);
    if !key.exists() && list.is_empty() {
        return Ok(());
    }
    // The result is logged, because it may depend on the order of a set and on which fields have expired.
    key.log_instead(&[b"DEL", target]);
    if list.is_empty() {
        key.delete();
        return Ok(());
    }
    if key.is_logged() {
        as_pushes(target, list, |command| key.log_instead(command));
    }
    key.put(result);
    key.changed(Event(EventClass::LIST, "sortstore"));
    Ok(())
}

fn as_pushes(key: &[u8], list: List<'_>, mut emit: impl FnMut(&[&[u8]])) {
    let (mut command, mut size) = (vec![b"RPUSH", key], 0);
    for (element, count) in list.iter().zip(1..) {
        command.push(element);
        size += element.len() + FRAMING;
        if size >= LOGGED_PIECE || count == list.len() {
            emit(&command);
            command.truncate(2);
            size = 0;
        }
    }
}
