//! The ways in which Redis has packed a small collection into one string.

use crate::rdb::Flaw;
use crate::rdb::listpack::{self, Element, Unread};

const END: u8 = 255;
/// Starts a length of four bytes in a ziplist or a zipmap.
const LONG: u8 = 254;

#[derive(Clone, Copy)]
pub enum Packing {
    Listpack,
    Ziplist,
    Zipmap,
    Intset,
}

impl Packing {
    #[inline]
    pub fn for_each<'a>(
        self,
        bytes: &'a [u8],
        mut visit: impl FnMut(Element<'a>) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let is_sound = match self {
            Self::Listpack => {
                let mut listpack = listpack::Reader::new(bytes)?;
                while listpack.has_more()? {
                    visit(listpack.element()?)?;
                }
                true
            }
            Self::Ziplist => ziplist(bytes, &mut visit)?,
            Self::Zipmap => zipmap(bytes, &mut visit)?,
            Self::Intset => intset(bytes, &mut visit)?,
        };
        if is_sound { Ok(()) } else { Err(Flaw::Packing) }
    }
}

type Visit<'v, 'a> = &'v mut dyn FnMut(Element<'a>) -> Result<(), Flaw>;

fn short_or_long_length(unread: &mut Unread<'_>) -> Result<usize, Flaw> {
    match unread.byte()? {
        END => Err(Flaw::Packing),
        LONG => unread.length(),
        len => Ok(len.into()),
    }
}

/// `size: u32 | last's offset: u32 | count: u16 | elements, each the size of the one before, a tag and data | 255`
fn ziplist<'a>(bytes: &'a [u8], visit: Visit<'_, 'a>) -> Result<bool, Flaw> {
    let mut unread = Unread(bytes);
    let (size, last_offset, announced) = (unread.length()?, unread.length()?, unread.array()?);
    let (mut previous_size, mut found) = (0, 0);
    while unread.0 != [END] {
        let before = unread.0.len();
        if short_or_long_length(&mut unread)? != previous_size {
            return Ok(false);
        }
        visit(ziplist_element(&mut unread)?)?;
        (previous_size, found) = (before - unread.0.len(), found + 1);
    }
    Ok(size == bytes.len()
        && last_offset + previous_size + 1 == size
        && listpack::counts_match(announced, found))
}

fn ziplist_element<'a>(unread: &mut Unread<'a>) -> Result<Element<'a>, Flaw> {
    let len = match unread.byte()? {
        tag @ 0..0x40 => tag.into(),
        tag @ 0x40..0x80 => u16::from_be_bytes([tag & 0x3f, unread.byte()?]).into(),
        0x80..0xc0 => u32::from_be_bytes(unread.array()?) as usize,
        0xc0 => return unread.integer(2).map(Element::Integer),
        0xd0 => return unread.integer(4).map(Element::Integer),
        0xe0 => return unread.integer(8).map(Element::Integer),
        0xf0 => return unread.integer(3).map(Element::Integer),
        0xfe => return unread.integer(1).map(Element::Integer),
        tag @ 0xf1..0xfe => return Ok(Element::Integer((tag - 0xf1).into())),
        _ => return Err(Flaw::Packing),
    };
    unread.take(len).map(Element::Bytes)
}

/// `count: u8 | pairs, each a name's length, the name, a value's length, its padding's, the value and padding | 255`
fn zipmap<'a>(bytes: &'a [u8], visit: Visit<'_, 'a>) -> Result<bool, Flaw> {
    let mut unread = Unread(bytes);
    let (announced, mut found) = (unread.byte()?, 0);
    while unread.0 != [END] {
        let name_len = short_or_long_length(&mut unread)?;
        visit(Element::Bytes(unread.take(name_len)?))?;
        let (value_len, padding) = (short_or_long_length(&mut unread)?, unread.byte()?);
        visit(Element::Bytes(unread.take(value_len)?))?;
        unread.take(padding.into())?;
        found += 1;
    }
    Ok(announced >= LONG || usize::from(announced) == found)
}

/// `width: u32 | count: u32 | ascending integers`
fn intset<'a>(bytes: &'a [u8], visit: Visit<'_, 'a>) -> Result<bool, Flaw> {
    let mut unread = Unread(bytes);
    let (width @ (2 | 4 | 8), count) = (unread.length()?, unread.length()?) else { return Ok(false) };
    let mut previous = None;
    for _ in 0..count {
        let number = unread.integer(width)?;
        if previous.replace(number) >= Some(number) {
            return Err(Flaw::Order);
        }
        visit(Element::Integer(number))?;
    }
    Ok(unread.0.is_empty())
}
