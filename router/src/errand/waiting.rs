//! Commands that wait. Each does so on its client's own link, and waits on at the next master.

use std::time::Duration;

use levee_common::command::{CacheCommand, Command, StreamCommand, timeout_word};
use levee_common::resp::Value;

use super::calls::{Call, encode};
use super::{Errand, Outcome};
use crate::encoded::integer_in;
use crate::error::Failure;
use crate::outage::{Loss, Receipt};
use crate::serve::Request;

impl Errand {
    pub async fn wait(&self, Request { spec, words, .. }: Request<'_>, call: Call<'_>) -> Outcome {
        let timeout =
            timeout_word(spec, words).and_then(|(at, unit)| Some((at, unit, unit.parse(words[at]).ok()?)));
        // The node names the fault.
        let Some((at, unit, millis)) = timeout else { return self.call(call.patiently()).await };
        let began = self.with(|shared, _| shared.now)?;
        let (key, mut words) =
            (spec.keys_of(words).next(), Vec::from_iter(words.iter().map(|word| word.to_vec())));
        match spec.command {
            // Nearly all are hits, which need no connection of their own.
            Command::Cache(CacheCommand::Get) => {
                let hasty = encode(&[&words[..at - 1], &words[at + 1..]].concat());
                let reply = self.call(Call { request: &hasty, ..call }).await?;
                if !reply.starts_with(b"*3\r\n$4\r\nbusy\r\n") {
                    return Ok(reply);
                }
            }
            Command::Stream(StreamCommand::Read) => {
                let borrowed = Vec::from_iter(words.iter().map(Vec::as_slice));
                let keys = Vec::from_iter(spec.key_positions(&borrowed).map(|(at, _)| at));
                for &key in &keys {
                    if words[key + keys.len()] == b"$" {
                        words[key + keys.len()] = self.last_id(&words[key], call).await?;
                    }
                }
            }
            _ => {}
        }
        let mut is_first = true;
        let reply = self.persist(async || {
            let node = self.route(call.terms).await?;
            let (now, has_hung_up) = self.with(|shared, client| (shared.now, client.session.has_hung_up))?;
            if !std::mem::take(&mut is_first) && has_hung_up {
                return Err(Failure::Gone.into());
            }
            if millis > 0 && now > began {
                let left = Duration::from_millis(millis.unsigned_abs()).saturating_sub(now - began);
                words[at] = unit.format(left.as_micros().div_ceil(1000).max(1) as u64).into();
            }
            match (self.send(node, Call { request: &encode(&words), ..call.patiently() }).await, key) {
                (Err(Loss::Uncertain(failure, Some(receipt))), Some(key)) => {
                    let took_nothing =
                        self.persist(async || self.reclaim(receipt, key, call).await).await.unwrap_or(false);
                    Err(if took_nothing { Loss::Harmless(failure) } else { Loss::Final(failure) })
                }
                (response, _) => response,
            }
        });
        Ok(reply.await?)
    }

    /// Whether a wait whose link was lost is certain to have taken nothing.
    async fn reclaim(&self, receipt: Receipt, key: &[u8], call: Call<'_>) -> Result<bool, Loss> {
        let node = self.route(call.terms).await?;
        let doubt = receipt.deaf_for + (self.with(|shared, _| shared.now)? - receipt.lost_at);
        let numbers = [receipt.number.to_string(), (doubt.as_secs() + 1).to_string()];
        let request = encode(&[b"RELAY", &b"RECLAIM"[..], key, numbers[0].as_bytes(), numbers[1].as_bytes()]);
        let reply =
            self.send(node, Call { database: call.database, ..Call::new(&request, call.terms.slot) }).await?;
        Ok(integer_in(&reply) == Some(1))
    }

    /// What `$` means now. At another master it would pass over the entries added meanwhile.
    async fn last_id(&self, key: &[u8], call: Call<'_>) -> Outcome {
        let request = encode(&[b"XREVRANGE", key, b"+", b"-", b"COUNT", b"1"]);
        let reply = self.on_own_account().call(Call { request: &request, ..call }).await?;
        let entries = Value::decode(&reply).ok().flatten().map(|(entries, _)| entries);
        Ok(match entries.as_ref().and_then(|entries| entries.items()?.first()?.items()) {
            Some([Value::Bulk(id), ..]) => id.to_vec(),
            _ => b"0-0".to_vec(),
        })
    }
}
