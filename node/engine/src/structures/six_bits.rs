//! Six-bit numbers, lowest bit first, so that three bytes hold four.
//!
//! The compiler turns the plain loops into code that takes over twice as long as the shuffles here.
#![allow(unsafe_code)]

/// Raises each number to the packed one at its place.
pub fn merge_into(numbers: &mut [u8], packed: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && numbers.len().is_multiple_of(32) {
        // SAFETY: the processor has the feature.
        return unsafe { avx2::merge_into(numbers, packed) };
    }
    for (numbers, &[a, b, c]) in numbers.as_chunks_mut::<4>().0.iter_mut().zip(packed.as_chunks().0) {
        let others = [a & 63, (a >> 6 | b << 2) & 63, (b >> 4 | c << 4) & 63, c >> 2];
        numbers.iter_mut().zip(others).for_each(|(number, other)| *number = other.max(*number));
    }
}

/// Each number must be below 64.
pub fn pack(numbers: &[u8], packed: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && numbers.len().is_multiple_of(32) {
        // SAFETY: the processor has the feature.
        return unsafe { avx2::pack(numbers, packed) };
    }
    for (group, &[a, b, c, d]) in packed.as_chunks_mut().0.iter_mut().zip(numbers.as_chunks().0) {
        *group = [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2];
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx2")]
    pub fn merge_into(numbers: &mut [u8], packed: &[u8]) {
        #[rustfmt::skip]
        let widen = _mm256_setr_epi8(
            0, 1, 1, 2, 3, 4, 4, 5, 6, 7, 7, 8, 9, 10, 10, 11,
            4, 5, 5, 6, 7, 8, 8, 9, 10, 11, 11, 12, 13, 14, 14, 15,
        );
        for (numbers, groups) in numbers.as_chunks_mut::<32>().0.iter_mut().zip(packed.as_chunks::<24>().0) {
            // SAFETY: each load lies within its array, and needs no alignment.
            let (old, groups) = unsafe {
                let halves = _mm256_loadu2_m128i(groups[8..].as_ptr().cast(), groups.as_ptr().cast());
                (_mm256_loadu_si256(numbers.as_ptr().cast()), halves)
            };
            // Each 16 bits then hold two numbers: from bit 0 in the even ones, and from bit 4 in the odd.
            let pairs = _mm256_shuffle_epi8(groups, widen);
            let pairs = _mm256_blend_epi16::<0xaa>(pairs, _mm256_srli_epi16::<4>(pairs));
            let low = _mm256_and_si256(pairs, _mm256_set1_epi16(0x3f));
            let high = _mm256_and_si256(_mm256_slli_epi16::<2>(pairs), _mm256_set1_epi16(0x3f00));
            let new = _mm256_max_epu8(old, _mm256_or_si256(low, high));
            // SAFETY: as for the load.
            unsafe { _mm256_storeu_si256(numbers.as_mut_ptr().cast(), new) };
        }
    }

    #[target_feature(enable = "avx2")]
    pub fn pack(numbers: &[u8], packed: &mut [u8]) {
        let narrow = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
        for (groups, numbers) in packed.as_chunks_mut::<24>().0.iter_mut().zip(numbers.as_chunks::<32>().0) {
            // SAFETY: the load lies within the array, and needs no alignment.
            let numbers = unsafe { _mm256_loadu_si256(numbers.as_ptr().cast()) };
            let pairs = _mm256_maddubs_epi16(numbers, _mm256_set1_epi16(1 | 64 << 8));
            let fours = _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 | 4096 << 16));
            let halves = _mm256_shuffle_epi8(fours, _mm256_broadcastsi128_si256(narrow));
            let joined = _mm256_permutevar8x32_epi32(halves, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7));
            // SAFETY: these store 16 bytes and then 8, which is the whole array, and need no alignment.
            unsafe {
                _mm_storeu_si128(groups.as_mut_ptr().cast(), _mm256_castsi256_si128(joined));
                _mm_storeu_si64(groups[16..].as_mut_ptr(), _mm256_extracti128_si256::<1>(joined));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_agree_with_the_bits() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in [4, 28, 32, 36, 640, 644] {
            let [numbers, others] = [(); 2].map(|()| Vec::from_iter((0..len).map(|_| random.u8(..64))));
            let (mut packed, mut merged) = (vec![0; len / 4 * 3], others.clone());
            pack(&numbers, &mut packed);
            assert!(
                (0..len * 6).all(|bit| packed[bit / 8] >> (bit % 8) & 1 == numbers[bit / 6] >> (bit % 6) & 1)
            );
            merge_into(&mut merged, &packed);
            assert_eq!(merged, Vec::from_iter(numbers.iter().zip(&others).map(|(a, b)| *a.max(b))));
        }
    }
}
