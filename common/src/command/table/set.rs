commands! {
    Set(SetCommand) in Set;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {}
