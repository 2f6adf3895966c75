//! The last offset of each key, in bounded memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use crate::types::Offset;

/// A bucket takes 25 bytes, and while the table doubles its old half is still there.
const PEAK_BUCKET_BYTES: usize = 38;

/// Keys are held as 128-bit digests. Those are keyed at random, so no producer can make two collide.
pub struct OffsetMap {
    hashers: [RandomState; 2],
    offsets: HashMap<[u64; 2], Offset>,
    keys_max: usize,
}

impl OffsetMap {
    pub fn new(memory_bytes: usize) -> Self {
        // The table has a power of two of buckets, and fills seven in eight.
        let buckets = 1 << (memory_bytes / PEAK_BUCKET_BYTES).max(8).ilog2();
        Self {
            hashers: Default::default(),
            offsets: HashMap::new(),
            keys_max: buckets / 8 * 7,
        }
    }

    /// False if the key is new and the map is full.
    pub fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let digest = self.digest(key);
        if let Some(known) = self.offsets.get_mut(&digest) {
            *known = offset;
        } else if self.offsets.len() < self.keys_max {
            self.offsets.insert(digest, offset);
        } else {
            return false;
        }
        true
    }

    pub fn has_later(&self, key: &[u8], offset: Offset) -> bool {
        let last = self.offsets.get(&self.digest(key));
        last.is_some_and(|last| *last > offset)
    }

    fn digest(&self, key: &[u8]) -> [u64; 2] {
        self.hashers.each_ref().map(|it| it.hash_one(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_map_takes_only_known_keys_and_stays_within_its_memory() {
        let memory_bytes = 100_000;
        let mut map = OffsetMap::new(memory_bytes);
        let insert = |key: &i64| map.insert(&key.to_be_bytes(), Offset(*key));
        let count = (0..).take_while(insert).count();
        assert!(count > memory_bytes / 100);
        assert!(map.insert(&0_i64.to_be_bytes(), Offset(i64::MAX)));
        assert!(map.offsets.capacity() / 7 * 8 * PEAK_BUCKET_BYTES <= memory_bytes);
        assert!(map.has_later(&0_i64.to_be_bytes(), Offset(0)));
        assert!(!map.has_later(&1_i64.to_be_bytes(), Offset(1)));
    }
}
