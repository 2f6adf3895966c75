//! Which partition a record goes to.

/// Records without a key stay on one partition for this long, which keeps a short input in order.
const STICKY_BYTES: usize = 64 << 10;

pub struct Partitioner {
    count: i32,
    current: i32,
    used_bytes: usize,
    sticky_bytes: usize,
}

impl Partitioner {
    pub fn sticky(count: usize) -> Self {
        Self {
            current: fastrand::i32(0..count.max(1) as i32),
            sticky_bytes: STICKY_BYTES,
            ..Self::round_robin(count)
        }
    }

    /// Begins at partition 0.
    pub fn round_robin(count: usize) -> Self {
        Self {
            count: count.max(1) as i32,
            current: 0,
            used_bytes: 0,
            sticky_bytes: 0,
        }
    }

    /// A key decides as in the Java client.
    pub fn choose(&mut self, key: Option<&[u8]>, size_bytes: usize) -> i32 {
        if let Some(key) = key {
            return (murmur2(key) as i32 & i32::MAX) % self.count;
        }
        let chosen = self.current;
        self.used_bytes += size_bytes;
        if self.used_bytes >= self.sticky_bytes {
            (self.current, self.used_bytes) = ((chosen + 1) % self.count, 0);
        }
        chosen
    }
}

/// MurmurHash2, with Kafka's seed.
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    let multiply = |value: u32| value.wrapping_mul(0x5bd1_e995);
    let (words, tail) = key.as_chunks();
    let mut hash = SEED ^ key.len() as u32;
    for word in words {
        let word = multiply(u32::from_le_bytes(*word));
        hash = multiply(hash) ^ multiply(word ^ word >> 24);
    }
    if !tail.is_empty() {
        let rest = tail
            .iter()
            .rev()
            .fold(0, |rest, byte| rest << 8 | u32::from(*byte));
        hash = multiply(hash ^ rest);
    }
    hash = multiply(hash ^ hash >> 13);
    hash ^ hash >> 15
}
