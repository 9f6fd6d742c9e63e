//! The dense form: six bits a register, lowest first, so three bytes hold four.

use super::REGISTERS;
use super::hash::Observation;
use crate::structures::vectorised;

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

/// Raises each rank to that of its register.
pub fn merge_into(ranks: &mut [u8; REGISTERS], packed: &Packed) {
    vectorised(
        #[inline(always)]
        || {
            for (ranks, &[a, b, c]) in ranks.as_chunks_mut::<4>().0.iter_mut().zip(packed.as_chunks().0) {
                let registers = [a & 63, (a >> 6 | b << 2) & 63, (b >> 4 | c << 4) & 63, c >> 2];
                for (rank, register) in ranks.iter_mut().zip(registers) {
                    *rank = register.max(*rank);
                }
            }
        },
    );
}

pub fn pack(ranks: &[u8; REGISTERS], packed: &mut [u8]) {
    vectorised(
        #[inline(always)]
        || {
            for (group, &[a, b, c, d]) in packed.as_chunks_mut().0.iter_mut().zip(ranks.as_chunks().0) {
                *group = [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2];
            }
        },
    );
}
