//! Members with scores, found by name through a hash table and by score or rank through a counted B+tree.
//!
//! The table owns each element, and the tree points to it. Those pointers are sound by one rule, which this file
//! alone keeps: an element leaves the tree before its score changes and before it leaves the table.
#![allow(unsafe_code)]

mod element;
mod leaf;
mod node;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::Range;

pub use self::element::Scored;
use self::element::{Boundary, Element, Handle, Key};
use self::leaf::Slot;
use self::node::MAX_WIDTH;
use self::tree::Tree;
use super::Members;
use super::table::{Cursor, Target};

pub struct Ranking {
    members: Members<Element>,
    tree: Tree,
}

impl Ranking {
    /// The elements must be in [`order`](Scored::order), with no member twice.
    pub fn from_sorted<'a>(elements: impl ExactSizeIterator<Item = Scored<'a>>) -> Self {
        Self::of_distinct(elements).expect("members differ")
    }

    /// The elements must be in [`order`](Scored::order). `None` if a member comes twice.
    pub fn of_distinct<'a>(elements: impl ExactSizeIterator<Item = Scored<'a>>) -> Option<Self> {
        let (mut handles, mut previous) = (Vec::with_capacity(elements.len()), None);
        let members = Members::of_distinct(elements.map(|scored| {
            assert!(previous.replace(scored).is_none_or(|previous| previous.order(&scored).is_le()));
            let element = Element::new(scored);
            handles.push(handle_of(&element));
            element
        }))?;
        Some(Self { members, tree: Tree::from_sorted(handles.into_iter()) })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.members.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        self.members.get(member).map(|element| element.get().score)
    }

    /// A member's rank and score.
    #[inline]
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        self.members.get(member).map(|element| (self.tree.rank(handle_of(element)), element.get().score))
    }

    /// Counts the elements with lower scores, and those of this score whose members pass a test that holds for
    /// all members up to some point.
    #[inline]
    pub fn count_before(&self, score: f64, follows_member: impl Fn(&[u8]) -> bool) -> usize {
        self.tree.count_before(&Boundary { key: Key::of(score), follows_member })
    }

    #[inline]
    pub fn range(&self, ranks: Range<usize>) -> Elements<'_> {
        assert!(ranks.end <= self.len(), "the ranks exist");
        Elements { tree: &self.tree, ranks, front: &[], back: &[] }
    }

    /// Shows `decide` a member's score, if it has one, and gives it the score that `decide` returns, if any.
    #[inline]
    pub fn update(&mut self, member: &[u8], decide: impl FnOnce(Option<f64>) -> Option<f64>) {
        match self.members.search(member) {
            Ok(place) => {
                let element = self.members.at_mut(place);
                let Some(score) = decide(Some(element.get().score)) else { return };
                self.tree.remove(handle_of(element));
                element.set_score(score);
                self.tree.insert(handle_of(element));
            }
            Err(hash) => {
                let Some(score) = decide(None) else { return };
                let place = self.members.insert(hash, Element::new(Scored { member, score }));
                self.tree.insert(handle_of(self.members.at(place)));
            }
        }
    }

    #[inline]
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let Ok(place) = self.members.search(member) else { return false };
        self.tree.remove(handle_of(self.members.at(place)));
        self.members.remove_at(place);
        true
    }

    pub fn remove_range(&mut self, mut ranks: Range<usize>) {
        assert!(ranks.end <= self.len(), "the ranks exist");
        while !ranks.is_empty() {
            let (mut run, mut len) = ([None; MAX_WIDTH], 0);
            self.tree.remove_some(ranks.clone(), |handle| {
                handle.prefetch();
                (run[len], len) = (Some(handle), len + 1);
            });
            let run = run[..len].iter().flatten();
            run.clone().for_each(|handle| self.members.prefetch_slots_of(handle.get().member));
            for handle in run {
                let place = self.members.search(handle.get().member).expect("the table has every element");
                self.members.remove_at(place);
            }
            ranks.end -= len;
        }
    }

    /// See [`Members::compact`]. Elements stay where they are, as the tree points to them.
    pub fn compact_slots(&mut self, from: Cursor) -> (Cursor, usize) {
        self.members.compact(from, Target::Slots, |_| {})
    }

    /// See [`Members::page`].
    pub fn page<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Scored<'a>)) -> u64 {
        self.members.page(cursor, count, |element| visit(element.get()))
    }

    #[inline]
    pub fn prefetch_slots_of(&self, member: &[u8]) {
        self.members.prefetch_slots_of(member);
    }

    #[inline]
    pub fn prefetch_element_of(&self, member: &[u8]) {
        self.members.prefetch_item_of(member);
    }

    pub fn estimate_footprint(&self, samples: usize) -> usize {
        self.members.estimate_footprint(samples, Element::footprint) + self.tree.estimate_footprint()
    }
}

#[inline(always)]
fn handle_of(element: &Element) -> Handle {
    // SAFETY: handles are kept only in the tree, which the rule above keeps free of stale ones and which reads
    // none while it is dropped. What callers read through them borrows the whole ranking.
    unsafe { element.handle() }
}

impl Clone for Ranking {
    fn clone(&self) -> Self {
        Self::from_sorted(self.range(0..self.len()))
    }
}

/// Elements in order. It takes them a leaf at a time, and loads those together.
#[derive(Clone)]
pub struct Elements<'a> {
    tree: &'a Tree,
    ranks: Range<usize>,
    /// The first and the last few of `ranks`, as far as they have been looked up.
    front: &'a [Slot],
    back: &'a [Slot],
}

impl<'a> Elements<'a> {
    #[inline(never)]
    fn load_around(&self, rank: usize) -> &'a [Slot] {
        let run = self.tree.run_around(rank, &self.ranks);
        run.iter().for_each(|slot| slot.handle.prefetch());
        run
    }
}

impl<'a> Iterator for Elements<'a> {
    type Item = Scored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Scored<'a>> {
        if self.front.is_empty() {
            self.front = self.load_around(self.ranks.clone().next()?);
        }
        self.ranks.next()?;
        self.front.split_off_first().map(|slot| slot.handle.get())
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.ranks.size_hint()
    }
}

impl DoubleEndedIterator for Elements<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.back.is_empty() {
            self.back = self.load_around(self.ranks.clone().next_back()?);
        }
        self.ranks.next_back()?;
        self.back.split_off_last().map(|slot| slot.handle.get())
    }
}

impl ExactSizeIterator for Elements<'_> {}
