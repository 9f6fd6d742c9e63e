//! Requests parse alike however they are split across reads, and survive being encoded again.

#![no_main]

use levee_common::clients::{ClientFilter, Tracker};
use levee_common::command;
use levee_common::resp::{
    Frame, ProtocolError, RequestParser, encode_request, split_words, transcode_inline,
};
use libfuzzer_sys::fuzz_target;

type Request = Vec<Vec<u8>>;

fuzz_target!(|data: &[u8]| {
    let [step, input @ ..] = data else { return };
    let whole = parse(input, input.len().max(1));
    assert_eq!(parse(input, usize::from(*step % 16) + 1), whole);

    let (requests, _) = whole;
    let mut encoded = Vec::new();
    for request in &requests {
        encode_request(&mut encoded, request);
        route(&request.iter().map(Vec::as_slice).collect::<Vec<_>>());
    }
    assert_eq!(parse(&encoded, encoded.len().max(1)), (requests, None));
});

/// Feeds `input` in pieces of `step` bytes, as a socket might deliver it.
fn parse(input: &[u8], step: usize) -> (Vec<Request>, Option<ProtocolError>) {
    let (mut parser, mut requests, mut start) = (RequestParser::default(), Vec::new(), 0);
    let outcome = (0..input.len()).step_by(step).chain([input.len()]).try_for_each(|end| {
        loop {
            let (unread, mut args) = (&input[start..end], Vec::new());
            let (len, request) = match parser.parse(unread, &mut args)? {
                Frame::Incomplete => return Ok(()),
                Frame::Array { len } => (len, args.into_iter().map(Vec::from).collect()),
                Frame::Inline { len } => (len, inline_words(&unread[..len])?),
            };
            requests.push(request);
            start += len;
        }
    });
    (requests, outcome.err())
}

fn inline_words(line: &[u8]) -> Result<Request, ProtocolError> {
    let (mut transcoded, mut expected) = (Vec::new(), Vec::new());
    let words = split_words(line);
    assert_eq!(transcode_inline(line, &mut transcoded).err(), words.as_ref().err().copied());
    let words = words?;
    encode_request(&mut expected, &words);
    assert_eq!(transcoded, expected);
    Ok(words)
}

fn route(request: &[&[u8]]) {
    if let Ok(spec) = command::resolve(request) {
        assert!(spec.key_positions(request).all(|(index, _)| (1..request.len()).contains(&index)));
        if let Some((at, unit)) = command::timeout_word(spec, request) {
            assert!(unit.parse(request[at]).ok().is_none_or(|millis| millis >= 0));
        }
        let args = spec.args(request);
        _ = (
            ClientFilter::of_list(args),
            ClientFilter::of_kill(args, 1, &Default::default()),
            Tracker::parse(args, None, |_| true),
        );
    }
}
