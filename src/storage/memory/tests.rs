//! The simulator proves only as much as this filesystem is willing to lose.

use std::collections::BTreeSet;

use super::*;

fn synced_file(file_system: &MemoryFileSystem, path: &str, bytes: &[u8]) -> Arc<dyn File> {
    let file = file_system.open(path.as_ref(), Access::Write).unwrap();
    file.write_all_at(&mut [IoSlice::new(bytes)], 0).unwrap();
    file.sync().unwrap();
    let root = file_system.open("/".as_ref(), Access::Read).unwrap();
    root.sync().unwrap();
    file
}

fn outcomes<T: Ord>(
    file_system: &MemoryFileSystem,
    look: impl Fn(&MemoryFileSystem) -> T,
) -> BTreeSet<T> {
    let cut = |seed| look(&file_system.after_power_cut(&mut fastrand::Rng::with_seed(seed)));
    (0..200).map(cut).collect()
}

fn bytes_of_a(file_system: &MemoryFileSystem) -> Vec<u8> {
    let file = file_system.open("/a".as_ref(), Access::Read).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

#[test]
fn a_power_cut_keeps_synced_bytes_and_tears_the_rest() {
    let file_system = MemoryFileSystem::new();
    let file = synced_file(&file_system, "/a", &[1; 10]);
    (file.write_all_at(&mut [IoSlice::new(&[2; 200])], 10)).unwrap();
    let found = outcomes(&file_system, bytes_of_a);
    assert!(found.iter().all(|it| it.starts_with(&[1; 10])));
    assert!(found.iter().any(|it| it.len() == 10));
    assert!(found.iter().any(|it| (11..210).contains(&it.len())));
    assert!(found.iter().any(|it| it.contains(&0) && it.ends_with(&[2])));
    assert!(found.iter().any(|it| it.iter().any(|byte| *byte > 2)));
}

#[test]
fn a_sync_misses_what_is_written_while_it_runs() {
    let file_system = MemoryFileSystem::new();
    let file = synced_file(&file_system, "/a", &[]);
    file.write_all_at(&mut [IoSlice::new(&[1])], 0).unwrap();
    let finish = file_system.begin_sync(|| file.sync());
    file.write_all_at(&mut [IoSlice::new(&[2])], 1).unwrap();
    finish().unwrap();
    let found = outcomes(&file_system, bytes_of_a);
    assert!(found.iter().all(|it| it[0] == 1) && found.contains(&vec![1]));
}

#[test]
fn a_second_sync_does_not_make_up_for_a_failed_one() {
    let is_lost = |seed| {
        let file_system = MemoryFileSystem::new();
        let file = synced_file(&file_system, "/a", &[]);
        file.write_all_at(&mut [IoSlice::new(&[1])], 0).unwrap();
        let rng = fastrand::Rng::with_seed(seed);
        file_system.inject(DiskFault::FailedSync { after: 0 }, rng);
        assert!(file.sync().is_err() && file.sync().is_ok());
        !outcomes(&file_system, bytes_of_a).contains(&vec![1])
    };
    assert!((0..20).any(is_lost));
}

#[test]
fn a_rename_is_atomic_and_other_changes_may_overtake_it() {
    let file_system = MemoryFileSystem::new();
    synced_file(&file_system, "/a", &[]);
    file_system.rename("/a".as_ref(), "/b".as_ref()).unwrap();
    file_system.open("/c".as_ref(), Access::Write).unwrap();
    let found = outcomes(&file_system, |it| it.list("/".as_ref()).unwrap().concat());
    assert_eq!(Vec::from_iter(found), ["a", "ac", "b", "bc"]);
}
