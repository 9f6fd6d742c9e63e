//! A filter as bytes, for `SCANDUMP` and snapshots: a header, and then its layers one after another.
//!
//! The header is `kind | layers | items | deletions` and four figures of the design, each eight bytes, little-endian.

use super::{Bloom, Cuckoo, Design, Filter, Full};

/// The last byte is the version.
const BLOOM: u64 = u64::from_le_bytes(*b"leveeBF\x01");
const CUCKOO: u64 = u64::from_le_bytes(*b"leveeCF\x01");
/// No run of additions reaches this, and a reply can hold all that follow it.
const MAX_COUNT: u64 = 1 << 62;

impl Filter {
    pub fn header(&self) -> Vec<u8> {
        let (kind, design) = match self.design {
            Design::Bloom(it) => (BLOOM, [it.capacity, it.hashes, 0, it.expansion]),
            Design::Cuckoo(it) => (CUCKOO, [it.buckets, it.bucket_size, it.max_iterations, it.expansion]),
        };
        let counts = [self.items, self.deletions].map(|count| count.min(MAX_COUNT));
        [kind, self.layers.len() as u64]
            .into_iter()
            .chain(counts)
            .chain(design)
            .flat_map(u64::to_le_bytes)
            .collect()
    }

    /// A filter whose layers are still blank. `None` if the header is not one.
    pub fn of_header(header: &[u8], room: usize) -> Option<Result<Self, Full>> {
        let (words, []) = header.as_chunks() else { return None };
        let [kind, layers, items, deletions, size, width, max_iterations, expansion] =
            <[[u8; 8]; 8]>::try_from(words).ok()?.map(u64::from_le_bytes);
        let design = match kind {
            BLOOM => Design::Bloom(Bloom { capacity: size, hashes: width, expansion }.checked()?),
            CUCKOO => Design::Cuckoo(
                Cuckoo { buckets: size, bucket_size: width, max_iterations, expansion }.checked()?,
            ),
            _ => return None,
        };
        let layers =
            usize::try_from(layers).ok().filter(|&layers| layers > 0 && design.size(layers).is_ok())?;
        let most_items =
            if let Design::Bloom(bloom) = design { bloom.total_capacity(layers) } else { MAX_COUNT };
        let mut filter = Self { design, layers: Vec::new(), size: 0, items, deletions };
        (items <= most_items && deletions <= MAX_COUNT).then(|| filter.grow(layers, room).map(|()| filter))
    }

    /// The layer that an offset is in, and the offset within it.
    fn locate(&self, mut offset: usize) -> Option<(usize, usize)> {
        let mut lens = self.layers.iter().map(|layer| layer.bytes.len());
        let layer = lens.position(|len| offset.checked_sub(len).map(|rest| offset = rest).is_none())?;
        Some((layer, offset))
    }

    /// Up to `len` bytes of one layer. Empty from the end on.
    pub fn chunk(&self, offset: usize, len: usize) -> &[u8] {
        let rest = self.locate(offset).map_or(&[][..], |(layer, start)| &self.layers[layer].bytes[start..]);
        &rest[..len.min(rest.len())]
    }

    /// Returns false, and changes nothing, unless the bytes lie within one layer.
    pub fn load_chunk(&mut self, offset: usize, chunk: &[u8]) -> bool {
        let place = self.locate(offset).filter(|_| !chunk.is_empty());
        let target =
            place.and_then(|(layer, start)| self.layers[layer].bytes[start..].get_mut(..chunk.len()));
        target.map(|target| target.copy_from_slice(chunk)).is_some()
    }
}
