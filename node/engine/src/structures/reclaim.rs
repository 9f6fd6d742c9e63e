//! Freeing big structures a piece at a time, so that no deletion stalls the thread.
//!
//! A structure hands its pieces over in its `Drop`, which covers every way a value can go: deletion,
//! overwriting, expiry or a flush. The work stays on this thread because the heap is not shared.

use std::cell::{Cell, RefCell};

use super::heap;

type Pieces = Box<dyn Iterator<Item = ()>>;

thread_local! {
    static WAITING: RefCell<Vec<Pieces>> = const { RefCell::new(Vec::new()) };
    static PAGES_SEEN: Cell<u64> = const { Cell::new(0) };
}

/// Drops the pieces later, one for each [`step`]. A piece should hold up to about a thousand blocks.
pub fn defer(pieces: impl Iterator + 'static) {
    // While the thread exits there is no later, and the pieces drop here.
    WAITING.try_with(|waiting| waiting.borrow_mut().push(Box::new(pieces.map(drop)))).ok();
}

/// Frees one piece. Returns false if none was waiting.
pub fn step() -> bool {
    // Taken out first, as dropping a piece may defer more.
    let Some(mut pieces) = WAITING.with_borrow_mut(Vec::pop) else { return false };
    if pieces.next().is_some() {
        WAITING.with_borrow_mut(|waiting| waiting.push(pieces));
    }
    true
}

/// Frees in proportion to what was allocated since the last call, so that garbage cannot outgrow its removal.
pub fn keep_pace() {
    const PIECES_PER_PAGE: u64 = 4;
    let taken = heap::pages_taken();
    let mut owed = (taken - PAGES_SEEN.replace(taken)) * PIECES_PER_PAGE;
    while owed > 0 && step() {
        owed -= 1;
    }
}

/// How many structures are waiting to be freed.
pub fn waiting() -> usize {
    WAITING.with_borrow(Vec::len)
}
