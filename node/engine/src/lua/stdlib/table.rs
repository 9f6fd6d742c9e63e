//! Guards for the `table` functions that write.

use crate::lua::{Position, Raise, Run, Stack, Value, Verdict};

/// A sort of no more elements ends within milliseconds, even in its quadratic worst case.
const MAX_UNWATCHED_SORT: usize = 1000;

pub fn open(stack: &mut Stack<'_>, table: Position) -> Result<(), Raise> {
    stack.guard(table, &[("insert", insert), ("remove", remove), ("sort", sort)])
}

/// Accounts for moving the elements from `first` on. A table can claim a length, and a script a position,
/// that would have Lua move billions of nils.
fn afford_shift(stack: &Stack<'_>, run: &mut Run<'_>, first: i64) -> Result<Verdict, Raise> {
    let moved = usize::try_from(stack.length(1) as i64 - i64::from(first as i32)).unwrap_or(0);
    // Each real element takes sixteen bytes.
    if moved > stack.memory_used() / 16 {
        return Err(Raise::argument(2, "position out of bounds"));
    }
    run.spend(moved).map(|()| Verdict::Proceed)
}

fn insert(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Result<Verdict, Raise> {
    stack.expect_table(1)?;
    run.workspace.anchors.expect_writable(stack, 1)?;
    if stack.arguments() == 3 { afford_shift(stack, run, stack.integer(2)?) } else { Ok(Verdict::Proceed) }
}

fn remove(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Result<Verdict, Raise> {
    stack.expect_table(1)?;
    match stack.integer_or(2, 0)? as i32 {
        ..=0 => Ok(Verdict::Proceed),
        first => afford_shift(stack, run, first.into()),
    }
}

fn sort(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Result<Verdict, Raise> {
    stack.expect_table(1)?;
    let len = stack.length(1);
    run.spend(len * 16)?;
    if len > MAX_UNWATCHED_SORT && (stack.is_omitted(2) || stack.argument(2) == Value::Function) {
        stack.push_copy(1)?;
        let order = stack.push_anchored(run.workspace.anchors.interruptible_order)?;
        if !stack.is_omitted(2) {
            stack.push_copy(2)?;
        }
        stack.call(run, order, None)?;
    }
    Ok(Verdict::Proceed)
}
