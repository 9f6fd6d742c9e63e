//! Notes about a few keys, by database and name.

use foldhash::HashMap;

#[derive(Debug)]
pub struct KeyMap<V> {
    databases: Vec<HashMap<Box<[u8]>, V>>,
    len: usize,
}

impl<V> Default for KeyMap<V> {
    fn default() -> Self {
        Self { databases: Vec::new(), len: 0 }
    }
}

impl<V: Default> KeyMap<V> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn notes(&self) -> impl Iterator<Item = &V> {
        self.databases.iter().flat_map(HashMap::values)
    }

    #[inline]
    pub fn get(&self, database: usize, key: &[u8]) -> Option<&V> {
        self.databases.get(database)?.get(key)
    }

    #[inline]
    pub fn get_mut(&mut self, database: usize, key: &[u8]) -> Option<&mut V> {
        self.databases.get_mut(database)?.get_mut(key)
    }

    pub fn get_or_default(&mut self, database: usize, key: &[u8]) -> &mut V {
        self.databases.resize_with(self.databases.len().max(database + 1), HashMap::default);
        self.databases[database].entry(key.into()).or_insert_with(|| {
            self.len += 1;
            V::default()
        })
    }

    /// Changes a key's note, and drops it unless `update` says to keep it.
    pub fn update(&mut self, database: usize, key: &[u8], update: impl FnOnce(&mut V) -> bool) {
        if self.get_mut(database, key).is_some_and(|note| !update(note)) {
            self.databases[database].remove(key);
            self.len -= 1;
        }
    }

    pub fn in_database(&self, database: usize) -> impl Iterator<Item = (&[u8], &V)> {
        self.databases.get(database).into_iter().flatten().map(|(key, note)| (&key[..], note))
    }
}
