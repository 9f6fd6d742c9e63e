//! `CONFIG` and `SHUTDOWN`. A setting is the nodes', unless it is about the connections that the router holds.

use levee_common::command::{Args, CommandError, Excerpt, RefusedSetting, ServerError};
use levee_common::resp::Value;
use levee_common::slot::Slot;

use super::calls::{Call, Via, encode};
use super::everywhere::merged;
use super::{Errand, Outcome};
use crate::crew::Crew;
use crate::error::Failure;
use crate::links::DATABASES;
use crate::merge::Merge;
use crate::serve::Request;

fn own_setting(name: &[u8], crew: &Crew) -> Option<String> {
    Some(match &name.to_ascii_lowercase()[..] {
        b"bind" => crew.address.ip().to_string(),
        b"port" => crew.address.port().to_string(),
        b"maxclients" => crew.settings.max_clients.to_string(),
        b"maxmemory-clients" => crew.settings.limits.memory.to_string(),
        b"client-query-buffer-limit" => crew.settings.limits.query_bytes.to_string(),
        b"client-output-buffer-limit" => crew.settings.limits.output.to_string(),
        b"databases" => DATABASES.to_string(),
        b"cluster-enabled" => "no".into(),
        b"timeout" => "0".into(),
        _ => return None,
    })
}

impl Errand {
    pub async fn get_config(&self, request: Request<'_>) -> Outcome {
        let (home, crew) = self.with(|shared, _| (shared.routes.home, shared.crew.clone()))?;
        let theirs = Failure::check(self.call(Call::of(request, home)).await?)?;
        let (settings, _) = Value::decode(&theirs).ok().flatten().ok_or(Failure::Unmergeable)?;
        let settings =
            Vec::from_iter(settings.items().unwrap_or_default().chunks(2).filter_map(|pair| match pair {
                &[Value::Bulk(name), Value::Bulk(value)] => Some((name, value)),
                _ => None,
            }));
        self.write(|reply| {
            reply.map(settings.len());
            for (name, value) in settings {
                reply.bulk(name);
                reply.bulk(own_setting(name, &crew).as_ref().map_or(value, String::as_bytes));
            }
        })
    }

    /// A node takes it from a router as meant for the whole cluster, and answers once the members have it.
    pub async fn set_config(&self, request: Request<'_>) -> Outcome {
        let (home, crew) = self.with(|shared, _| (shared.routes.home, shared.crew.clone()))?;
        if let Some(name) =
            request.words[2..].iter().step_by(2).find(|name| own_setting(name, &crew).is_some())
        {
            let refused =
                RefusedSetting { name: Excerpt::new(name), reason: "can't set immutable config".into() };
            return Err(ServerError::RefusedSetting(Box::new(refused)).into());
        }
        if request.words[2..].iter().step_by(2).any(|name| name.eq_ignore_ascii_case(b"requirepass")) {
            return self.change_users(request).await;
        }
        self.call(Call::of(request, home).patiently()).await
    }

    /// Replicas too, or a failover would bring back what was reset.
    pub async fn reset_everywhere(&self, request: Request<'_>) -> Outcome {
        let call = Call::of(request, Slot::default());
        let mut replies = self.ask_every_shard(call).await?;
        let standbys = self.with(|shared, _| shared.routes.standbys().collect())?;
        replies.extend(self.canvass(standbys, call.via(Via::Once)).await?);
        Ok(merged(Merge::Unanimous, &replies, true))
    }

    /// Stops this router. The nodes go on.
    pub async fn shut_down(&self, mut args: Args<'_>) -> Outcome {
        let (mut saves, mut keeps) = (false, false);
        while let Some(option) = args.keyword() {
            match &*option {
                b"SAVE" if !keeps => saves = true,
                b"NOSAVE" if !saves => keeps = true,
                b"NOW" | b"FORCE" => {}
                b"ABORT" if args.is_empty() => {
                    return Err(Failure::Relayed("ERR No shutdown in progress.".into()));
                }
                _ => return Err(CommandError::Syntax.into()),
            }
        }
        if saves {
            let replies = self
                .on_own_account()
                .ask_every_shard(Call::new(&encode(&["SAVE"]), Slot::default()).patiently())
                .await?;
            Failure::check(merged(Merge::Unanimous, &replies, false))?;
        }
        self.with(|shared, _| shared.crew.end(Ok(())))?;
        Err(Failure::Gone)
    }
}
