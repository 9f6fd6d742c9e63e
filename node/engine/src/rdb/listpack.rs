//! Redis's listpacks.
//!
//! ```text
//! size: u32 | count: u16 | elements, each a tag, its data, and the size of those two written backwards | 255
//! ```

use super::Flaw;

const HEADER_SIZE: usize = 6;
const END: u8 = 255;

/// Redis's packed collections hold as a number whatever is spelled like one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

impl Element<'_> {
    #[inline(always)]
    pub fn spelled<R>(self, read: impl FnOnce(&[u8]) -> R) -> R {
        match self {
            Self::Bytes(bytes) => read(bytes),
            Self::Integer(number) => read(itoa::Buffer::new().format(number).as_bytes()),
        }
    }

    #[inline]
    pub fn integer(self) -> Result<i64, Flaw> {
        if let Self::Integer(number) = self { Ok(number) } else { Err(Flaw::Packing) }
    }
}

/// The unread part of a packed collection.
pub struct Unread<'a>(pub &'a [u8]);

impl<'a> Unread<'a> {
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], Flaw> {
        self.0.split_off(..len).ok_or(Flaw::Packing)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Flaw> {
        self.take(N)?.try_into().map_err(|_| Flaw::Packing)
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8, Flaw> {
        self.array().map(|[byte]| byte)
    }

    /// A little-endian length of four bytes.
    #[inline]
    pub fn length(&mut self) -> Result<usize, Flaw> {
        Ok(u32::from_le_bytes(self.array()?) as usize)
    }

    /// A little-endian signed integer of one to eight bytes.
    #[inline(always)]
    pub fn integer(&mut self, width: usize) -> Result<i64, Flaw> {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(self.take(width)?);
        Ok(i64::from_le_bytes(bytes) >> (64 - 8 * width))
    }
}

/// Whether a header's count agrees with the elements. Its highest value means that it is unknown.
pub fn counts_match(announced: [u8; 2], found: usize) -> bool {
    let announced = u16::from_le_bytes(announced);
    announced == u16::MAX || usize::from(announced) == found
}

pub struct Reader<'a> {
    unread: Unread<'a>,
    announced: [u8; 2],
    found: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self, Flaw> {
        let mut unread = Unread(bytes.strip_suffix(&[END]).ok_or(Flaw::Packing)?);
        if unread.length()? != bytes.len() {
            return Err(Flaw::Packing);
        }
        Ok(Self { announced: unread.array()?, unread, found: 0 })
    }

    #[inline(always)]
    pub fn has_more(&self) -> Result<bool, Flaw> {
        match self.unread.0 {
            [] if !counts_match(self.announced, self.found) => Err(Flaw::Packing),
            unread => Ok(!unread.is_empty()),
        }
    }

    #[inline(always)]
    pub fn element(&mut self) -> Result<Element<'a>, Flaw> {
        let unread = &mut self.unread;
        let before = unread.0.len();
        let element = match unread.byte()? {
            tag @ 0..0x80 => Element::Integer(tag.into()),
            tag @ 0x80..0xc0 => Element::Bytes(unread.take((tag & 0x3f).into())?),
            tag @ 0xc0..0xe0 => {
                Element::Integer((i16::from_be_bytes([tag, unread.byte()?]) << 3 >> 3).into())
            }
            tag @ 0xe0..0xf0 => {
                let len = u16::from_be_bytes([tag & 0xf, unread.byte()?]);
                Element::Bytes(unread.take(len.into())?)
            }
            0xf0 => Element::Bytes(unread.length().and_then(|len| unread.take(len))?),
            0xf1 => Element::Integer(unread.integer(2)?),
            0xf2 => Element::Integer(unread.integer(3)?),
            0xf3 => Element::Integer(unread.integer(4)?),
            0xf4 => Element::Integer(unread.integer(8)?),
            _ => return Err(Flaw::Packing),
        };
        let (size, mut repeated) = (before - unread.0.len(), usize::from(unread.byte()?));
        // Seven bits a byte, highest first, and in older versions of Redis at times after a byte of zero.
        while repeated < size {
            repeated = repeated << 7 | usize::from(unread.byte()?.checked_sub(0x80).ok_or(Flaw::Packing)?);
        }
        self.found += 1;
        if repeated == size { Ok(element) } else { Err(Flaw::Packing) }
    }

    #[inline]
    pub fn integer(&mut self) -> Result<i64, Flaw> {
        self.element()?.integer()
    }

    #[inline]
    pub fn count(&mut self) -> Result<usize, Flaw> {
        self.integer()?.try_into().map_err(|_| Flaw::Packing)
    }
}

/// Appends a listpack to other bytes.
pub struct Writer<'a> {
    bytes: &'a mut Vec<u8>,
    start: usize,
    count: usize,
}

impl<'a> Writer<'a> {
    pub fn new(bytes: &'a mut Vec<u8>) -> Self {
        let start = bytes.len();
        bytes.extend([0; HEADER_SIZE]);
        Self { bytes, start, count: 0 }
    }

    #[inline]
    pub fn integer(&mut self, number: i64) {
        let bytes = number.to_le_bytes();
        match number {
            0..0x80 => self.element(&bytes[..1], &[]),
            -0x1000..0x1000 => self.element(&[0xc0 | bytes[1] & 0x1f, bytes[0]], &[]),
            -0x8000..0x8000 => self.element(&[0xf1], &bytes[..2]),
            -0x8000_0000..0x8000_0000 => self.element(&[0xf3], &bytes[..4]),
            _ => self.element(&[0xf4], &bytes),
        }
    }

    #[inline]
    pub fn string(&mut self, string: &[u8]) {
        let [a, b, c, d] = (string.len() as u32).to_le_bytes();
        match string.len() {
            0..64 => self.element(&[0x80 | a], string),
            64..4096 => self.element(&[0xe0 | b, a], string),
            _ => self.element(&[0xf0, a, b, c, d], string),
        }
    }

    #[inline(always)]
    fn element(&mut self, tag: &[u8], data: &[u8]) {
        self.bytes.extend_from_slice(tag);
        self.bytes.extend_from_slice(data);
        let size = tag.len() + data.len();
        let further = size.ilog2() / 7;
        self.bytes.push((size >> (7 * further)) as u8);
        (0..further).rev().for_each(|group| self.bytes.push((size >> (7 * group)) as u8 | 0x80));
        self.count += 1;
    }

    /// Returns the listpack's size.
    pub fn finish(self) -> u32 {
        self.bytes.push(END);
        let listpack = &mut self.bytes[self.start..];
        let size = listpack.len() as u32;
        listpack[..4].copy_from_slice(&size.to_le_bytes());
        listpack[4..HEADER_SIZE].copy_from_slice(&self.count.try_into().unwrap_or(u16::MAX).to_le_bytes());
        size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_that_just_fills_two_bytes_is_written_in_two_and_read_in_three_as_well() {
        let (string, mut bytes) = ([b'x'; 16_378], Vec::new());
        let mut writer = Writer::new(&mut bytes);
        writer.string(&string);
        let size = writer.finish();
        assert!(bytes.ends_with(b"x\x7f\xff\xff"));
        let older = [&(size + 1).to_le_bytes(), &bytes[4..bytes.len() - 3], b"\x00\xff\xff\xff"].concat();
        for listpack in [bytes, older] {
            let mut reader = Reader::new(&listpack).unwrap();
            assert_eq!((reader.element(), reader.has_more()), (Ok(Element::Bytes(&string)), Ok(false)));
        }
    }
}
