//! Requests copied out of a connection's input, to be run later.

use levee_common::command::{Placement, Spec};

use crate::context::Call;

/// Enough for a usual transaction to allocate nothing.
const KEPT_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub struct SavedCalls {
    bytes: Vec<u8>,
    word_lens: Vec<u32>,
    /// Each with its number of words.
    calls: Vec<(&'static Spec, Placement, usize)>,
}

impl SavedCalls {
    pub fn push(&mut self, call: Call<'_>) {
        for word in call.request {
            self.bytes.extend_from_slice(word);
            self.word_lens.push(word.len() as u32);
        }
        self.calls.push((call.spec, call.placement, call.request.len()));
    }

    pub fn len(&self) -> usize {
        self.calls.len()
    }

    /// The bytes that the requests take.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.word_lens[..]) + size_of_val(&self.calls[..])
    }

    pub fn heads(&self) -> impl Iterator<Item = (&'static Spec, Placement)> {
        self.calls.iter().map(|&(spec, placement, _)| (spec, placement))
    }

    pub fn for_each(&self, mut visit: impl FnMut(Call<'_>)) {
        let (mut bytes, mut lens, mut words) = (&self.bytes[..], self.word_lens.iter(), Vec::new());
        for &(spec, placement, count) in &self.calls {
            words.clear();
            words.extend(lens.by_ref().take(count).filter_map(|&len| bytes.split_off(..len as usize)));
            visit(Call { spec, request: &words, placement });
        }
    }

    pub fn clear(&mut self) {
        if self.size() > KEPT_BYTES {
            *self = Self::default();
        }
        self.bytes.clear();
        self.word_lens.clear();
        self.calls.clear();
    }
}
