//! Publishing, subscribing, and `PUBSUB`.

use levee_common::command::{Args, Command, Excerpt, PubSubCommand, PubSubError};
use levee_common::glob::Pattern;
use levee_common::resp::Reply;

use super::{Outcome, help};
use crate::client::Mode;
use crate::context::{Call, Context, Nesting};
use crate::pubsub::Topic;
use crate::replication::Serving;
use crate::structures::Rosters;

#[inline]
pub fn run(command: PubSubCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    use PubSubCommand::*;
    let (pubsub, mut args) = (&mut cx.engine.pubsub, call.spec.args(call.request));
    match command {
        Publish => {
            let (channel, message) = args.parse()?;
            match cx.nesting {
                Nesting::Inner if cx.engine.gate.serving == Serving::Open => {
                    pubsub.peers.defer(channel, message)
                }
                _ => pubsub.peers.forward(channel, message),
            }
            reply.count(pubsub.deliver(&mut cx.engine.clients, channel, message));
        }
        SPublish => {
            let (channel, message) = args.parse()?;
            reply.count(pubsub.deliver_in_shard(&mut cx.engine.clients, channel, message));
        }
        Subscribe => subscribe(Topic::Channel, cx, args, reply)?,
        PSubscribe => {
            Pattern::check_all(args.rest())?;
            subscribe(Topic::Pattern, cx, args, reply)?;
        }
        SSubscribe if cx.nesting == Nesting::Inner => return Err(PubSubError::ShardSubscribeInside.into()),
        SSubscribe => subscribe(Topic::ShardChannel, cx, args, reply)?,
        Unsubscribe => unsubscribe(Topic::Channel, cx, args, reply),
        PUnsubscribe => unsubscribe(Topic::Pattern, cx, args, reply),
        SUnsubscribe => unsubscribe(Topic::ShardChannel, cx, args, reply),
        Channels | ShardChannels if args.len() > 1 => {
            return Err(PubSubError::SubcommandArity(Excerpt::new(call.request[1])).into());
        }
        Channels => list(&pubsub.channels, args.optional()?, reply),
        ShardChannels => list(&pubsub.shard_channels, args.optional()?, reply),
        NumSub => count_subscribers(&pubsub.channels, args, reply),
        ShardNumSub => count_subscribers(&pubsub.shard_channels, args, reply),
        NumPat => reply.count(pubsub.patterns.len()),
        PubSub | Help => return help(Command::PubSub(PubSub), reply),
    }
    // A router confirms subscriptions itself, as their counts span nodes.
    if Topic::of(command).is_some() && cx.client().mode.contains(Mode::ROUTED) {
        reply.ok();
    }
    Ok(())
}

fn subscribe(topic: Topic, cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    cx.engine.pubsub.check_room(cx.client, topic, args.rest())?;
    for name in args.rest() {
        cx.engine.subscribe(cx.client, topic, name);
        confirm(topic, topic.subscribe_word(), Some(name), cx, reply);
    }
    if topic != Topic::ShardChannel {
        cx.engine.hold_subscriber(cx.client);
    }
    Ok(())
}

fn unsubscribe(topic: Topic, cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) {
    let all = if args.is_empty() { cx.engine.pubsub.names(cx.client, topic) } else { Vec::new() };
    if args.is_empty() && all.is_empty() {
        confirm(topic, topic.unsubscribe_word(), None, cx, reply);
    }
    for name in args.rest().iter().copied().chain(all.iter().map(|name| &name[..])) {
        cx.engine.unsubscribe(cx.client, topic, name);
        confirm(topic, topic.unsubscribe_word(), Some(name), cx, reply);
    }
}

/// Confirmations are pushes, which `CLIENT REPLY` does not silence. In a transaction they stand in for replies.
fn confirm(topic: Topic, word: &str, name: Option<&[u8]>, cx: &mut Context<'_>, reply: &mut Reply) {
    let client = &mut cx.engine.clients[cx.client];
    if client.mode.contains(Mode::ROUTED) {
        return;
    }
    let is_reply = cx.nesting == Nesting::Inner && !client.mode.contains(Mode::REPLY_OFF);
    let out = if is_reply { reply } else { &mut client.reply };
    out.push(3);
    topic.confirm(word, name, |topic| cx.engine.pubsub.count(cx.client, topic), out);
}

fn list(channels: &Rosters, pattern: Option<Pattern<'_>>, reply: &mut Reply) {
    let matching = channels.names().filter(|name| pattern.is_none_or(|pattern| pattern.matches(name)));
    reply.bulks(matching.collect::<Vec<_>>());
}

fn count_subscribers(channels: &Rosters, args: Args<'_>, reply: &mut Reply) {
    reply.array(args.len() * 2);
    for name in args.rest() {
        reply.bulk(name);
        reply.count(channels.get(name).map_or(0, |roster| roster.seats().len()));
    }
}
