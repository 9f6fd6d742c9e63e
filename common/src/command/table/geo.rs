use crate::command::Excerpt;

commands! {
    Geo(GeoCommand) in Geo;

    /// Adds members at a longitude and latitude, or moves them.
    GeoAdd = "geoadd", -5, [WRITE DENYOOM], [at(1) => RW UPDATE];
    /// Tells the distance between two members.
    GeoDist = "geodist", -4, [READONLY], [at(1) => RO ACCESS];
    /// Tells members' positions as geohash strings.
    GeoHash = "geohash", -2, [READONLY], [at(1) => RO ACCESS];
    /// Tells members' longitudes and latitudes.
    GeoPos = "geopos", -2, [READONLY], [at(1) => RO ACCESS];
    /// Lists or stores the members within a distance of a point.
    GeoRadius = "georadius", -6, [WRITE DENYOOM],
        [at(1) => RO ACCESS, after("STORE", 6) => OW UPDATE, after("STOREDIST", 6) => OW UPDATE];
    /// Lists or stores the members within a distance of a member.
    GeoRadiusByMember = "georadiusbymember", -5, [WRITE DENYOOM],
        [at(1) => RO ACCESS, after("STORE", 5) => OW UPDATE, after("STOREDIST", 5) => OW UPDATE];
    /// Lists the members within a distance of a member.
    GeoRadiusByMemberReadOnly = "georadiusbymember_ro", -5, [READONLY], [at(1) => RO ACCESS];
    /// Lists the members within a distance of a point.
    GeoRadiusReadOnly = "georadius_ro", -6, [READONLY], [at(1) => RO ACCESS];
    /// Lists the members in a circle or a box.
    GeoSearch = "geosearch", -7, [READONLY], [at(1) => RO ACCESS];
    /// Stores the members in a circle or a box.
    GeoSearchStore = "geosearchstore", -8, [WRITE DENYOOM], [at(1) => OW UPDATE, at(2) => RO ACCESS];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GeoError {
    #[error("ERR invalid longitude,latitude pair {0}")]
    OffTheMap(Excerpt),
    #[error("ERR unsupported unit provided. please use M, KM, FT, MI")]
    Unit,
    #[error("ERR need numeric {0}")]
    NotNumeric(&'static str),
    #[error("ERR {0} cannot be negative")]
    Negative(&'static str),
    #[error("ERR could not decode requested zset member")]
    NoSuchMember,
    #[error("ERR COUNT must be > 0")]
    Count,
    #[error("ERR the ANY argument requires COUNT argument")]
    AnyWithoutCount,
    #[error("ERR {0} is not compatible with WITHDIST, WITHHASH and WITHCOORD options")]
    StoreWithDetails(&'static str),
    #[error("ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for {0}")]
    NoCentre(Excerpt),
    #[error("ERR exactly one of BYRADIUS and BYBOX can be specified for {0}")]
    NoShape(Excerpt),
}
