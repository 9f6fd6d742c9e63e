//! The nodes of the tree, and how they split and merge.

use std::ops::Range;

use super::element::{Boundary, Handle, Key};
use super::leaf::Leaf;

/// A node splits when it reaches this many elements or children. Tests get deep trees from few elements.
pub const MAX_WIDTH: usize = if cfg!(test) { 8 } else { 64 };
/// Below this many, it merges with a neighbour.
pub const MIN_WIDTH: usize = MAX_WIDTH / 4;

pub enum Node {
    Leaf(Leaf),
    Branch(Box<Branch>),
}

/// Four columns with a row for each child, so that a search reads few cache lines.
#[derive(Default)]
pub struct Branch {
    /// The key of each child's first element.
    keys: Vec<Key>,
    /// That element, to settle ties.
    firsts: Vec<Handle>,
    /// How many elements each child and those before it hold.
    ends: Vec<u32>,
    children: Vec<Node>,
}

impl Node {
    /// How many elements are under it.
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.slots().len(),
            Self::Branch(branch) => branch.start_of(branch.children.len()),
        }
    }

    #[inline(always)]
    pub fn width(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.slots().len(),
            Self::Branch(branch) => branch.children.len(),
        }
    }

    #[inline]
    pub fn first(&self) -> Handle {
        match self {
            Self::Leaf(leaf) => leaf.slots()[0].handle,
            Self::Branch(branch) => branch.firsts[0],
        }
    }

    /// Splits a node that has just grown at `index`. Growth at an end tends to go on, and gets most of the room.
    pub fn split_after_growth(&mut self, index: usize) -> Self {
        self.split_off(match index {
            0 => MIN_WIDTH,
            _ if index + 2 >= self.width() => self.width() - MIN_WIDTH,
            _ => self.width() / 2,
        })
    }

    fn split_off(&mut self, at: usize) -> Self {
        match self {
            Self::Leaf(leaf) => Self::Leaf(leaf.split_off(at)),
            Self::Branch(branch) => {
                branch.keys.truncate(at);
                branch.firsts.truncate(at);
                branch.ends.truncate(at);
                branch.children.drain(at..).collect()
            }
        }
    }

    fn append(&mut self, upper: Self) {
        match (self, upper) {
            (Self::Leaf(leaf), Self::Leaf(upper)) => leaf.append(upper),
            (Self::Branch(branch), Self::Branch(upper)) => {
                upper.children.into_iter().for_each(|child| branch.push(child));
            }
            _ => unreachable!("neighbours are on one level"),
        }
    }

    /// The bytes that it takes, if each child is like the middle one.
    pub fn estimate_footprint(&self) -> usize {
        const ROW: usize = size_of::<Key>() + size_of::<Handle>() + size_of::<u32>() + size_of::<Node>();
        match self {
            Self::Leaf(leaf) => leaf.footprint(),
            Self::Branch(branch) => {
                let middle = &branch.children[self.width() / 2];
                let children = middle.estimate_footprint() * self.len() / middle.len();
                size_of::<Branch>() + branch.children.capacity() * ROW + children
            }
        }
    }
}

/// A branch over these children.
impl FromIterator<Node> for Node {
    fn from_iter<I: IntoIterator<Item = Node>>(children: I) -> Self {
        let mut branch = Box::<Branch>::default();
        children.into_iter().for_each(|child| branch.push(child));
        Self::Branch(branch)
    }
}

impl Branch {
    #[inline(always)]
    pub fn children(&self) -> &[Node] {
        &self.children
    }

    #[inline(always)]
    pub fn child_mut(&mut self, index: usize) -> &mut Node {
        &mut self.children[index]
    }

    pub fn take_children(&mut self) -> Vec<Node> {
        std::mem::take(self).children
    }

    /// How many elements come before a child.
    #[inline(always)]
    pub fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.ends[previous] as usize)
    }

    #[inline(always)]
    pub fn child_with_rank(&self, rank: usize) -> usize {
        self.ends.partition_point(|&end| end as usize <= rank)
    }

    /// The last child that starts before the boundary, or else the first.
    #[inline(always)]
    pub fn child_before(&self, boundary: &Boundary<impl Fn(&[u8]) -> bool>) -> usize {
        let mut before = self.keys.partition_point(|&key| key < boundary.key);
        if self.keys.get(before) == Some(&boundary.key) {
            let ties = &self.firsts[before..self.keys.partition_point(|&key| key <= boundary.key)];
            before += ties.partition_point(|first| (boundary.follows_member)(first.get().member));
        }
        before.saturating_sub(1)
    }

    /// Takes note that a child has gained an element.
    #[inline]
    pub fn child_grew(&mut self, index: usize) {
        self.ends[index..].iter_mut().for_each(|end| *end += 1);
        // Any other child starts before the new element, or would not have been chosen.
        if index == 0 {
            self.follow_first(index);
        }
    }

    /// Takes note that a child has lost elements, and merges it if it is now too narrow.
    #[inline]
    pub fn child_shrank(&mut self, index: usize, lost: usize) {
        self.ends[index..].iter_mut().for_each(|end| *end -= lost as u32);
        if self.children[index].width() >= MIN_WIDTH {
            self.follow_first(index);
        } else {
            self.merge_pair(index.min(self.children.len() - 2));
        }
    }

    #[inline]
    fn follow_first(&mut self, index: usize) {
        let first = self.children[index].first();
        if self.firsts[index] != first {
            (self.keys[index], self.firsts[index]) = (first.key(), first);
        }
    }

    #[inline(never)]
    fn merge_pair(&mut self, lower: usize) {
        self.keys.remove(lower + 1);
        self.firsts.remove(lower + 1);
        self.ends.remove(lower);
        let upper = self.children.remove(lower + 1);
        let merged = &mut self.children[lower];
        merged.append(upper);
        // Left nearly full, it would soon split again.
        if merged.width() > MAX_WIDTH - MIN_WIDTH {
            let upper = merged.split_off(merged.width() / 2);
            self.adopt_half(lower, upper);
        }
        self.follow_first(lower);
    }

    /// Adds the upper half of the child at `index`, which has split.
    pub fn adopt_half(&mut self, index: usize, upper: Node) {
        self.keys.insert(index + 1, upper.first().key());
        self.firsts.insert(index + 1, upper.first());
        self.ends.insert(index, self.ends[index] - upper.len() as u32);
        self.children.insert(index + 1, upper);
    }

    fn push(&mut self, child: Node) {
        self.keys.push(child.first().key());
        self.firsts.push(child.first());
        self.ends.push((self.start_of(self.children.len()) + child.len()) as u32);
        self.children.push(child);
    }
}

/// Finds a run of elements in one leaf, on the way down.
pub trait Seek {
    fn in_branch(&mut self, branch: &Branch) -> usize;

    fn in_leaf(&mut self, leaf: &Leaf) -> Range<usize>;
}
