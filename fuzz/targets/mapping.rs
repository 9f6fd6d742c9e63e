//! A mapping is accepted, or refused with a line that it has.

#![no_main]

use levee_database::Mapping;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: (&str, &str, &[u8])| {
    let (key, rest, other) = input;
    let text = format!("[[table]]\nname = 't'\nkeys = ['{key}']\n{rest}");
    match Mapping::parse(&text, "m") {
        Ok(mapping) => {
            for template in mapping.tables.iter().flat_map(|table| table.templates()) {
                let holes = template.holes.iter().map(|(_, after)| format!("-7{after}"));
                let own = template.prefix.clone() + &String::from_iter(holes);
                assert!(template.matches(own.as_bytes(), |_| true));
                assert!(!template.matches(other, |_| true) || template.matches(other, |_| false));
            }
        }
        Err(error) => {
            let error = error.to_string();
            let (line, _) = error.strip_prefix("m, line ").and_then(|rest| rest.split_once(':')).unwrap();
            assert!(line.parse::<usize>().unwrap() <= text.split('\n').count());
        }
    }
});
