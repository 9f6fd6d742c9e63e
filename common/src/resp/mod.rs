//! The Redis wire protocol, versions 2 and 3.

mod inline;
mod reply;
mod request;
mod scan;
mod value;

pub use inline::{is_http, split_words, transcode_inline};
pub use reply::{Deferred, MAX_REPLY_LEN, Protocol, Reply};
pub use request::{
    Frame, MAX_BULK_LEN, MAX_LINE_LEN, MAX_REQUEST_LEN, ProtocolError, RequestLimits, RequestParser,
    check_anonymous, encode_request, recycle,
};
pub use scan::{MalformedReply, ReplyScanner};
pub use value::Value;

/// Appends `<marker><length>\r\n`. Nearly all lengths are short, and skip the general formatter.
#[inline(always)]
fn put_header(out: &mut Vec<u8>, marker: u8, length: usize) {
    if length < 10 {
        out.extend_from_slice(&[marker, b'0' + length as u8, b'\r', b'\n']);
    } else if length < 100 {
        let (tens, ones) = (length as u8 / 10, length as u8 % 10);
        out.extend_from_slice(&[marker, b'0' + tens, b'0' + ones, b'\r', b'\n']);
    } else {
        put_line(out, marker, itoa::Buffer::new().format(length).as_bytes());
    }
}

#[inline]
fn put_line(out: &mut Vec<u8>, marker: u8, text: &[u8]) {
    out.push(marker);
    out.extend_from_slice(text);
    out.extend_from_slice(b"\r\n");
}

#[inline(always)]
fn put_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    // Room for the framing too, or a big value's last two bytes would double the buffer.
    out.reserve(bytes.len() + 16);
    put_header(out, b'$', bytes.len());
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}
