//! `math.random`, which for a given seed yields the same numbers as in Redis, on any platform.

use crate::lua::{Position, Raise, Returned, Run, Stack};

/// The generator that POSIX specifies for `lrand48`.
pub struct Rand48(u64);

impl Rand48 {
    fn seeded(seed: u32) -> Self {
        Self(u64::from(seed) << 16 | 0x330e)
    }

    /// A number from 0 up to, but not including, 1.
    fn fraction(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(0x5_deec_e66d).wrapping_add(0xb) & ((1 << 48) - 1);
        f64::from((self.0 >> 17) as i32 % i32::MAX) / f64::from(i32::MAX)
    }
}

impl Default for Rand48 {
    fn default() -> Self {
        Self::seeded(0x1234_abcd)
    }
}

pub fn open(stack: &mut Stack<'_>, math: Position) -> Result<(), Raise> {
    stack.define(math, &[("random", random), ("randomseed", seed)])
}

fn random(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    let fraction = run.engine.lua.random.fraction();
    let bound = |at| stack.integer(at).map(|bound| f64::from(bound as i32));
    let (low, high) = match stack.arguments() {
        0 => return stack.return_number(fraction),
        1 => (1.0, bound(1)?),
        2 => (bound(1)?, bound(2)?),
        _ => return Err(Raise::message("wrong number of arguments")),
    };
    if low > high {
        return Err(Raise::argument(stack.arguments(), "interval is empty"));
    }
    stack.return_number((fraction * (high - low + 1.0)).floor() + low)
}

fn seed(stack: &mut Stack<'_>, run: &mut Run<'_>) -> Returned {
    run.engine.lua.random = Rand48::seeded(stack.integer(1)? as u32);
    Ok(0)
}
