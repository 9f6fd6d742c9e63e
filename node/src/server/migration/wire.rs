//! The link of a move, once the peer handshake is over. The peer protocol's version covers this.
//!
//! The source sends records as a log has them, at offsets from 0, with marks among them. The target answers:
//!
//! ```text
//! mark:    'M' | is it for the handoff: u8 | number: u32
//! receipt: bytes taken: u64 | last mark confirmed: u32 | length of a refusal: u8 | the refusal
//! ```

use levee_engine::log::LogOffset;
use levee_engine::log::record::{HEADER_LEN, Header};
use levee_membership::reshard::{Mark, MarkKind};

use crate::server::replication::LinkError;

pub fn encode_mark(Mark { number, kind }: Mark) -> Vec<u8> {
    [&[b'M', u8::from(kind == MarkKind::Handoff)][..], &number.to_le_bytes()].concat()
}

pub fn mark_in(payload: &[u8]) -> Option<Mark> {
    let &[b'M', is_handoff, a, b, c, d] = payload else { return None };
    let kind = if is_handoff == 0 { MarkKind::Copied } else { MarkKind::Handoff };
    Some(Mark { number: u32::from_le_bytes([a, b, c, d]), kind })
}

/// The payload of the first record, if it is all there.
pub fn first_record(bytes: &[u8], offset: LogOffset) -> Result<Option<&[u8]>, LinkError> {
    let Some((header, rest)) = bytes.split_first_chunk::<HEADER_LEN>() else { return Ok(None) };
    let header = Header::parse(header, offset).ok_or(LinkError::Malformed)?;
    match rest.get(..header.payload_len as usize) {
        Some(payload) if !header.vouches_for(payload) => Err(LinkError::Malformed),
        payload => Ok(payload),
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    pub taken: LogOffset,
    pub confirmed_mark: u32,
    pub refusal: Option<String>,
}

impl Receipt {
    pub fn encode(&self) -> Vec<u8> {
        let refusal = self.refusal.as_deref().unwrap_or_default();
        let refusal = &refusal.as_bytes()[..refusal.floor_char_boundary(u8::MAX.into())];
        [&self.taken.0.to_le_bytes()[..], &self.confirmed_mark.to_le_bytes(), &[refusal.len() as u8], refusal]
            .concat()
    }

    /// Takes the first one off `bytes`, if it is all there.
    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        let (taken, rest) = bytes.split_first_chunk()?;
        let (mark, rest) = rest.split_first_chunk()?;
        let (&len, rest) = rest.split_first()?;
        let (refusal, rest) = rest.split_at_checked(len.into())?;
        *bytes = rest;
        Some(Self {
            taken: LogOffset(u64::from_le_bytes(*taken)),
            confirmed_mark: u32::from_le_bytes(*mark),
            refusal: (len > 0).then(|| String::from_utf8_lossy(refusal).into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use levee_engine::log::record;

    use super::*;

    #[test]
    fn what_is_sent_reads_back_whole_or_not_at_all() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let refusal = random.bool().then(|| "é".repeat(random.usize(1..128)));
            let receipt =
                Receipt { taken: LogOffset(random.u64(..)), confirmed_mark: random.u32(..), refusal };
            let bytes = receipt.encode();
            assert!((0..bytes.len()).all(|len| Receipt::take(&mut &bytes[..len]).is_none()));
            assert_eq!(Receipt::take(&mut &bytes[..]).as_ref(), Some(&receipt));

            let kind = if random.bool() { MarkKind::Copied } else { MarkKind::Handoff };
            let mark = Mark { number: random.u32(..), kind };
            let mut bytes = [&[0; HEADER_LEN][..], &encode_mark(mark)].concat();
            record::seal(&mut bytes, receipt.taken);
            assert_eq!(first_record(&bytes, receipt.taken).unwrap().and_then(mark_in), Some(mark));
            assert!(
                (0..bytes.len()).all(|len| first_record(&bytes[..len], receipt.taken).unwrap().is_none())
            );
            let at = random.usize(..bytes.len());
            bytes[at] ^= random.u8(1..);
            assert!(first_record(&bytes, receipt.taken).is_err());
        }
    }
}
