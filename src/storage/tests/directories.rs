//! Log directories that go missing, come new, or change places.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::broker::recover;
use crate::events::Events;
use crate::protocol::messages::create_topics::*;
use crate::sim::Sim;
use crate::sim::scheduler::Pace;
use crate::storage::{Access, Disk, DiskFault, FileSystem};
use crate::types::Offset;

const PARTITIONS: i32 = 4;

/// With `/a,/b`, the even partitions are in `/b`.
fn start(settings: &[(&str, &str)]) -> Sim {
    let sim = Sim::new(&[&[("log.dirs", "/a,/b")], settings].concat());
    sim.create_topic("t", PARTITIONS, &[]);
    for index in 0..PARTITIONS {
        sim.produce_values(("t", index), &["kept"]);
    }
    sim
}

fn stopped(settings: &[(&str, &str)]) -> Sim {
    let sim = start(settings);
    sim.stop();
    sim
}

fn list(sim: &mut Sim, directories: &[&str]) {
    let config = Arc::make_mut(&mut sim.config);
    if config.metadata_log_dir == config.log_dirs[0] {
        config.metadata_log_dir = directories[0].into();
    }
    config.log_dirs = directories.iter().map(PathBuf::from).collect();
}

fn rename(sim: &Sim, from: &str, to: &str) {
    sim.file_system.rename(from.as_ref(), to.as_ref()).unwrap();
}

fn remove(sim: &Sim, path: &str) {
    sim.file_system.remove_directory(path.as_ref()).unwrap();
}

/// As in directories that release 0.1.0 wrote.
fn remove_inventories(sim: &Sim) {
    for name in sim.file_system.list("/".as_ref()).unwrap() {
        remove(sim, &format!("/{name}/klamm.directories"));
    }
}

/// Each path, with the size of a file.
fn tree(sim: &Sim, root: &Path) -> BTreeMap<PathBuf, Option<u64>> {
    let mut found = BTreeMap::from([(root.to_owned(), sim.file_system.size(root).ok())]);
    for name in sim.file_system.list(root).unwrap_or_default() {
        found.extend(tree(sim, &root.join(name)));
    }
    found
}

#[track_caller]
fn assert_refused(sim: &Sim, cause: &str) {
    let before = tree(sim, "/".as_ref());
    let (disk, rng) = (Disk::new(sim.file_system.clone(), 4), sim.rng.clone());
    let recovered = recover(sim.config.clone(), disk, Events::default(), rng, sim.now());
    let refusal = recovered.err().expect("a refusal").to_string();
    assert!(refusal.contains(cause), "{refusal}");
    assert_eq!(tree(sim, "/".as_ref()), before);
}

#[track_caller]
fn assert_starts_whole(sim: &mut Sim) {
    sim.crash();
    for index in 0..PARTITIONS {
        assert_eq!(sim.read_committed(("t", index)), ["kept"]);
    }
}

#[test]
fn a_disk_that_did_not_mount_is_refused_until_it_is_back() {
    const METADATA: &str = "the metadata log";
    let apart = [("metadata.log.dir", "/m")];
    let cases = [
        (&[][..], "/b", "t-0, t-2."),
        (&[], "/a", METADATA),
        (&apart, "/m", METADATA),
        (&apart, "/a", "t-0, t-2."),
    ];
    for (settings, directory, held) in cases {
        for has_inventory in [true, false] {
            let mut sim = stopped(settings);
            if !has_inventory {
                remove_inventories(&sim);
            }
            let cause = format!("{directory} is empty or missing, and held {held}");
            rename(&sim, directory, "/unmounted");
            assert_refused(&sim, &cause);
            (sim.file_system.create_directory(directory.as_ref())).unwrap();
            assert_refused(&sim, &cause);
            rename(&sim, "/unmounted", directory);
            assert_starts_whole(&mut sim);
        }
    }
}

