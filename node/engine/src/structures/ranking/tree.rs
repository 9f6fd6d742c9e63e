//! A counted B+tree of elements that it does not own, ordered by score and then by member.

use std::ops::Range;
use std::{iter, mem};

use super::element::{Boundary, Handle, just_after};
use super::leaf::{Leaf, Slot};
use super::node::{Branch, MAX_WIDTH, Node, Seek};
use crate::structures::reclaim;

pub struct Tree {
    pub(super) root: Node,
}

impl Tree {
    /// Builds a tree in one pass over elements that are in order.
    pub fn from_sorted(mut handles: impl ExactSizeIterator<Item = Handle>) -> Self {
        let mut level: Vec<Node> = even_widths(handles.len())
            .map(|width| Node::Leaf(Leaf::new(handles.by_ref().take(width))))
            .collect();
        while level.len() > 1 {
            let mut nodes = level.into_iter();
            level = even_widths(nodes.len()).map(|width| nodes.by_ref().take(width).collect()).collect();
        }
        Self { root: level.pop().expect("even no elements get a leaf") }
    }

    /// The leaf that the choices lead to, and how many elements come before it.
    #[inline(always)]
    fn descend(&self, mut choose: impl FnMut(&Branch, usize) -> usize) -> (&Leaf, usize) {
        let (mut node, mut start) = (&self.root, 0);
        loop {
            match node {
                Node::Leaf(leaf) => return (leaf, start),
                Node::Branch(branch) => {
                    let index = choose(branch, start);
                    (node, start) = (&branch.children()[index], start + branch.start_of(index));
                }
            }
        }
    }

    #[inline]
    pub fn count_before(&self, boundary: &Boundary<impl Fn(&[u8]) -> bool>) -> usize {
        let (leaf, start) = self.descend(|branch, _| branch.child_before(boundary));
        start + leaf.count_before(boundary)
    }

    /// The element must be in the tree.
    #[inline]
    pub fn rank(&self, handle: Handle) -> usize {
        let boundary = just_after(&handle);
        let (leaf, start) = self.descend(|branch, _| branch.child_before(&boundary));
        start + leaf.position(handle)
    }

    /// The part of `ranks` that is in the same leaf as `rank`.
    #[inline]
    pub fn run_around(&self, rank: usize, ranks: &Range<usize>) -> &[Slot] {
        let (leaf, start) = self.descend(|branch, start| branch.child_with_rank(rank - start));
        &leaf.slots()[ranks.start.saturating_sub(start)..leaf.slots().len().min(ranks.end - start)]
    }

    #[inline]
    pub fn insert(&mut self, handle: Handle) {
        assert!(self.root.len() < u32::MAX as usize, "ranks have 32 bits");
        if let Some(upper) = insert_under(&mut self.root, handle, &just_after(&handle)) {
            let lower = mem::replace(&mut self.root, Node::Leaf(Leaf::new(iter::empty())));
            self.root = [lower, upper].into_iter().collect();
        }
    }

    /// The element must be in the tree.
    #[inline]
    pub fn remove(&mut self, handle: Handle) {
        self.remove_run(&mut One(handle, just_after(&handle)));
    }

    /// Removes as many of the first of these ranks as one leaf holds, and names their elements to `removed`.
    #[inline]
    pub fn remove_some(&mut self, ranks: Range<usize>, removed: impl FnMut(Handle)) {
        self.remove_run(&mut Ranks(ranks, removed));
    }

    #[inline(always)]
    fn remove_run(&mut self, seek: &mut impl Seek) {
        remove_under(&mut self.root, seek);
        if let Node::Branch(branch) = &mut self.root
            && branch.children().len() == 1
        {
            self.root = branch.take_children().remove(0);
        }
    }

    pub fn estimate_footprint(&self) -> usize {
        self.root.estimate_footprint()
    }
}

/// Shares items out among as few nodes as will leave each a little room.
fn even_widths(items: usize) -> impl Iterator<Item = usize> {
    let nodes = items.div_ceil(MAX_WIDTH * 7 / 8).max(1);
    (0..nodes).map(move |node| (items + node) / nodes)
}

/// Returns the node's upper half, if it had to split.
fn insert_under(node: &mut Node, handle: Handle, place: &Boundary<impl Fn(&[u8]) -> bool>) -> Option<Node> {
    let index = match node {
        Node::Leaf(leaf) => {
            let index = leaf.count_before(place);
            leaf.insert(index, handle);
            index
        }
        Node::Branch(branch) => {
            let index = branch.child_before(place);
            let upper = insert_under(branch.child_mut(index), handle, place);
            branch.child_grew(index);
            branch.adopt_half(index, upper?);
            index
        }
    };
    (node.width() >= MAX_WIDTH).then(|| node.split_after_growth(index))
}

/// Returns how many elements went.
fn remove_under(node: &mut Node, seek: &mut impl Seek) -> usize {
    match node {
        Node::Leaf(leaf) => {
            let run = seek.in_leaf(leaf);
            leaf.remove(run.clone());
            run.len()
        }
        Node::Branch(branch) => {
            let index = seek.in_branch(branch);
            let lost = remove_under(branch.child_mut(index), seek);
            branch.child_shrank(index, lost);
            lost
        }
    }
}

/// An element, and the place just after it.
struct One<F>(Handle, Boundary<F>);

impl<F: Fn(&[u8]) -> bool> Seek for One<F> {
    #[inline(always)]
    fn in_branch(&mut self, branch: &Branch) -> usize {
        branch.child_before(&self.1)
    }

    #[inline(always)]
    fn in_leaf(&mut self, leaf: &Leaf) -> Range<usize> {
        let index = leaf.position(self.0);
        index..index + 1
    }
}

/// Ranks within the current node, and whom to tell of the elements found.
struct Ranks<F>(Range<usize>, F);

impl<F: FnMut(Handle)> Seek for Ranks<F> {
    #[inline(always)]
    fn in_branch(&mut self, branch: &Branch) -> usize {
        let index = branch.child_with_rank(self.0.start);
        self.0 = self.0.start - branch.start_of(index)..self.0.end - branch.start_of(index);
        index
    }

    #[inline(always)]
    fn in_leaf(&mut self, leaf: &Leaf) -> Range<usize> {
        let run = self.0.start..self.0.end.min(leaf.slots().len());
        leaf.slots()[run.clone()].iter().for_each(|slot| self.1(slot.handle));
        run
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let Node::Branch(root) = &mut self.root else { return };
        if let [Node::Branch(_), ..] = root.children() {
            let mut waiting = root.take_children();
            // Each piece is one branch's leaves.
            reclaim::defer(iter::from_fn(move || {
                let Node::Branch(mut branch) = waiting.pop()? else { unreachable!("only branches wait") };
                waiting.extend(
                    branch.take_children().into_iter().filter(|child| matches!(child, Node::Branch(_))),
                );
                Some(())
            }));
        }
    }
}
