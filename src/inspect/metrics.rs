//! `/metrics`. Counters follow the events; gauges are asked of the actors at each scrape.
//!
//! No label holds a transactional id or a client id, since clients choose those without limit.

use std::sync::OnceLock;
use std::time::Duration;

use futures_util::future::join_all;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Inspector;
use super::problem::{Checked, Problem};
use super::transactions::UNFINISHED;
use crate::actors::system_time;
use crate::broker::Broker;
use crate::events::{Event, Transition};
use crate::metadata::MetadataImage;
use crate::metadata::records::NO_LEADER;
use crate::partition::{Assignment, DescribePartition, PartitionDescription};
use crate::types::{ApiKey, TxnState};

type Labels<const COUNT: usize> = [(&'static str, &'static str); COUNT];
type Timings = Family<Labels<1>, Histogram, fn() -> Histogram>;

pub struct Counters {
    requests: Family<Labels<1>, Counter>,
    request_seconds: Timings,
    transitions: Family<Labels<2>, Counter>,
    phase_seconds: Timings,
    markers: Family<Labels<1>, Counter>,
    /// Those of `markers`, by `TxnResult`. Most events are markers, and so spare a lookup.
    markers_by_result: [OnceLock<Counter>; 2],
    refusals: Family<Labels<1>, Counter>,
    duplicates: Counter,
    faults_fired: Counter,
}

impl Default for Counters {
    fn default() -> Self {
        let timings = || {
            Timings::new_with_constructor(|| Histogram::new(exponential_buckets(0.0001, 4.0, 11)))
        };
        Self {
            requests: Family::default(),
            request_seconds: timings(),
            transitions: Family::default(),
            phase_seconds: timings(),
            markers: Family::default(),
            markers_by_result: Default::default(),
            refusals: Family::default(),
            duplicates: Counter::default(),
            faults_fired: Counter::default(),
        }
    }
}

impl Counters {
    pub fn count_request(&self, api: ApiKey) {
        self.requests.get_or_create(&[("api", api.name())]).inc();
    }

    pub fn count(&self, event: &Event, duration: Option<Duration>) {
        let time = |timings: &Timings, label| {
            if let Some(duration) = duration {
                timings
                    .get_or_create(&[label])
                    .observe(duration.as_secs_f64());
            }
        };
        match event {
            Event::Reply { exchange, .. } => {
                time(&self.request_seconds, ("api", exchange.api.name()))
            }
            Event::Transition(Transition {
                from, to, cause, ..
            }) => {
                let labels = [("to", to.name()), ("cause", cause.name())];
                self.transitions.get_or_create(&labels).inc();
                if UNFINISHED.contains(from) {
                    time(&self.phase_seconds, ("state", from.name()));
                }
            }
            Event::Marker { result, .. } => {
                let find = || {
                    self.markers
                        .get_or_create_owned(&[("result", result.name())])
                };
                self.markers_by_result[*result as usize]
                    .get_or_init(find)
                    .inc();
            }
            Event::WriteRefused { refusal, .. } | Event::RequestRefused { refusal, .. } => {
                let name = refusal.code.name().unwrap_or_default();
                self.refusals.get_or_create(&[("error", name)]).inc();
            }
            Event::Duplicate { .. } => drop(self.duplicates.inc()),
            Event::FaultFired(_) => drop(self.faults_fired.inc()),
            _ => {}
        }
    }

    #[rustfmt::skip]
    fn register(&self, registry: &mut Registry) {
        registry.register("requests", "Requests received", self.requests.clone());
        registry.register("txn_request_seconds", "Time to answer a transaction's request", self.request_seconds.clone());
        registry.register("txn_transitions", "Changes of state", self.transitions.clone());
        registry.register("txn_state_seconds", "Time that a transaction spent in a state", self.phase_seconds.clone());
        registry.register("txn_markers", "Markers committed", self.markers.clone());
        registry.register("refusals", "Producers' writes and requests refused", self.refusals.clone());
        registry.register("duplicate_batches", "Resent batches recognised", self.duplicates.clone());
        registry.register("faults_fired", "Firings of fault rules", self.faults_fired.clone());
    }
}

type Reading = fn(&PartitionDescription) -> i64;

#[rustfmt::skip]
const PARTITION_GAUGES: [(&str, &str, Reading); 5] = [
    ("partition_log_start_offset", "The first offset kept", |it| it.log_start_offset.0),
    ("partition_last_stable_offset", "Where read_committed ends", |it| it.last_stable_offset.0),
    ("partition_high_watermark", "Where read_uncommitted ends", |it| it.high_watermark.0),
    ("partition_log_end_offset", "The next offset to be written", |it| it.log_end_offset.0),
    ("partition_size_bytes", "The size of the log", |it| it.size_bytes as i64),
];

