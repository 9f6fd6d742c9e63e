commands! {
    Stream(StreamCommand) in Stream;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StreamError {}
