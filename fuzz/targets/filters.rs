//! A filter's header and chunks, as `LOADCHUNK` takes them, are refused or give a filter that keeps what is added.

#![no_main]

use levee_engine::value::filter::Filter;
use libfuzzer_sys::fuzz_target;

const ROOM: usize = 1 << 20;

fuzz_target!(|data: &[u8]| {
    let Some((&[kind, offset], data)) = data.split_first_chunk() else { return };
    let Some((figures, chunk)) = data.split_at_checked(56) else { return };
    let header = [if kind & 1 == 0 { b"leveeBF\x01" } else { b"leveeCF\x01" }, figures].concat();
    let Some(Ok(mut filter)) = Filter::of_header(&header, ROOM) else { return };
    if filter.load_chunk(offset.into(), chunk) {
        assert_eq!(filter.chunk(offset.into(), chunk.len()), chunk);
    }
    let added: Vec<_> = chunk.chunks(3).take(50).filter(|item| filter.add(item, ROOM).is_ok()).collect();
    assert!(added.iter().all(|item| filter.contains(item)));
    assert!(matches!(Filter::of_header(&filter.header(), usize::MAX), Some(Ok(_))));
});
