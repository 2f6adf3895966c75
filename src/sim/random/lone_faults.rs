//! What befalls a lone broker and its disk.

use std::rc::Rc;

use super::history::NEVER;
use super::world::World;
use crate::config::Durability;
use crate::storage::DiskFault;

const FAULTS_PER_RUN: usize = 3;

/// Returns with the broker running and the disk healed.
pub async fn cause_faults(world: Rc<World>) {
    let host = &world.hosts[0];
    restart(&world).await;
    for _ in 0..FAULTS_PER_RUN {
        world.sleep(0..80).await;
        let (after, percent) = (world.below(30) as u32, world.pick(&[10, 50, 100]));
        let fault = world.below(10);
        match fault {
            0..=2 => world
                .crash_at
                .set((world.turn() + world.below(100) as u64, host.id)),
            3..=4 => world.inject(host, DiskFault::Halt { after }),
            5 => world.stop(host).await,
            6 => world.inject(host, DiskFault::FailedWrite { after }),
            7 => world.inject(host, DiskFault::FailedSync { after }),
            8 => world.inject(host, DiskFault::FullDisk { percent }),
            _ => world.inject(host, DiskFault::NoDescriptors { percent }),
        }
        // The broker may die while it copes with its disk.
        if fault >= 6 && world.chance(30) {
            let after = after + world.below(6) as u32;
            world.inject(host, DiskFault::Halt { after });
        }
        world.sleep(5..40).await;
        world.crash_at.set((NEVER, host.id));
        // Service must return by itself after a shortage. Other failures call for a restart.
        let has_failed = host.disk.borrow().heal();
        if has_failed || !host.is_running() || world.chance(10) {
            restart(&world).await;
        }
    }
}

/// Ends the broker, and starts it again after any number of starts that go wrong.
pub async fn restart(world: &World) {
    let host = &world.hosts[0];
    loop {
        world.kill(host);
        host.disk.borrow().heal();
        if world.chance(60) && world.config.durability == Durability::Sync {
            world.cut_power(host);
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
        world.inject(host, world.pick(&troubles));
        // It may refuse to start. If it does start, it serves clients for a moment.
        if world.start(host).await {
            world.sleep(0..10).await;
        }
    }
    let downtime_max_ms = world.pick(&[0, 10, 10, 100]);
    world.sleep(0..=downtime_max_ms).await;
    let has_started = world.start(host).await;
    assert!(has_started, "the broker does not start: {:?}", host.failure);
}
