//! Chooses a run's settings, and what befalls its broker and its disk.

use std::rc::Rc;
use std::sync::Arc;

use super::history::NEVER;
use super::world::World;
use crate::broker::shut_down;
use crate::config::{Config, Durability};
use crate::storage::DiskFault;

const FAULTS_PER_RUN: usize = 3;

/// Logs roll within a few batches, and every task comes round many times in a run.
pub fn settings(rng: &mut fastrand::Rng) -> Config {
    let choices: &[(&str, &[&str])] = &[
        ("log.dirs", &["/data", "/data", "/one,/two"]),
        ("klamm.durability", &["sync", "sync", "sync", "process"]),
        (
            "klamm.journal.bytes",
            &["0", "1500", "4000", "4000", "40000"],
        ),
        ("klamm.disk.reserve.bytes", &["0", "500"]),
        ("klamm.transaction.version", &["1", "2"]),
        ("klamm.transaction.wait.ms", &["0", "100"]),
        ("transaction.state.log.num.partitions", &["1", "2"]),
        (
            "transactional.id.expiration.ms",
            &["100", "600000", "600000"],
        ),
        ("offsets.topic.num.partitions", &["1"]),
        ("log.index.interval.bytes", &["0", "200", "4096"]),
        (
            "log.flush.offset.checkpoint.interval.ms",
            &["20", "100", "60000"],
        ),
        ("log.initial.task.delay.ms", &["5"]),
        ("log.retention.check.interval.ms", &["30", "80"]),
        ("log.cleaner.backoff.ms", &["30", "80"]),
        ("log.cleaner.min.cleanable.ratio", &["0", "0.5"]),
        ("log.cleaner.delete.retention.ms", &["1", "50", "600000"]),
        (
            "metadata.log.max.record.bytes.between.snapshots",
            &["500", "20000000"],
        ),
    ];
    let choose = |&(key, values): &(_, &[_])| (key, values[rng.usize(..values.len())]);
    let mut config = Config::from_pairs(&Vec::from_iter(choices.iter().map(choose))).unwrap();
    // No broker setting can make segments this small, and the coordinators' logs should roll too.
    Arc::make_mut(&mut config.topic_defaults).internal_segment_bytes = Some(rng.i32(400..1000));
    config
}

/// Returns with the broker running and the disk healed.
pub async fn cause_faults(world: Rc<World>) {
    restart(&world).await;
    for _ in 0..FAULTS_PER_RUN {
        world.sleep(0..80).await;
        let (after, percent) = (world.below(30) as u32, world.pick(&[10, 50, 100]));
        let fault = world.below(10);
        match fault {
            0..=2 => world.crashes_at.set(world.turn() + world.below(100) as u64),
            3..=4 => inject(&world, DiskFault::Halt { after }),
            5 => stop_cleanly(&world).await,
            6 => inject(&world, DiskFault::FailedWrite { after }),
            7 => inject(&world, DiskFault::FailedSync { after }),
            8 => inject(&world, DiskFault::FullDisk { percent }),
            _ => inject(&world, DiskFault::NoDescriptors { percent }),
        }
        // The broker may die while it copes with its disk.
        if fault >= 6 && world.chance(30) {
            let after = after + world.below(6) as u32;
            inject(&world, DiskFault::Halt { after });
        }
        world.sleep(5..40).await;
        world.crashes_at.set(NEVER);
        // Service must return by itself after a shortage. Other failures call for a restart.
        let has_failed = world.file_system.borrow().heal();
        if has_failed || world.broker.borrow().is_none() || world.chance(10) {
            restart(&world).await;
        }
    }
}

async fn stop_cleanly(world: &World) {
    let broker = world.broker.borrow().clone().expect("it is running");
    let stopping = async move { shut_down(&broker).await };
    let _ = world.scheduler.spawn(stopping).await;
    world.kill_broker();
}

fn inject(world: &World, trouble: DiskFault) {
    world.note(format_args!("{trouble:?}"));
    world.file_system.borrow().inject(trouble, world.fork());
}

/// Ends the broker, and starts it again after any number of starts that go wrong.
pub async fn restart(world: &World) {
    loop {
        world.kill_broker();
        let file_system = world.file_system.borrow().clone();
        file_system.heal();
        if world.chance(60) && world.config.durability == Durability::Sync {
            world.cut_power();
        }
        if !world.chance(30) {
            break;
        }
        let after = world.below(40) as u32;
        let troubles = [
            DiskFault::Halt { after },
            DiskFault::Halt { after: after / 4 },
            DiskFault::FailedWrite { after },
            DiskFault::FailedSync { after: after / 4 },
            DiskFault::FullDisk { percent: 10 },
            DiskFault::NoDescriptors { percent: 3 },
        ];
        inject(world, world.pick(&troubles));
        // It may refuse to start. If it does start, it serves clients for a moment.
        if world.start_broker().is_ok() {
            world.sleep(0..10).await;
        }
    }
    let downtime_max_ms = world.pick(&[0, 10, 10, 100]);
    world.sleep(0..=downtime_max_ms).await;
    if let Err(problem) = world.start_broker() {
        panic!("the broker does not start: {problem}");
    }
}
