use super::Collection;

#[derive(Clone)]
pub enum BigStream {}

impl Collection for BigStream {
    fn encoding(&self) -> &'static str {
        match *self {}
    }

    fn footprint(&self, _samples: usize) -> usize {
        match *self {}
    }
}
