//! Following the logs from one generation to the next, as far as a crash has left them joined.

use crate::persistence::StorageError;
use crate::persistence::folder::{Folder, Generation, Part};
use crate::persistence::log_file::LogReader;

/// A log that has been read to its last good record.
pub struct Link {
    pub generation: Generation,
    pub reader: LogReader,
    pub is_torn: bool,
}

pub struct Chain {
    pub earlier: Vec<Link>,
    pub last: Link,
    /// Logs that were begun just before a crash, and do not follow the last.
    pub strays: Vec<(Generation, Part)>,
}

impl Chain {
    /// Has `read` take all the good records of each log from generation `first` on.
    pub fn follow(
        folder: &Folder,
        parts: &[(Generation, Part)],
        first: Generation,
        mut read: impl FnMut(&mut LogReader) -> Result<(), StorageError>,
    ) -> Result<Self, StorageError> {
        let mut logs = parts.to_vec();
        logs.retain(|&(generation, part)| generation >= first && part != Part::Base);
        let mut links = Vec::<Link>::new();
        for (index, &(generation, part)) in logs.iter().enumerate() {
            let mut reader = LogReader::open(&folder.path(generation, part))?;
            let follows = links.last().map_or(generation == first, |last| {
                !last.is_torn && reader.position().is_some() && last.reader.position() == reader.position()
            });
            if !follows {
                if reader.position().is_none() {
                    reader.is_torn()?;
                }
                // Until a log is confirmed, nothing in it has been reported as being on the disk.
                let with_records = &logs[index + usize::from(reader.position().is_none())..];
                match links.last() {
                    Some(_) if with_records.iter().all(|(_, part)| *part == Part::NewLog) => break,
                    Some(last) if last.generation.next() == generation => {
                        return Err(last.reader.damage("it does not end where the next log begins"));
                    }
                    last => {
                        let missing = last.map_or(first, |last| last.generation.next());
                        return Err(StorageError::Missing(folder.path(missing, Part::Log)));
                    }
                }
            }
            read(&mut reader)?;
            links.push(Link { generation, is_torn: reader.is_torn()?, reader });
        }
        let strays = logs.split_off(links.len());
        let last = links.pop().ok_or_else(|| StorageError::Missing(folder.path(first, Part::Log)))?;
        Ok(Self { earlier: links, last, strays })
    }
}
