//! Commands that wait. Each does so on its client's own link, and waits on at the next master.

use std::time::Duration;

use levee_common::command::{CacheCommand, Command, StreamCommand, timeout_word};
use levee_common::resp::Value;

use super::calls::{Call, encode};
use super::{Errand, Outcome};
use crate::error::Failure;
use crate::merge::integer_in;
use crate::outage::Loss;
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
            let node = self.route(call.terms.slot).await?;
            let (now, has_hung_up) = self.with(|shared, client| (shared.now, client.session.has_hung_up))?;
            if !std::mem::take(&mut is_first) && has_hung_up {
                return Err(Failure::Gone.into());
            }
            if millis > 0 && now > began {
                let left = Duration::from_millis(millis.unsigned_abs()).saturating_sub(now - began);
                words[at] = unit.format(left.as_micros().div_ceil(1000).max(1) as u64).into();
            }
            match (self.send(node, Call { request: &encode(&words), ..call.patiently() }).await, key) {
                (Err(_), _) if self.with(|_, client| client.session.has_hung_up)? => {
                    Err(Failure::Gone.into())
                }
                (Err(Loss::Uncertain(failure, Some(receipt))), Some(key)) => {
                    let reclaim = encode(&[b"RELAY", &b"RECLAIM"[..], key, receipt.to_string().as_bytes()]);
                    let answer = self
                        .call(Call { database: call.database, ..Call::new(&reclaim, call.terms.slot) })
                        .await;
                    let took_nothing = answer.is_ok_and(|reply| integer_in(&reply) == Some(1));
                    Err(if took_nothing { Loss::Harmless(failure) } else { Loss::Final(failure) })
                }
                (response, _) => response,
            }
        });
        Ok(reply.await?)
    }

    /// What `$` means now. At another master it would pass over the entries added meanwhile.
    async fn last_id(&self, key: &[u8], call: Call<'_>) -> Outcome {
        let request = encode(&[b"XREVRANGE", key, b"+", b"-", b"COUNT", b"1"]);
        let reply = self.call(Call { request: &request, ..call }).await?;
        let entries = Value::decode(&reply).ok().flatten().map(|(entries, _)| entries);
        Ok(match entries.as_ref().and_then(|entries| entries.items()?.first()?.items()) {
            Some([Value::Bulk(id), ..]) => id.to_vec(),
            _ => b"0-0".to_vec(),
        })
    }
}
