use super::Collection;

#[derive(Clone)]
pub enum BigList {}

impl Collection for BigList {
    fn encoding(&self) -> &'static str {
        match *self {}
    }

    fn footprint(&self, _samples: usize) -> usize {
        match *self {}
    }
}
