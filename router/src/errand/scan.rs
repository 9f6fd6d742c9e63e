//! `SCAN` in database 0. The nodes make the cursors, and each stops where its run of slots does.

use levee_common::command::Args;
use levee_common::resp::Value;
use levee_common::scan::{ClusterCursor, ScanCursor};

use super::calls::{Call, encode};
use super::{Errand, Outcome};
use crate::encoded::{take_length, take_reply};
use crate::error::Failure;
use crate::serve::Request;

const DEFAULT_COUNT: usize = 10;

impl Errand {
    /// Goes on from shard to shard while a page is short, so that a small database is scanned in one call.
    pub async fn scan(&self, request: Request<'_>) -> Outcome {
        let mut cursor = Args::new(&request.words[1..]).parse::<ScanCursor>()?.0;
        let options = &request.words[2..];
        let counts = options.chunks_exact(2).filter(|option| option[0].eq_ignore_ascii_case(b"COUNT"));
        let count = counts.filter_map(|option| str::from_utf8(option[1]).ok()?.parse().ok()).next_back();
        let (mut keys, mut len) = (Vec::new(), 0);
        loop {
            let (digits, slot) = (cursor.to_string(), ClusterCursor::from(ScanCursor(cursor)).slot);
            let step = encode(&[&[b"SCAN", digits.as_bytes()], options].concat());
            let page = Failure::check(self.call(Call::new(&step, slot)).await?)?;
            let (next, more, elements) = read_page(&page).ok_or(Failure::Unmergeable)?;
            keys.extend_from_slice(elements);
            (cursor, len) = (next, len + more);
            let next_slot = ClusterCursor::from(ScanCursor(cursor)).slot;
            let is_elsewhere =
                self.with(|shared, _| shared.routes.owner(next_slot) != shared.routes.owner(slot))?;
            if cursor == 0 || !is_elsewhere || len >= count.unwrap_or(DEFAULT_COUNT) {
                return self.write(|reply| {
                    reply.array(2);
                    reply.bulk_integer(cursor);
                    reply.array(len);
                    reply.bytes.append(&mut keys);
                });
            }
        }
    }
}

/// The next cursor, how many keys there are, and those as they are encoded.
fn read_page(mut page: &[u8]) -> Option<(u64, usize, &[u8])> {
    take_length(&mut page)?;
    let (Value::Bulk(cursor), _) = Value::decode(take_reply(&mut page)?).ok()?? else { return None };
    Some((str::from_utf8(cursor).ok()?.parse().ok()?, take_length(&mut page)?, page))
}
