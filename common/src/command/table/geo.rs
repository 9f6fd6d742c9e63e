commands! {
    Geo(GeoCommand) in Geo;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GeoError {}
