//! TEMPORARY strings-only stand-in.
use crate::UnixMillis;
use crate::store::Entry;
use crate::value::Limits;
use std::io::BufRead;
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version;
impl Version {
    pub fn header(self) -> [u8; 9] {
        *b"REDIS0011"
    }
}
pub struct Pieces;
#[derive(Default)]
pub struct Encoder {
    bytes: Vec<u8>,
}
pub fn is_quick(_: &Entry) -> bool {
    true
}
impl Encoder {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }
    pub fn version(&self) -> Version {
        Version
    }
    pub fn take_bytes(&mut self) -> Vec<u8> {
        let n = self.bytes.len();
        std::mem::replace(&mut self.bytes, Vec::with_capacity(n))
    }
    pub fn note(&mut self, _: &str, _: &str) {}
    pub fn sizes(&mut self, _: usize, _: usize, _: usize) {}
    pub fn entry(&mut self, db: usize, e: &Entry) {
        self.bytes.push(db as u8);
        for p in [e.key(), e.string().unwrap()] {
            self.bytes.extend((p.len() as u32).to_le_bytes());
            self.bytes.extend(p);
        }
    }
    pub fn begin(&mut self, _: usize, _: &Entry) -> Pieces {
        Pieces
    }
    pub fn resume(&mut self, _: &Entry, _: &mut Pieces) -> bool {
        true
    }
    pub fn append(&mut self, o: Self) {
        self.bytes.extend(o.bytes)
    }
    pub fn end(&mut self) {
        self.bytes.push(255)
    }
}
#[derive(Default)]
pub struct Checksum;
impl Checksum {
    pub fn update(&mut self, _: &[u8]) {}
    pub fn finish(self, _: Version) -> [u8; 8] {
        [0; 8]
    }
}
pub enum Item {
    Key { database: usize, entry: Entry },
    Sizes { database: usize, keys: u64 },
    Function(Vec<u8>),
}
pub type DecodeError = std::io::Error;
pub struct Decoder<R>(R, u64);
impl<R: BufRead> Decoder<R> {
    pub fn new(mut r: R, _: Limits, _: UnixMillis) -> Result<Self, DecodeError> {
        r.read_exact(&mut [0; 9])?;
        Ok(Self(r, 9))
    }
    pub fn position(&self) -> u64 {
        self.1
    }
    fn s(&mut self) -> Result<Vec<u8>, DecodeError> {
        let mut l = [0; 4];
        self.0.read_exact(&mut l)?;
        let mut v = vec![0; u32::from_le_bytes(l) as usize];
        self.0.read_exact(&mut v)?;
        self.1 += 4 + v.len() as u64;
        Ok(v)
    }
    pub fn next_item(&mut self) -> Result<Option<Item>, DecodeError> {
        let mut d = [0];
        self.0.read_exact(&mut d)?;
        if d[0] == 255 {
            return Ok(None);
        }
        let (k, v) = (self.s()?, self.s()?);
        Ok(Some(Item::Key { database: d[0].into(), entry: Entry::of_string(&k, &v, None) }))
    }
}