#[test]
fn a_directory_that_is_left_out_of_the_list_is_refused() {
    for (left, gone, held) in [("/a", "/b", "t-0, t-2."), ("/b", "/a", "the metadata log")] {
        for mut sim in [start(&[]), stopped(&[])] {
            list(&mut sim, &[left]);
            assert_refused(
                &sim,
                &format!("{gone} is no longer listed, and held {held}"),
            );
            remove_inventories(&sim);
            assert_refused(&sim, &format!("seems to be left out, and held {held}"));
        }
    }
}

#[test]
fn a_directory_that_was_formatted_anew_is_refused() {
    let mut sim = stopped(&[]);
    list(&mut sim, &["/a", "/b", "/c"]);
    sim.crash();
    sim.stop();
    list(&mut sim, &["/a", "/b"]);
    sim.crash();
    rename(&sim, "/c", "/b");
    assert_refused(&sim, "/b has been formatted anew, and held t-0, t-2.");
}

#[test]
fn a_metadata_log_is_missed_even_with_no_topics() {
    let mut sim = Sim::new(&[("log.dirs", "/a,/b")]);
    remove(&sim, "/a/__cluster_metadata-0");
    assert_refused(&sim, "/a/__cluster_metadata-0 is missing");
    list(&mut sim, &["/b"]);
    assert_refused(&sim, "/a is no longer listed, and held the metadata log");
}

#[test]
fn directories_may_be_added_reordered_and_renamed() {
    for has_inventory in [true, false] {
        let mut sim = start(&[]);
        for order in [
            &["/b", "/a"][..],
            &["/a", "/b", "/c"],
            &["/d", "/c", "/b", "/a"],
        ] {
            if !has_inventory {
                remove_inventories(&sim);
            }
            list(&mut sim, order);
            assert_starts_whole(&mut sim);
        }
        sim.stop();
        rename(&sim, "/b", "/e");
        list(&mut sim, &["/a", "/e"]);
        assert_starts_whole(&mut sim);
    }
}

#[test]
fn a_directory_may_go_once_its_partitions_have_moved() {
    let mut sim = stopped(&[]);
    for name in ["t-0", "t-2"] {
        rename(&sim, &format!("/b/{name}"), &format!("/a/{name}"));
    }
    list(&mut sim, &["/a"]);
    assert_starts_whole(&mut sim);
}

#[test]
fn a_directory_whose_partitions_were_moved_out_after_a_power_cut_is_needed_for_its_journal() {
    let mut sim = start(&[]);
    sim.produce_values(("t", 0), &["journaled"]);
    for name in ["t-0", "t-2"] {
        rename(&sim, &format!("/b/{name}"), &format!("/a/{name}"));
    }
    list(&mut sim, &["/a"]);
    assert_refused(&sim, "/b is no longer listed, and held the journal");
}

#[test]
fn each_directory_journals_its_own_partitions() {
    let mut sim = start(&[]);
    for index in 0..PARTITIONS {
        sim.produce_values(("t", index), &["journaled"]);
    }
    for directory in ["/a", "/b"] {
        let journal = Path::new(directory).join("klamm.journal.0");
        assert!(sim.file_system.size(&journal).is_ok(), "{directory}");
    }
    sim.cut_power();
    for index in 0..PARTITIONS {
        assert_eq!(sim.read_committed(("t", index)), ["kept", "journaled"]);
    }
}

fn recovery_points(sim: &Sim) -> String {
    let disk = Disk::new(sim.file_system.clone(), 1);
    let text = disk.read("/data/recovery-point-offset-checkpoint".as_ref());
    String::from_utf8(text.unwrap().unwrap()).unwrap()
}

