commands! {
    PubSub(PubSubCommand) in PubSub;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PubSubError {}
