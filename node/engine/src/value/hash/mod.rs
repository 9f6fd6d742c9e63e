use super::Collection;

#[derive(Clone)]
pub enum BigHash {}

impl Collection for BigHash {
    fn encoding(&self) -> &'static str {
        match *self {}
    }

    fn footprint(&self, _samples: usize) -> usize {
        match *self {}
    }
}
