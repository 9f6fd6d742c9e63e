//! The dense form: six bits a register, lowest first, so three bytes hold four.

use super::REGISTERS;
use super::hash::Observation;

pub const SIZE: usize = REGISTERS / 4 * 3;
pub type Packed = [u8; SIZE];

/// Returns whether the register was lower.
#[inline]
pub fn raise(packed: &mut [u8], Observation { register, rank }: Observation) -> bool {
    let (group, shift) = (&mut packed.as_chunks_mut::<3>().0[register / 4], register % 4 * 6);
    let bits = u32::from_le_bytes([group[0], group[1], group[2], 0]);
    let is_lower = bits >> shift & 63 < rank.into();
    if is_lower {
        group.copy_from_slice(&(bits & !(63 << shift) | u32::from(rank) << shift).to_le_bytes()[..3]);
    }
    is_lower
}
