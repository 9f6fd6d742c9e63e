commands! {
    HyperLogLog(HyperLogLogCommand) in HyperLogLog;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HyperLogLogError {}
