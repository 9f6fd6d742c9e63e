use super::Collection;

#[derive(Clone)]
pub enum BigSortedSet {}

impl Collection for BigSortedSet {
    fn encoding(&self) -> &'static str {
        match *self {}
    }

    fn footprint(&self, _samples: usize) -> usize {
        match *self {}
    }
}
