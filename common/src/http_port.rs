//! Where a process serves its metrics, health checks and dashboard.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HttpPort {
    Off,
    /// [`HttpPort::OFFSET`] above the client port if that is free, or else any port.
    #[default]
    Auto,
    Named(NonZeroU16),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a port, auto, or 0 for none")]
pub struct InvalidHttpPort;

impl HttpPort {
    /// Far from the ports that a second cluster would choose. A round 20000 would take Redis Sentinel's.
    pub const OFFSET: u16 = 21_000;

    pub fn named(self) -> Option<u16> {
        if let Self::Named(port) = self { Some(port.get()) } else { None }
    }
}

impl From<u16> for HttpPort {
    fn from(port: u16) -> Self {
        NonZeroU16::new(port).map_or(Self::Off, Self::Named)
    }
}

impl FromStr for HttpPort {
    type Err = InvalidHttpPort;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        text.parse::<u16>().map(Self::from).map_err(|_| InvalidHttpPort)
    }
}

impl fmt::Display for HttpPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            port => port.named().unwrap_or(0).fmt(f),
        }
    }
}
