//! Unions, intersections and differences.

use foldhash::{HashMap, HashMapExt, HashSet};
use levee_common::command::{Args, CommandError, SortedSetError};
use levee_common::number::parse_double;
use levee_common::resp::Reply;

use super::input::{Candidate, Input};
use super::{End, Layout, at_least, replace};
use crate::commands::Outcome;
use crate::context::Call;
use crate::store::{Entry, HANDFUL, Store};
use crate::value::sorted_set::Scored;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

/// What becomes of the result, which decides the options that are allowed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Listed,
    Stored,
    Counted,
}

#[derive(Clone, Copy)]
enum Aggregate {
    Sum,
    Min,
    Max,
}

impl Aggregate {
    #[inline]
    fn combine(self, so_far: f64, score: f64) -> f64 {
        match self {
            Self::Sum => or_zero(so_far + score),
            Self::Min if score < so_far => score,
            Self::Max if score > so_far => score,
            Self::Min | Self::Max => so_far,
        }
    }
}

/// Infinities can make NaN, which counts as zero.
#[inline]
fn or_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

struct Query<'a> {
    operation: Operation,
    /// With their weights. Except for a difference, the smallest comes first.
    inputs: Vec<(Input<'a>, f64)>,
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
}

impl<'a> Query<'a> {
    fn parse(
        store: &'a mut Store,
        operation: Operation,
        usage: Use,
        name: &'static str,
        mut args: Args<'_>,
    ) -> Result<Self, CommandError> {
        let count @ 1.. = args.parse::<i64>()? else { return Err(SortedSetError::NoInput(name).into()) };
        let keys = args.several(count as usize).ok_or(CommandError::Syntax)?;
        for key in keys {
            Input::of(store.get(key))?;
        }
        let store = &*store;
        let inputs = keys.iter().map(|key| Ok((Input::of(store.peek(key))?, 1.0)));
        let inputs = inputs.collect::<Result<_, CommandError>>()?;
        let mut query = Self { operation, inputs, aggregate: Aggregate::Sum, with_scores: false, limit: 0 };
        let combines_scores = operation != Operation::Difference && usage != Use::Counted;
        while let Some(option) = args.keyword() {
            match &*option {
                b"WEIGHTS" if combines_scores && args.len() >= keys.len() => {
                    for (_, weight) in &mut query.inputs {
                        *weight = parse_double(args.bytes()?).ok_or(SortedSetError::Weight)?;
                    }
                }
                b"AGGREGATE" if combines_scores => {
                    query.aggregate = match args.keyword().as_deref() {
                        Some(b"SUM") => Aggregate::Sum,
                        Some(b"MIN") => Aggregate::Min,
                        Some(b"MAX") => Aggregate::Max,
                        _ => return Err(CommandError::Syntax),
                    };
                }
                b"WITHSCORES" if usage == Use::Listed => query.with_scores = true,
                b"LIMIT" if usage == Use::Counted => {
                    query.limit = at_least(0, &mut args)?.ok_or(SortedSetError::NegativeLimit)?;
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        // Redis sums in this order too, which shows in how the sums round.
        if operation != Operation::Difference {
            query.inputs.sort_by_key(|(input, _)| input.len());
        }
        Ok(query)
    }

    /// The result, in order.
    fn evaluate(&self) -> Vec<Candidate<'a>> {
        let mut result = match self.operation {
            Operation::Union => self.union(),
            Operation::Intersection => self.intersection(),
            Operation::Difference => self.difference(),
        };
        result.sort_unstable_by(|a, b| scored(a).order(&scored(b)));
        result
    }

    fn union(&self) -> Vec<Candidate<'a>> {
        let mut scores = HashMap::with_capacity(self.inputs.last().map_or(0, |(input, _)| input.len()));
        for &(input, weight) in &self.inputs {
            for (member, score) in input.iter() {
                let score = or_zero(score * weight);
                let combine = |so_far: &mut f64| *so_far = self.aggregate.combine(*so_far, score);
                scores.entry(member).and_modify(combine).or_insert(score);
            }
        }
        scores.into_iter().collect()
    }

    fn intersection(&self) -> Vec<Candidate<'a>> {
        let (first, weight) = self.inputs[0];
        let mut result: Vec<_> =
            first.iter().map(|(member, score)| (member, or_zero(score * weight))).collect();
        for &(input, weight) in &self.inputs[1..] {
            sift(&mut result, input, |so_far, found| Some(self.aggregate.combine(so_far, found? * weight)));
        }
        result
    }

    fn difference(&self) -> Vec<Candidate<'a>> {
        let mut result: Vec<_> = self.inputs[0].0.iter().collect();
        // Each of the others costs its own size or the result's, whichever is less.
        let mut unwanted = HashSet::default();
        for &(input, _) in &self.inputs[1..] {
            if input.len() < result.len() {
                unwanted.extend(input.iter().map(|(member, _)| member));
            } else {
                sift(&mut result, input, |score, found| found.is_none().then_some(score));
            }
        }
        result.retain(|(member, _)| !unwanted.contains(member));
        result
    }
}

/// Looks each candidate up in `input`, and keeps it if `rescore` makes a score of its own and the one found.
fn sift(
    candidates: &mut Vec<Candidate<'_>>,
    input: Input<'_>,
    rescore: impl Fn(f64, Option<f64>) -> Option<f64>,
) {
    for chunk in candidates.chunks_mut(HANDFUL) {
        input.prefetch(chunk.iter().map(|(member, _)| &**member));
        for (member, score) in chunk {
            *score = rescore(*score, input.score(member)).unwrap_or(f64::NAN);
        }
    }
    candidates.retain(|(_, score)| !score.is_nan());
}

#[inline]
fn scored<'a>((member, score): &'a Candidate<'_>) -> Scored<'a> {
    Scored { member, score: *score }
}

pub fn list(store: &mut Store, operation: Operation, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let query = Query::parse(store, operation, Use::Listed, call.spec.name, call.spec.args(call.request))?;
    Layout::new(query.with_scores, reply).write_all(query.evaluate().iter().map(scored), End::Min, reply);
    Ok(())
}

pub fn save(store: &mut Store, operation: Operation, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let mut args = call.spec.args(call.request);
    let (target, limit) = (args.bytes()?, store.limits.sorted_set);
    let elements = Query::parse(store, operation, Use::Stored, call.spec.name, args)?.evaluate();
    let result = Entry::of_sorted_set(target, elements.iter().map(scored), limit);
    replace(store, target, result, call.spec.name, reply);
    Ok(())
}

pub fn count_shared(store: &mut Store, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let args = call.spec.args(call.request);
    let Query { inputs, limit, .. } =
        Query::parse(store, Operation::Intersection, Use::Counted, call.spec.name, args)?;
    let is_shared =
        |(member, _): &Candidate<'_>| inputs[1..].iter().all(|(input, _)| input.score(member).is_some());
    reply.count(
        inputs[0].0.iter().filter(is_shared).take(if limit == 0 { usize::MAX } else { limit }).count(),
    );
    Ok(())
}
