use super::Collection;

#[derive(Clone)]
pub enum BigSet {}

impl Collection for BigSet {
    fn encoding(&self) -> &'static str {
        match *self {}
    }

    fn footprint(&self, _samples: usize) -> usize {
        match *self {}
    }
}
