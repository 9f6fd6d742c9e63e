//! Choosing elements of a collection at random.

use fastrand::Rng;

/// After this many failed draws for each element that is wanted, listing the collection is the better way.
const TRIES: usize = 32;

pub trait Population: Copy {
    type Element: Copy;

    /// No less than the number of elements.
    fn size(self) -> usize;

    /// May take as long as listing the elements.
    fn exact_size(self) -> usize {
        self.size()
    }

    fn elements(self) -> impl Iterator<Item = Self::Element>;

    /// An element, with a number that no other has. `None` if the draw fell on one that is hidden.
    fn draw(self, random: &mut Rng) -> Option<(usize, Self::Element)>;

    /// Visits `count` different elements, or all if there are no more.
    fn pick_distinct(self, count: usize, random: &mut Rng, mut visit: impl FnMut(Self::Element)) {
        if count >= self.size() {
            return self.elements().for_each(visit);
        }
        if count <= self.size() / 3 {
            let mut seen = foldhash::HashSet::with_capacity_and_hasher(count, Default::default());
            let draws = (0..count * TRIES).filter_map(|_| self.draw(random));
            let picks: Vec<_> = draws.filter(|&(number, _)| seen.insert(number)).take(count).collect();
            if picks.len() == count {
                return picks.into_iter().for_each(|(_, element)| visit(element));
            }
        }
        // One pass in order is kind to the cache. It is even, as each element gets the chance that is left.
        let mut wanted = count;
        for (element, left) in self.elements().zip((1..=self.exact_size()).rev()) {
            if random.usize(..left) < wanted {
                wanted -= 1;
                visit(element);
            }
        }
    }

    /// `count` independent picks, or none from an empty collection.
    #[inline]
    fn pick_repeatedly(self, count: usize, random: &mut Rng) -> impl Iterator<Item = Self::Element> {
        let mut listed = (count > self.size()).then(|| self.elements().collect::<Vec<_>>());
        (0..count).map_while(move |_| {
            if listed.is_none()
                && let Some((_, element)) = (0..TRIES).find_map(|_| self.draw(random))
            {
                return Some(element);
            }
            random.choice(listed.get_or_insert_with(|| self.elements().collect())).copied()
        })
    }
}
