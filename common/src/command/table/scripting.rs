commands! {
    Scripting(ScriptingCommand) in Scripting;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScriptingError {}
