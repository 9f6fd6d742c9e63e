//! A `redis.conf` is refused with a reason, or gives settings that read back as themselves.

#![no_main]

use std::fs;

use levee_node::config::{Config, Directive};
use levee_node::config_file;
use libfuzzer_sys::fuzz_target;
use tempfile::NamedTempFile;

thread_local!(static FILE: NamedTempFile = NamedTempFile::new().unwrap());

fuzz_target!(|text: &[u8]| {
    // It would have the fuzzer read whatever file it names.
    if String::from_utf8_lossy(text).to_lowercase().contains("include") {
        return;
    }
    let loaded = FILE.with(|file| {
        fs::write(file, text).unwrap();
        config_file::load(file.path(), Config::default())
    });
    match loaded {
        Ok(mut config) => Directive::all().for_each(|directive| {
            let shown = directive.get(&config);
            assert_eq!(directive.set(&mut config, &shown), Ok(()), "{} {shown:?}", directive.name());
            assert_eq!(directive.get(&config), shown);
        }),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
