//! The throttles that a reassignment sets.

use super::*;
use crate::metadata::Resource;

#[test]
fn a_follower_outside_the_isr_catches_up_at_the_rate_of_either_side() {
    for side in ["leader", "follower"] {
        let cluster = Cluster::new(&[("replica.fetch.max.bytes", "1")]);
        let listed = format!("{side}.replication.throttled.replicas");
        cluster.create_topic("a", &[&[1, 2, 3]], &[(&listed, "*")]);
        let set_rate = |rate: Option<&str>| {
            let key = format!("{side}.replication.throttled.rate").into();
            let record = Resource::new(Resource::BROKER, "").record(key, rate.map(Into::into));
            cluster.controller.append(&[record]);
        };
        leave_behind(&cluster, 2);
        let value = "x".repeat(10_000);
        (0..50).for_each(|_| _ = cluster[1].produce_values(A, &[&value]));
        set_rate(Some("10000"));
        cluster.advance(100);
        cluster.links.heal_all();
        cluster.advance(10_000);
        // Ten seconds' worth come at once.
        let count = cluster.log(2, A).len();
        assert!((19..=22).contains(&count), "{side}: {count} batches");

        // A follower in the ISR is never held back.
        let before = cluster.scheduler.now();
        (0..10).for_each(|_| _ = cluster[1].produce_values(A, &[&value]));
        assert!(cluster.scheduler.now() - before < 500);
        set_rate(None);
        cluster.advance(2000);
        assert_eq!(cluster.isr(A), [1, 2, 3]);
    }
}
