//! Glob matching agrees with a plain model, which tracks every place in the text that a pattern can reach.

#![no_main]

use levee_common::glob;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: (&[u8], &[u8])| {
    let (pattern, text) = input;
    assert_eq!(glob::matches(pattern, text), model(pattern, text));

    let escaped: Vec<u8> = text.iter().flat_map(|&byte| [b'\\', byte]).collect();
    assert!(glob::matches(&escaped, text));
    assert_eq!(glob::matches(&escaped, pattern), pattern == text);
});

fn model(mut pattern: &[u8], text: &[u8]) -> bool {
    let mut reached = vec![0];
    while let Some(element) = pattern.split_off(..first_element_len(pattern)).filter(|it| !it.is_empty()) {
        reached = match (element, reached.first()) {
            (_, None) => return false,
            (b"*", Some(&earliest)) => (earliest..=text.len()).collect(),
            _ => {
                let fits = |at: &usize| text.get(*at..=*at).is_some_and(|byte| glob::matches(element, byte));
                reached.into_iter().filter(fits).map(|at| at + 1).collect()
            }
        };
    }
    reached.contains(&text.len())
}

fn first_element_len(pattern: &[u8]) -> usize {
    let mut class = match pattern {
        [] => return 0,
        [b'\\', _, ..] => return 2,
        [b'[', b'^', class @ ..] | [b'[', class @ ..] => class,
        _ => return 1,
    };
    loop {
        class = match class {
            [] => return pattern.len(),
            [b']', rest @ ..] => return pattern.len() - rest.len(),
            [b'\\', _, rest @ ..] | [_, b'-', _, rest @ ..] | [_, rest @ ..] => rest,
        };
    }
}
