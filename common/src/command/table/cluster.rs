commands! {
    Cluster(ClusterCommand) in Cluster;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {}
