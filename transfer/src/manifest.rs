//! `manifest.json`, which says what a backup consists of. It is written last, so a backup that has one is whole.

use std::path::Path;

use levee_common::slot::SLOT_COUNT;
use levee_common::slot_set::SlotSet;
use serde::{Deserialize, Serialize};

pub(crate) const FORMAT_VERSION: u32 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub levee_version: String,
    pub cluster_id: String,
    /// In seconds since 1970. Every write that was acknowledged before then is in the backup.
    pub started_at: u64,
    pub shards: Vec<Part>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub file: String,
    pub bytes: u64,
    /// CRC-64/NVME, in hexadecimal.
    pub checksum: String,
    pub keys: u64,
    pub slots: SlotSet,
}

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("it has no manifest.json, so it is unfinished or something else")]
    Missing,
    #[error("its manifest is malformed: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("it has format version {0}, and this program reads version {FORMAT_VERSION}")]
    Version(u32),
    #[error("its manifest names {0:?}, which is not a file of its own in that folder")]
    FileName(String),
    #[error("its shards do not hold each slot exactly once")]
    Slots,
}

impl Manifest {
    pub fn parse(text: &[u8]) -> Result<Self, ManifestError> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let Head { format } = serde_json::from_slice(text)?;
        if format != FORMAT_VERSION {
            return Err(ManifestError::Version(format));
        }
        let manifest: Self = serde_json::from_slice(text)?;
        let (mut unheld, mut held) = (SlotSet::default().complement(), 0);
        for (index, Part { file, slots, .. }) in manifest.shards.iter().enumerate() {
            let is_repeated = manifest.shards[..index].iter().any(|earlier| earlier.file == *file);
            if is_repeated || Path::new(file).file_name() != Some(file.as_ref()) {
                return Err(ManifestError::FileName(file.clone()));
            }
            (unheld, held) = (unheld.without(slots), held + slots.len());
        }
        if unheld.is_empty() && held == SLOT_COUNT { Ok(manifest) } else { Err(ManifestError::Slots) }
    }
}
