//! Lends receive buffers that have been used before. Fresh memory costs a page fault for every 4 KiB.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::BytesMut;
use parking_lot::Mutex;

const KEPT_MAX: usize = 8;
const KEPT_MAX_BYTES: usize = 2 << 20;

/// A buffer comes back by itself, once every frame that was cut from it has been dropped.
#[derive(Clone, Default)]
pub struct Buffers(Arc<Mutex<VecDeque<Kept>>>);

struct Kept {
    capacity_bytes: usize,
    /// Holds no bytes, only a share in the allocation.
    handle: BytesMut,
}

impl Buffers {
    /// An empty buffer with room for just `size_bytes`.
    pub fn lend(&self, size_bytes: usize) -> BytesMut {
        let capacity_bytes = size_bytes.next_power_of_two();
        if capacity_bytes > KEPT_MAX_BYTES {
            return BytesMut::with_capacity(size_bytes);
        }
        let mut kept = self.0.lock();
        let is_free = |it: &mut Kept| {
            it.capacity_bytes == capacity_bytes && it.handle.try_reclaim(capacity_bytes)
        };
        let free = kept.iter_mut().position(is_free);
        let mut chosen = free.and_then(|it| kept.remove(it)).unwrap_or_else(|| Kept {
            capacity_bytes,
            handle: BytesMut::with_capacity(capacity_bytes),
        });
        let mut buffer = chosen.handle.split_off(0);
        drop(buffer.split_off(size_bytes));
        // The one used last is tried first, since the processor may still have it cached.
        kept.push_front(chosen);
        kept.truncate(KEPT_MAX);
        buffer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_lent_again_only_when_its_frames_are_gone() {
        let buffers = Buffers::default();
        let mut first = buffers.lend(100_000);
        assert_eq!((first.len(), first.capacity()), (0, 100_000));
        first.extend_from_slice(b"frame");
        let (address, frame) = (first.as_ptr(), first.split().freeze());
        drop(first);

        let second = buffers.lend(100_000);
        assert_ne!(second.as_ptr(), address);
        drop(frame);
        assert_eq!(buffers.lend(90_000).as_ptr(), address);
    }
}
