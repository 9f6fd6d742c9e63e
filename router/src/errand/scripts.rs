//! To a client there is one script cache. So a script that only some shards have is brought to the one that needs it.

use levee_common::resp::Value;
use levee_common::slot::Slot;

use super::Errand;
use super::calls::{Call, encode};
use crate::error::Failure;
use crate::plan;
use crate::serve::Request;

const MAX_KNOWN: usize = 16 << 10;

impl Errand {
    /// Returns false if the request names a script that no shard has.
    pub async fn provide_script(
        &self,
        slot: Slot,
        Request { spec, words, .. }: Request<'_>,
    ) -> Result<bool, Failure> {
        let is_doubtful = self.with(|shared, _| shared.may_lack_script(slot, spec, words))?;
        let Some(digest) = plan::script_digest(spec, words).filter(|_| is_doubtful) else { return Ok(true) };
        let about = |verb: &str| encode(&[b"SCRIPT", verb.as_bytes(), &digest]);
        if self.on_own_account().call(Call::new(&about("EXISTS"), slot)).await? != b"*1\r\n:1\r\n" {
            let replies = self.on_own_account().ask_well_masters(Call::new(&about("SHOW"), slot)).await?;
            let source = replies.iter().find_map(|reply| match Value::decode(reply) {
                Ok(Some((Value::Bulk(source), _))) => Some(source),
                _ => None,
            });
            let Some(source) = source else { return Ok(false) };
            Failure::check(self.load_script(slot, source).await?)?;
        }
        self.with(|shared, _| {
            if shared.known_scripts.len() < MAX_KNOWN {
                shared.known_scripts.insert((shared.routes.owner(slot), digest));
            }
            true
        })
    }

    pub async fn load_script(&self, slot: Slot, source: &[u8]) -> super::Outcome {
        self.on_own_account().call(Call::new(&encode(&[b"SCRIPT", &b"LOAD"[..], source]), slot)).await
    }
}
