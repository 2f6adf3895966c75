//! Indexes long enough for a search to span many blocks, the file's end and the buffer.

use super::*;
use crate::storage::abort_blocks::AbortBlocks;
use crate::storage::{Disk, MemoryFileSystem};

const BASE: Offset = Offset(5_000_000_000);
/// On and around the sizes of a block and of the buffer.
const COUNTS: [usize; 8] = [0, 1, 255, 256, 257, 512, 513, 5000];

fn entry(nth: usize) -> OffsetEntry {
    OffsetEntry {
        offset: BASE + (3 * nth + 1) as i64,
        position: 4096 * nth as u64,
    }
}

fn filled<E: Entry>(entries: impl Iterator<Item = E>) -> Index<E> {
    let file = Disk::new(MemoryFileSystem::new(), 4).file("/index".into());
    let mut index = Index::empty(file, BASE);
    for entry in entries {
        index.flush_if_full().unwrap();
        index.push(entry);
    }
    index
}

/// An empty index over the same file, and that file's size.
fn reopened<E: Entry>(mut index: Index<E>) -> (Index<E>, u64) {
    index.flush().unwrap();
    (
        Index::empty(index.file, BASE),
        (index.stored * E::SIZE) as u64,
    )
}

fn assert_floors(index: &Index<OffsetEntry>, count: usize) {
    for distance in 0..3 * count + 3 {
        let floor = index
            .floor(|it| it.offset <= BASE + distance as i64)
            .unwrap();
        let expected = distance.div_ceil(3).min(count).checked_sub(1).map(entry);
        assert_eq!(
            floor, expected,
            "{distance} past the base, of {count} entries"
        );
    }
}

#[test]
fn every_offset_finds_its_floor_before_and_after_a_reload() {
    for count in COUNTS {
        let index = filled((0..count).map(entry));
        assert_floors(&index, count);
        let (mut index, size_bytes) = reopened(index);
        assert!(index.load(size_bytes, entry(count).offset).unwrap());
        assert_floors(&index, count);
    }
}

#[test]
fn a_time_is_found_among_thousands() {
    let timed = |nth: i64| TimeEntry {
        timestamp: Timestamp(1_800_000_000_000 + 10 * nth),
        offset: BASE + nth,
    };
    let index = filled((0..3000).map(timed));
    for nth in 0..=3000 {
        let floor = index
            .floor(|it| it.timestamp < timed(nth).timestamp)
            .unwrap();
        assert_eq!(floor, (nth > 0).then(|| timed(nth - 1)));
    }
}

#[test]
fn a_search_for_aborts_finds_what_a_full_pass_does_also_under_a_long_transaction() {
    for count in COUNTS {
        // The one in the middle began before all others.
        let aborted = |nth: usize| {
            let last_offset = BASE + 2 * nth as i64 + 2;
            AbortedTxn {
                producer_id: ProducerId(nth as i64 % 7),
                first_offset: if nth == count / 2 {
                    BASE
                } else {
                    last_offset - 1
                },
                last_offset,
                last_stable_offset: if nth < count / 2 {
                    BASE
                } else {
                    last_offset + 1
                },
            }
        };
        let (index, blocks) = (filled((0..count).map(aborted)), AbortBlocks::default());
        for start in (0..2 * count as i64 + 4).filter(|it| it % 128 < 3 || it % 128 == 127) {
            let (offsets, mut found) = (BASE + start..BASE + start + 100, Vec::new());
            let first = index.count_before(|it| it.last_offset < offsets.start);
            let may_be_more = blocks.search((&index, first.unwrap()), &offsets, &mut found);
            let all = (0..count)
                .map(aborted)
                .filter(|it| it.last_offset >= offsets.start);
            let is_ended = all.clone().any(|it| it.last_stable_offset >= offsets.end);
            let expected = Vec::from_iter(all.filter(|it| it.first_offset < offsets.end));
            assert_eq!((may_be_more.unwrap(), found), (!is_ended, expected));
        }
    }
}

#[test]
fn a_file_that_is_torn_padded_or_too_long_is_not_adopted() {
    let (mut index, size_bytes) = reopened(filled((0..2000).map(entry)));
    let end = entry(2000).offset;
    assert!(!index.load(size_bytes - 3, end).unwrap());
    assert!(!index.load(size_bytes, entry(1999).offset).unwrap());
    // Kafka leaves the index of its last segment padded with zeros.
    index.file.truncate(size_bytes + 800).unwrap();
    assert!(!index.load(size_bytes + 800, end).unwrap());
}

#[test]
fn an_index_cut_at_an_offset_takes_new_entries() {
    for kept in COUNTS {
        let (mut index, size_bytes) = reopened(filled((0..5000).map(entry)));
        index.file.truncate(size_bytes + 800).unwrap();
        index
            .load_before(size_bytes + 800, entry(kept).offset)
            .unwrap();
        assert!(
            index
                .file
                .read((kept * OffsetEntry::SIZE) as u64, 1)
                .is_err()
        );
        (kept..kept + 300).for_each(|nth| index.push(entry(nth)));
        assert_floors(&index, kept + 300);
    }
}
