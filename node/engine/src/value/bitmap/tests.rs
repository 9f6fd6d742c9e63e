//! Each word-wide loop against one that takes a bit at a time.

use super::*;

/// Mostly long stretches of one value, which the searches skip by blocks.
fn stretches(random: &mut fastrand::Rng, longest: usize) -> Vec<u8> {
    let mut bytes = vec![[0, 0xff][random.usize(..2)]; random.usize(..longest)];
    for _ in 0..[0, 2, longest][random.usize(..3)].min(bytes.len()) {
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
    }
    bytes
}

#[test]
fn counting_and_finding() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let longest = [3, 40, 600][random.usize(..3)];
        let bytes = stretches(&mut random, longest);
        let start = random.usize(..=bytes.len() * 8);
        let bits = start..random.usize(start..=bytes.len() * 8);
        assert_eq!(count(&bytes, bits.clone()), bits.clone().filter(|&bit| get(&bytes, bit)).count());
        for value in [false, true] {
            assert_eq!(
                find(&bytes, bits.clone(), value),
                bits.clone().find(|&bit| get(&bytes, bit) == value)
            );
        }
    }
}

#[test]
fn combining() {
    use Operator::*;
    let mut random = fastrand::Rng::with_seed(2);
    for operator in [And, Or, Xor, Not, Diff, Diff1, AndOr, One].repeat(8) {
        let count = if operator == Not { 1 } else { random.usize(2..5) };
        let sources: Vec<_> = (0..count).map(|_| stretches(&mut random, 10_000)).collect();
        let mut result = vec![0; sources.iter().map(Vec::len).max().unwrap()];
        operator.apply(&sources.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut result);
        for bit in (0..result.len() * 8).step_by(7) {
            let first = get(&sources[0], bit);
            let set = sources.iter().filter(|source| get(source, bit)).count();
            let expected = match operator {
                And => set == count,
                Or => set > 0,
                Xor => set % 2 == 1,
                Not => !first,
                Diff => first && set == 1,
                Diff1 => !first && set > 0,
                AndOr => first && set > 1,
                One => set == 1,
            };
            assert_eq!(get(&result, bit), expected, "{operator:?}, bit {bit}");
        }
    }
}

#[test]
fn fields() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..10_000 {
        let is_signed = random.bool();
        let field =
            Field { offset: random.usize(..40), width: random.u32(1..=63 + u32::from(is_signed)), is_signed };
        let value = random.i128(..) >> random.u32(62..128);
        let (span, wrapped) = (1i128 << field.width, field.fit(value, Overflow::Wrap).unwrap());
        let (min, max) = if is_signed { (-span / 2, span / 2 - 1) } else { (0, span - 1) };
        assert_eq!(i128::from(wrapped), (value - min).rem_euclid(span) + min);
        assert_eq!(field.fit(value, Overflow::Saturate), Some(value.clamp(min, max) as i64));
        assert_eq!(field.fit(value, Overflow::Fail), (min..=max).contains(&value).then_some(wrapped));

        let mut bytes: Vec<u8> = (0..field.end_byte() + random.usize(..16)).map(|_| random.u8(..)).collect();
        let mut expected = bytes.clone();
        for (shift, bit) in (0..field.width).rev().zip(field.offset..) {
            replace(&mut expected, bit, wrapped >> shift & 1 == 1);
        }
        field.set(&mut bytes, wrapped);
        assert_eq!((field.get(&bytes), &bytes), (wrapped, &expected));
    }
}
