//! Listing keys.

use std::ops::Range;

use levee_common::command::{Args, CommandError, KeysError};
use levee_common::glob::Pattern;
use levee_common::resp::Reply;
use levee_common::scan::ClusterCursor;
use levee_common::slot::Slot;

use crate::client::Mode;
use crate::commands::Outcome;
use crate::commands::scan::{ScanCursor, ScanOptions, reply_page};
use crate::context::{Context, Nesting};
use crate::store::{Position, Store};
use crate::structures::table::Cursor;

const OFFSET_UNIT: u64 = Cursor::END.0 >> ClusterCursor::OFFSET_BITS;

pub fn keys(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let pattern: Pattern<'_> = args.parse()?;
    let live = store.database().iter().filter(|entry| !entry.is_hidden(store.now()));
    let start = reply.defer();
    let len = live.filter(|entry| pattern.lists(entry.key())).map(|entry| reply.bulk(entry.key())).count();
    reply.finish_array(start, len);
    Ok(())
}

pub fn scan(cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let cursor = args.parse()?;
    let (mut type_name, mut lists_markers) = (None, false);
    let options = ScanOptions::parse(args, |option, args| match &*option {
        b"TYPE" => args.bytes().map(|name| type_name = Some(name)),
        b"WITHABSENT" => {
            lists_markers = true;
            Ok(())
        }
        b"NOVALUES" => Err(KeysError::NoValuesOutsideHashScan.into()),
        _ => Err(CommandError::Syntax),
    })?;
    let Stretch { range, epoch } = Stretch::from(cursor, cx)?;
    let (database, now) = (cx.engine.store.database(), cx.engine.store.now());
    reply_page(reply, |reply| {
        let (mut position, mut visited, mut len) = (range.start, 0, 0);
        // A router's cursor is rounded down, and must still advance.
        while position < range.end && (visited < options.count || position.0 - range.start.0 < OFFSET_UNIT) {
            position = database.scan(position, options.count.saturating_sub(visited).max(1), |entry| {
                visited += 1;
                let has_type = |name: &[u8]| name.eq_ignore_ascii_case(entry.value_type().name().as_bytes());
                let is_hidden = if lists_markers { entry.is_expired(now) } else { entry.is_hidden(now) };
                if !is_hidden && options.matches(entry.key()) && type_name.is_none_or(has_type) {
                    reply.bulk(entry.key());
                    len += 1;
                }
            });
        }
        let next = match (position.min(range.end), epoch) {
            (position, _) if position >= database.end() => 0,
            (Position(position), None) => position,
            (Position(position), Some(epoch)) => {
                let slot = Slot::new((position >> Cursor::BITS) as usize).unwrap_or_default();
                ClusterCursor::new(slot, position % Cursor::END.0 / OFFSET_UNIT, epoch).into()
            }
        };
        (next, len)
    });
    Ok(())
}

/// What is left of a scan on this node.
struct Stretch {
    range: Range<Position>,
    /// `None` unless the cursors are a router's.
    epoch: Option<u64>,
}

impl Stretch {
    fn from(cursor: ScanCursor, cx: &Context<'_>) -> Result<Self, CommandError> {
        let (store, is_routed) = (&cx.engine.store, cx.engine.clients[cx.client].mode.contains(Mode::ROUTED));
        let end = store.database().end();
        let Some(cluster) = cx.engine.cluster.as_ref().filter(|_| is_routed) else {
            return Ok(Self { range: Position(cursor.0)..end, epoch: None });
        };
        let (cursor, epoch) = (ClusterCursor::from(cursor), store.changes.effects.position().epoch.0);
        let start_of = |slot: Slot| Position((slot.index() as u64) << Cursor::BITS);
        let start = Position(start_of(cursor.slot).0 + cursor.offset_in(epoch) * OFFSET_UNIT);
        let rest = || Slot::all().skip(cursor.slot.index());
        let range = match cluster.serves(cursor.slot) {
            _ if store.selected() != 0 => start..end,
            true => start..rest().find(|&slot| !cluster.serves(slot)).map_or(end, start_of),
            // A script sees only this node, and passes over the slots of others.
            false if cx.nesting == Nesting::Inner => {
                let next = rest().find(|&slot| cluster.serves(slot)).map_or(end, start_of);
                next..next
            }
            false => return Err(cluster.redirect(cursor.slot)),
        };
        Ok(Self { range, epoch: Some(epoch) })
    }
}
