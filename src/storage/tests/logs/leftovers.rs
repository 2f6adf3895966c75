//! What a start makes of the files that Kafka's cleaner leaves when it is interrupted.

use super::*;

fn path(offset: i64, extension: &str) -> String {
    format!("{DIRECTORY}/{offset:020}.{extension}")
}

fn batch_at(sim: &Sim, offset: i64, record: &str) -> Vec<u8> {
    let mut batch = keyed(BatchBuilder::new(sim.now()), &[record]);
    batch.header.base_offset = Offset(offset);
    batch.to_bytes().to_vec()
}

const OLD: &str = "0:a=1 1:a=2 2:b=1 3:b=2";

/// One record a segment.
fn stopped() -> Sim {
    let sim = start(&[TINY_SEGMENTS]);
    for record in ["a=1", "a=2", "b=1", "b=2"] {
        put(&sim, &[record]);
    }
    sim.stop();
    sim
}

/// Restarts beside `added` files, all of a cleaned segment for offsets 0 to 2, with `deleted`
/// segments renamed.
fn layout_after(added: &[&str], deleted: &[i64]) -> String {
    let mut sim = stopped();
    for offset in deleted {
        for kind in ["log", "index", "timeindex", "txnindex"] {
            let [from, to] = [kind, &format!("{kind}.deleted")].map(|it| path(*offset, it));
            sim.file_system.rename(from.as_ref(), to.as_ref()).unwrap();
        }
    }
    let cleaned = [batch_at(&sim, 1, "a=2"), batch_at(&sim, 2, "b=1")].concat();
    for extension in added {
        let bytes = if extension.starts_with("log") {
            &cleaned[..]
        } else {
            &[]
        };
        write_file(&sim, path(0, extension), bytes);
    }
    sim.crash();
    for suffix in [".cleaned", ".swap", ".deleted", ".cut"] {
        assert_eq!(offsets_of(&sim, suffix), [0; 0], "{added:?}");
    }
    layout(&sim)
}

#[test]
fn an_unfinished_segment_is_discarded() {
    assert_eq!(layout_after(&["log.cleaned", "index.cleaned"], &[]), OLD);
    assert_eq!(layout_after(&["log.swap", "index.cleaned"], &[]), OLD);
    assert_eq!(layout_after(&["index.swap"], &[]), OLD);
}

#[test]
fn a_finished_segment_replaces_those_within_it() {
    const NEW: &str = "1:a=2 2:b=1 3:b=2";
    let swapped = ["log.swap", "index.swap", "timeindex.swap"];
    assert_eq!(layout_after(&swapped, &[]), NEW);
    assert_eq!(layout_after(&swapped, &[0, 1]), NEW);
    assert_eq!(
        layout_after(&["log", "index.swap", "timeindex.swap"], &[0, 1, 2]),
        NEW
    );
}

#[test]
fn a_damaged_swap_file_destroys_nothing() {
    let mut sim = stopped();
    let whole = batch_at(&sim, 2, "b=1");
    write_file(&sim, path(0, "log.swap"), &whole[..whole.len() - 1]);
    sim.crash();
    let fetched = sim.fetch(A, 0, ReadUncommitted);
    assert_eq!(fetched.error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    sim.file_system
        .remove_file(path(0, "log.swap").as_ref())
        .unwrap();
    sim.crash();
    assert_eq!(layout(&sim), OLD);
}

#[test]
fn a_gap_before_the_cleaners_checkpoint_is_no_lost_tail() {
    let mut sim = stopped();
    write_file(&sim, path(0, "log"), &[]);
    write_file(&sim, "/data/recovery-point-offset-checkpoint", b"");
    write_file(&sim, "/data/cleaner-offset-checkpoint", b"0\n1\na 0 3\n");
    sim.crash();
    assert_eq!(layout(&sim), "1:a=2 2:b=1 3:b=2");
}

#[test]
fn a_gap_is_a_lost_tail_unless_compaction_may_have_made_it() {
    const RECOVERY_POINTS: &str = "/data/recovery-point-offset-checkpoint";
    for (policy, has_checkpoint, expected) in [
        ("compact", false, "0:a=1 2:b=1 3:b=2"),
        ("compact", true, "0:a=1"),
        ("delete", false, "0:a=1"),
    ] {
        let mut sim = stopped();
        sim.crash();
        set(&sim, "cleanup.policy", policy);
        sim.stop();
        write_file(&sim, path(1, "log"), &[]);
        write_file(&sim, RECOVERY_POINTS, b"");
        if !has_checkpoint {
            sim.file_system
                .remove_file(RECOVERY_POINTS.as_ref())
                .unwrap();
        }
        sim.crash();
        assert_eq!(layout(&sim), expected, "{policy} {has_checkpoint}");
    }
}

#[test]
fn a_reply_has_records_though_a_segment_ends_in_an_emptied_batch() {
    let mut sim = stopped();
    for offset in [1, 2] {
        let mut header = keyed(BatchBuilder::new(sim.now()), &["gone"]).header;
        header.base_offset = Offset(offset);
        write_file(
            &sim,
            path(offset, "log"),
            &Batch::emptied(header).to_bytes(),
        );
    }
    restart_without_caches(&mut sim);
    let first = batches(&sim.fetch(A, 1, ReadUncommitted)).remove(0);
    assert_eq!(records_of(&first), [(Offset(3), "b=2".to_owned())]);
}