#[test]
fn the_checkpoint_follows_a_roll_so_that_a_start_need_not_replay_closed_segments() {
    for work_max_ms in [0, 200] {
        let sim = Sim::new(&[("log.flush.offset.checkpoint.interval.ms", "600000")]);
        sim.create_topic("t", 1, &[("internal.segment.bytes", "100")]);
        sim.scheduler.set_pace(Pace {
            work_max_ms,
            ..Pace::default()
        });
        (0..20).for_each(|_| _ = sim.produce_values(("t", 0), &["one for each segment"]));
        sim.advance(1000);
        assert!(recovery_points(&sim).contains("\nt 0 20\n"));
    }
}

#[test]
fn a_start_need_not_replay_much_of_a_large_segment_that_is_synced() {
    let sim = Sim::new(&[("log.flush.offset.checkpoint.interval.ms", "600000")]);
    sim.create_topic("t", 1, &[]);
    let value = "x".repeat(1_000_000);
    (0..70).for_each(|_| _ = sim.produce_values(("t", 0), &[&value]));
    sim.advance(1000);
    let snapshot = "/data/t-0/00000000000000000068.snapshot";
    assert!(sim.file_system.size(snapshot.as_ref()).is_ok());
    let points = recovery_points(&sim);
    let point = points.lines().find_map(|it| it.strip_prefix("t 0 "));
    assert!(point.unwrap().parse::<i64>().unwrap() >= 68);
}

#[test]
fn a_clean_stop_of_many_partitions_syncs_their_records_and_takes_no_small_snapshot() {
    for durability in ["sync", "process"] {
        let mut sim = Sim::new(&[("klamm.durability", durability)]);
        sim.create_topic("t", 501, &[]);
        sim.produce_values(("t", 0), &["first"]);
        sim.produce_values(("t", 0), &["second"]);
        sim.stop();
        let names = sim.file_system.list("/data/t-0".as_ref()).unwrap();
        assert!(
            !names.iter().any(|it| it.ends_with(".snapshot")),
            "{names:?}"
        );
        sim.cut_power();
        assert_eq!(sim.read_committed(("t", 0)), ["first", "second"]);
    }
}

#[test]
fn a_loss_is_accepted_for_one_start() {
    let mut sim = stopped(&[]);
    remove(&sim, "/b");
    assert_refused(&sim, "create the empty file /a/klamm.accept-loss");
    let consent = "/a/klamm.accept-loss".as_ref();
    sim.file_system.open(consent, Access::Write).unwrap();
    sim.crash();
    sim.cut_power();
    assert_eq!(sim.read_committed(("t", 1)), ["kept"]);
    assert_eq!(sim.produce_values(("t", 0), &["anew"]), Offset(0));
    remove(&sim, "/b");
    assert_refused(&sim, "/b is empty or missing");
}

#[test]
fn a_partition_that_was_removed_on_its_own_starts_empty() {
    for has_inventory in [true, false] {
        let mut sim = stopped(&[]);
        if !has_inventory {
            remove_inventories(&sim);
        }
        remove(&sim, "/b/t-0");
        sim.crash();
        assert_eq!(sim.produce_values(("t", 0), &["anew"]), Offset(0));
    }
}

#[test]
fn a_crash_between_a_topics_record_and_its_directories_is_no_loss() {
    let topic = |name: &str| CreatableTopic {
        name: name.into(),
        num_partitions: 3,
        replication_factor: 1,
        ..Default::default()
    };
    let creation = CreateTopicsRequest {
        topics: vec![topic("z"), topic("s")],
        ..Default::default()
    };
    for after in 0..40 {
        for has_inventory in [true, false] {
            let mut sim = stopped(&[]);
            sim.crash();
            (sim.file_system).inject(DiskFault::Halt { after }, sim.rng.fork());
            sim.send(7, creation.clone());
            sim.advance(0);
            sim.file_system.heal();
            match has_inventory {
                true => list(&mut sim, &["/a", "/b", "/new"]),
                false => remove_inventories(&sim),
            }
            assert_starts_whole(&mut sim);
            sim.call(7, creation.clone());
            assert_eq!(sim.produce_values(("z", 2), &["first"]), Offset(0));
        }
    }
}
