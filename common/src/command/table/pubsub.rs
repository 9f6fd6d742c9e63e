use crate::command::Excerpt;

commands! {
    PubSub(PubSubCommand) in PubSub;

    /// Listens to the channels that match patterns.
    PSubscribe = "psubscribe", -2, [DENYOOM PUBSUB NOSCRIPT LOADING STALE];
    /// Sends a message to a channel's subscribers, on every node.
    Publish = "publish", 3, [PUBSUB LOADING STALE FAST MAY_REPLICATE];
    /// Inspects this node's subscriptions.
    PubSub = "pubsub", -2, [];
    /// Lists the channels that have subscribers.
    Channels = "pubsub|channels", -2, [PUBSUB LOADING STALE];
    /// Lists the subcommands.
    Help = "pubsub|help", 2, [LOADING STALE];
    /// Counts the distinct patterns that have subscribers.
    NumPat = "pubsub|numpat", 2, [PUBSUB LOADING STALE];
    /// Counts the subscribers of channels.
    NumSub = "pubsub|numsub", -2, [PUBSUB LOADING STALE];
    /// Lists the shard channels that have subscribers.
    ShardChannels = "pubsub|shardchannels", -2, [PUBSUB LOADING STALE];
    /// Counts the subscribers of shard channels.
    ShardNumSub = "pubsub|shardnumsub", -2, [PUBSUB LOADING STALE];
    /// Stops listening to some patterns, or to all.
    PUnsubscribe = "punsubscribe", -1, [PUBSUB NOSCRIPT LOADING STALE];
    /// Sends a message to a shard channel's subscribers.
    SPublish = "spublish", 3, [PUBSUB LOADING STALE FAST MAY_REPLICATE], [at(1) => NOT_KEY];
    /// Listens to shard channels, which are placed as keys are.
    SSubscribe = "ssubscribe", -2, [DENYOOM PUBSUB NOSCRIPT LOADING STALE], [all_from(1) => NOT_KEY];
    /// Listens to channels.
    Subscribe = "subscribe", -2, [DENYOOM PUBSUB NOSCRIPT LOADING STALE];
    /// Stops listening to some shard channels, or to all.
    SUnsubscribe = "sunsubscribe", -1, [PUBSUB NOSCRIPT LOADING STALE], [all_from(1) => NOT_KEY];
    /// Stops listening to some channels, or to all.
    Unsubscribe = "unsubscribe", -1, [PUBSUB NOSCRIPT LOADING STALE];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PubSubError {
    #[error(
        "ERR Can't execute '{0}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed \
         in this context"
    )]
    SubscriberMode(&'static str),
    #[error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")]
    ShardSubscribeInside,
    #[error("ERR unknown subcommand or wrong number of arguments for '{0}'. Try PUBSUB HELP.")]
    SubcommandArity(Excerpt),

    #[error("ERR A client can only redirect to a single other client")]
    SecondRedirect,
    #[error("ERR The client ID you want redirect to does not exist")]
    NoRedirectTarget,
    #[error("ERR PREFIX option requires BCAST mode to be enabled")]
    PrefixWithoutBroadcast,
    #[error(
        "ERR You can't switch {0} before disabling tracking for this client, and then re-enabling it with a \
         different mode."
    )]
    TrackingSwitch(&'static str),
    #[error("ERR OPTIN and OPTOUT are not compatible with BCAST")]
    OptWithBroadcast,
    #[error("ERR You can't specify both OPTIN mode and OPTOUT mode")]
    OptInAndOut,
    #[error("ERR Prefix '{}' overlaps with {} prefix '{}'. Prefixes for a single client must not overlap.", .0.0, .0.1, .0.2)]
    PrefixOverlap(Box<(Excerpt, &'static str, Excerpt)>),
    #[error(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode \
         enabled"
    )]
    CachingUntracked,
    #[error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")]
    CachingYes,
    #[error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")]
    CachingNo,
}