impl Inspector {
    pub async fn metrics(&self) -> Checked<String> {
        let mut registry = Registry::with_prefix("klamm");
        self.timeline.counters.register(&mut registry);
        self.gauge_transactions(&mut registry).await?;
        self.gauge_partitions(&mut registry).await;
        let (image, node_id) = (self.remote)
            .run(async |broker| (broker.metadata(), broker.config().node_id))
            .await;
        gauge_leadership(&mut registry, &image, node_id);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .map_err(Problem::unavailable)?;
        Ok(text)
    }

    async fn gauge_transactions(&self, registry: &mut Registry) -> Checked<()> {
        let described = self.described(&TxnState::ALL).await?;
        let ids = Family::<Labels<1>, Gauge>::default();
        for state in TxnState::ALL.into_iter().filter(|it| *it != TxnState::Dead) {
            let count = described.iter().filter(|it| it.state == state).count();
            ids.get_or_create(&[("state", state.name())])
                .set(count as i64);
        }
        registry.register("txn_ids", "Transactional ids", ids);
        let unfinished = (described.iter()).filter(|it| UNFINISHED.contains(&it.state));
        let age_ms = unfinished.map(|it| system_time() - it.started).max();
        let oldest = ConstGauge::new(age_ms.unwrap_or(0) as f64 / 1000.0);
        registry.register(
            "txn_oldest_age_seconds",
            "The age of the oldest unfinished transaction",
            oldest,
        );
        Ok(())
    }

    async fn gauge_partitions(&self, registry: &mut Registry) {
        let described = self.remote.run(async |broker| {
            let image = broker.metadata();
            let describe = |it: Assignment| async move {
                (
                    it.name,
                    broker.ask_partition(it.id, DescribePartition).await,
                )
            };
            join_all(
                image
                    .topics()
                    .flat_map(|it| Assignment::all_of(it, broker.config().node_id))
                    .map(describe),
            )
            .await
        });
        let described = described.await;
        for (name, help, reading) in PARTITION_GAUGES {
            let gauges = Family::<[(&str, String); 2], Gauge>::default();
            for (partition, description) in &described {
                if let Ok(description) = description {
                    let labels = [
                        ("topic", partition.topic.to_string()),
                        ("partition", partition.index.to_string()),
                    ];
                    gauges.get_or_create(&labels).set(reading(description));
                }
            }
            registry.register(name, help, gauges);
        }
        let lags = Family::<[(&str, String); 3], Gauge>::default();
        for (partition, it) in described
            .iter()
            .flat_map(|(name, it)| Some((name, it.as_ref().ok()?)))
        {
            for (follower, end) in &it.followers {
                let labels = [
                    ("topic", partition.topic.to_string()),
                    ("partition", partition.index.to_string()),
                    ("follower", follower.to_string()),
                ];
                lags.get_or_create(&labels).set(it.log_end_offset - *end);
            }
        }
        registry.register(
            "replica_lag_offsets",
            "How far a follower is behind this leader",
            lags,
        );
        let offline = described.iter().filter(|(_, it)| it.is_err()).count();
        registry.register(
            "partitions_offline",
            "Partitions that a disk failure has closed",
            ConstGauge::new(offline as i64),
        );
    }
}

fn gauge_leadership(registry: &mut Registry, image: &MetadataImage, node_id: i32) {
    let [
        mut led,
        mut under_replicated,
        mut under_min_isr,
        mut leaderless,
    ] = [0; 4];
    for topic in image.topics() {
        for it in &topic.partitions {
            leaderless += i64::from(it.leader == NO_LEADER);
            if it.leader == node_id {
                led += 1;
                under_replicated += i64::from(it.is_under_replicated());
                under_min_isr +=
                    i64::from(it.isr.len() < it.min_isr(topic.config.min_insync_replicas));
            }
        }
    }
    #[rustfmt::skip]
    let gauges = [
        ("partitions_led", "Partitions led here", led),
        ("partitions_under_replicated", "Those with a replica out of sync", under_replicated),
        ("partitions_under_min_isr", "Those with too few in sync for acks=all", under_min_isr),
        ("partitions_leaderless", "Partitions of the cluster with no leader", leaderless),
    ];
    for (name, help, count) in gauges {
        registry.register(name, help, ConstGauge::new(count));
    }
}
