use fastrand::Rng;

use super::node::{MIN_WIDTH, Node};
use super::*;
use crate::structures::{heap, reclaim};

type Model = Vec<(f64, Vec<u8>)>;

fn scored((score, member): &(f64, Vec<u8>)) -> Scored<'_> {
    Scored { member, score: *score }
}

/// Checks widths, counts and separators, and returns the height.
fn check_shape(node: &Node, min_width: usize) -> usize {
    assert!((min_width..MAX_WIDTH).contains(&node.width()));
    let Node::Branch(branch) = node else { return 0 };
    let height = check_shape(&branch.children()[0], MIN_WIDTH);
    for (index, child) in branch.children().iter().enumerate() {
        assert!(index == 0 || check_shape(child, MIN_WIDTH) == height);
        assert_eq!(branch.start_of(index + 1) - branch.start_of(index), child.len());
        assert_eq!(branch.child_before(&element::just_after(&child.first())), index);
    }
    height + 1
}

fn assert_all_memory_returns(ranking: Ranking) {
    drop(ranking);
    while reclaim::step() {}
    assert_eq!(heap::usage().used, 0);
}

fn compare_with_a_sorted_vector(mut score_at: impl FnMut(&mut Rng, usize) -> f64) {
    let mut random = Rng::with_seed(1);
    let (mut ranking, mut model) = (Ranking::from_sorted([].into_iter()), Model::new());
    let mut greatest_height = 0;
    for step in 0..6000 {
        let (member, score) = (random.u16(..700).to_string().into_bytes(), score_at(&mut random, step));
        let rank = model.iter().position(|(_, other)| *other == member);
        let old_score = rank.map(|rank| model[rank].0);
        assert_eq!((ranking.score(&member), ranking.rank(&member)), (old_score, rank.zip(old_score)));
        let below = model.partition_point(|element| (element.0, &element.1) < (score, &member));
        assert_eq!(ranking.count_before(score, |other| *other < *member), below);

        let start = random.usize(..=model.len());
        let is_shrinking = step % 2000 > 1500;
        let ranks = start..model.len().min(start + random.usize(..if is_shrinking { 40 } else { 4 }));
        assert!(ranking.range(ranks.clone()).rev().eq(model[ranks.clone()].iter().rev().map(scored)));
        match random.u8(..10) {
            0 => {
                ranking.remove_range(ranks.clone());
                model.drain(ranks);
            }
            1 => assert_eq!(ranking.remove(&member), rank.map(|rank| model.remove(rank)).is_some()),
            _ => {
                ranking.update(&member, |old| (old == old_score).then_some(score));
                model.insert(below, (score, member));
                rank.map(|rank| model.remove(rank + usize::from(rank >= below)));
            }
        }
        if step % 50 == 0 {
            greatest_height = greatest_height.max(check_shape(&ranking.tree.root, 0));
            assert!(ranking.range(0..ranking.len()).eq(model.iter().map(scored)), "step {step}");
        }
        if step % 1700 == 0 {
            ranking = ranking.clone();
        }
    }
    assert!(greatest_height >= 3);
    assert_all_memory_returns(ranking);
}

#[test]
fn scattered_scores_keep_their_order() {
    compare_with_a_sorted_vector(|random, _| random.f64() * 2000.0 - 1000.0);
}

#[test]
fn equal_and_extreme_scores_keep_their_order() {
    let scores = [f64::NEG_INFINITY, f64::MIN, -0.0, 0.0, 5e-324, 1.0, 1.0 + f64::EPSILON, f64::INFINITY];
    compare_with_a_sorted_vector(|random, _| scores[random.usize(..scores.len())]);
}

#[test]
fn rising_and_falling_scores_keep_their_order() {
    compare_with_a_sorted_vector(|_, step| if step % 3000 < 1500 { step as f64 } else { -(step as f64) });
}

#[test]
fn a_tree_of_any_size_is_built_balanced_and_empties_from_both_ends() {
    for len in (0..70).chain([343, 344]) {
        let model: Model = (0..len).map(|n: u16| (n.into(), n.to_le_bytes().into())).collect();
        let mut ranking = Ranking::from_sorted(model.iter().map(scored));
        check_shape(&ranking.tree.root, 0);
        let (mut ours, mut theirs) = (ranking.range(0..model.len()), model.iter().map(scored));
        for _ in 0..=len {
            assert_eq!((ours.next(), ours.next_back()), (theirs.next(), theirs.next_back()));
        }
        ranking.remove_range(model.len() / 2..model.len());
        ranking.remove_range(0..model.len() / 2);
        assert_eq!((ranking.len(), check_shape(&ranking.tree.root, 0)), (0, 0));
        assert_all_memory_returns(ranking);
    }
}
