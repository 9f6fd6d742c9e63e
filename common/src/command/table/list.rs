commands! {
    List(ListCommand) in List;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ListError {}
