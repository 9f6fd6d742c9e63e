commands! {
    SortedSet(SortedSetCommand) in SortedSet;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SortedSetError {}
