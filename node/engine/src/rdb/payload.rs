//! What `DUMP` and `FUNCTION DUMP` return: `contents | version: u16 | checksum: u64`.

use super::decode::{Source, ValueReader};
use super::encode::{self, Put};
use super::format::{CRC, opcode};
use super::{DecodeError, Flaw, Missing, Version};
use crate::UnixMillis;
use crate::store::Entry;
use crate::value::Limits;

pub fn of_value(entry: &Entry) -> Vec<u8> {
    let mut bytes = Vec::new();
    let version = encode::keyless(&mut bytes, entry);
    seal(bytes, version)
}

pub fn of_libraries<'a>(sources: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    sources.for_each(|source| bytes.put_library(source));
    seal(bytes, Version::default())
}

fn seal(mut bytes: Vec<u8>, version: Version) -> Vec<u8> {
    bytes.extend(version.0.to_le_bytes());
    bytes.extend(crc_fast::checksum(CRC, &bytes).to_le_bytes());
    bytes
}

/// A payload whose version and checksum are good.
pub struct Payload<'a> {
    contents: &'a [u8],
    version: Version,
}

impl<'a> Payload<'a> {
    pub fn verify(bytes: &'a [u8]) -> Option<Self> {
        let (checked, checksum) = bytes.split_last_chunk()?;
        let (contents, version) = checked.split_last_chunk()?;
        let version = Version::known(u16::from_le_bytes(*version))?;
        (crc_fast::checksum(CRC, checked) == u64::from_le_bytes(*checksum))
            .then_some(Self { contents, version })
    }

    pub fn value(
        self,
        key: &[u8],
        deadline: Option<UnixMillis>,
        limits: Limits,
    ) -> Result<Entry, DecodeError> {
        let mut source = Source::new(self.contents);
        let code = source.byte()?;
        let entry = ValueReader::new(self.version, limits).read(&mut source, code, key, deadline)?;
        if source.position() == self.contents.len() as u64 { Ok(entry) } else { Err(Flaw::Surplus.into()) }
    }

    /// The libraries' sources.
    pub fn libraries(self) -> Result<Vec<Vec<u8>>, DecodeError> {
        let (mut source, mut libraries) = (Source::new(self.contents), Vec::new());
        while source.position() < self.contents.len() as u64 {
            match source.byte()? {
                opcode::LIBRARY => libraries.push(source.string()?.into()),
                opcode::DRAFT_LIBRARY => return Err(Missing::DraftLibrary.into()),
                code => return Err(Missing::Type(code).into()),
            }
        }
        Ok(libraries)
    }
}
