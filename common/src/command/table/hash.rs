commands! {
    Hash(HashCommand) in Hash;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HashError {}
