//! Short calls by which a test writes to a cluster, and looks at its replicas.

use std::path::PathBuf;

use bytes::Bytes;

use super::Cluster;
use crate::broker::Broker;
use crate::partition::{DescribePartition, PartitionDescription};
use crate::protocol::messages::produce::ProduceRequest;
use crate::protocol::messages::write_txn_markers::*;
use crate::record::{Batch, BatchBuilder};
use crate::sim::Pending;
use crate::sim::client::{At, Writer, batch_of, produce_request, unless_error};
use crate::storage::{Access, FileSystem};
use crate::types::{ErrorCode, Marker, Offset, Producer, TxnProtocol, TxnResult};

/// Longer than any test waits.
const PRODUCE_TIMEOUT_MS: i32 = 100_000;

/// `None` while the write waits.
pub fn outcome(write: &mut Pending<ProduceRequest>) -> Option<Result<Offset, ErrorCode>> {
    let response = write.try_recv().ok()?.expect("a reply");
    let result = &response.responses[0].partition_responses[0];
    Some(unless_error(result.error_code, result.base_offset))
}

/// A marker is shown as its result, and a tombstone as `null`.
pub fn values_of(batch: &Batch) -> Vec<String> {
    if let Some((result, _)) = batch.marker() {
        return vec![format!("{result:?}")];
    }
    let data = batch.decompress(usize::MAX).unwrap();
    let values = data
        .records()
        .map(|it| it.unwrap().value.unwrap_or(b"null"));
    values
        .map(|it| String::from_utf8_lossy(it).into())
        .collect()
}

impl Cluster {
    /// Returns once the brokers have opened it.
    pub fn create_topic(&self, name: &str, replicas: &[&[i32]], settings: &[(&str, &str)]) {
        self.controller.create_topic(name, replicas, settings);
        self.advance(100);
    }

    /// Returns once the brokers that can reach the controller know of it.
    pub fn elect(&self, at: At<'_>, id: i32) {
        self.controller.elect(at, id);
        self.advance(20);
    }

    /// In order of id, as the controller has it.
    pub fn isr(&self, at: At<'_>) -> Vec<i32> {
        let mut isr = self.controller.partition(at).isr;
        isr.sort();
        isr
    }

    /// Its coordinator is broker 1.
    pub fn writer(&self, id: &str, protocol: TxnProtocol) -> Writer {
        // The first request has `__transaction_state` created, and may find it still loading.
        let _ = self[1].init_producer(Some(id), Producer::NONE);
        self.advance(100);
        self[1].writer(id, protocol)
    }

    pub fn batch(&self, values: &[&str]) -> Batch {
        batch_of(BatchBuilder::new(self.scheduler.now()), values)
    }

    /// With `acks=all`. It has been appended or refused when this returns.
    pub fn begin_write(&self, id: i32, at: At<'_>, batch: &Batch) -> Pending<ProduceRequest> {
        let request = ProduceRequest {
            timeout_ms: PRODUCE_TIMEOUT_MS,
            ..produce_request(None, at, batch.to_bytes())
        };
        let write = self[id].send(9, request);
        self.advance(0);
        write
    }

    /// With `acks=1`, a batch for each value.
    pub fn write_to_leader(&self, id: i32, at: At<'_>, values: &[&str]) {
        for value in values {
            let request = ProduceRequest {
                acks: 1,
                ..produce_request(None, at, self.batch(&[value]).to_bytes())
            };
            assert_eq!(self[id].produce_at(9, request).error_code, ErrorCode::NONE);
        }
    }

    /// As a coordinator on another broker sends it.
    pub fn marker_request((topic, index): At<'_>, marker: Marker) -> WriteTxnMarkersRequest {
        let markers = vec![WritableTxnMarker {
            producer_id: marker.producer.id,
            producer_epoch: marker.producer.epoch,
            transaction_result: marker.result == TxnResult::Commit,
            topics: vec![WritableTxnMarkerTopic {
                name: topic.into(),
                partition_indexes: vec![index],
                ..Default::default()
            }],
            coordinator_epoch: marker.coordinator_epoch,
            transaction_version: if marker.protocol == TxnProtocol::V2 {
                2
            } else {
                1
            },
        }];
        WriteTxnMarkersRequest { markers }
    }

    pub fn write_marker(&self, id: i32, at: At<'_>, marker: Marker) -> ErrorCode {
        let response = self[id].call(2, Self::marker_request(at, marker));
        response.markers[0].topics[0].partitions[0].error_code
    }

    /// `None` while the replica is not served, as when it is being truncated.
    pub fn try_describe(&self, id: i32, at: At<'_>) -> Option<PartitionDescription> {
        let sim = &self[id];
        let described = sim
            .broker
            .ask_partition(sim.partition_id(at), DescribePartition);
        sim.run(described).ok()
    }

    pub fn describe(&self, id: i32, at: At<'_>) -> PartitionDescription {
        self.try_describe(id, at).expect("it is served")
    }

    /// The names and contents of a replica's files that end in `suffix`. The broker may be down.
    pub fn files(&self, id: i32, (topic, index): At<'_>, suffix: &str) -> Vec<(String, Bytes)> {
        let (disk, directory) = (
            &self.disks[&id],
            PathBuf::from(format!("/data/{topic}-{index}")),
        );
        let read = |name: String| {
            let file = disk.open(&directory.join(&name), Access::Read).unwrap();
            let mut bytes = vec![0; file.size().unwrap() as usize];
            file.read_exact_at(&mut bytes, 0).unwrap();
            (name, bytes.into())
        };
        let names = disk.list(&directory).unwrap_or_default().into_iter();
        names.filter(|it| it.ends_with(suffix)).map(read).collect()
    }

    /// As the segments have them, committed or not.
    pub fn batches(&self, id: i32, at: At<'_>) -> Vec<Batch> {
        let split = |(_, mut bytes)| std::iter::from_fn(move || Batch::split_from(&mut bytes).ok());
        self.files(id, at, ".log")
            .into_iter()
            .flat_map(split)
            .collect()
    }

    /// The values in `batches`.
    pub fn log(&self, id: i32, at: At<'_>) -> Vec<String> {
        self.batches(id, at).iter().flat_map(values_of).collect()
    }

    /// Every replica is in sync, and holds the same batches at the same offsets.
    #[track_caller]
    pub fn assert_replicated(&self, at: At<'_>, values: &[&str]) {
        let partition = self.controller.partition(at);
        for &id in &partition.replicas {
            assert_eq!(self.log(id, at), values, "on broker {id}");
            assert_eq!(self.batches(id, at), self.batches(partition.leader, at));
        }
        assert!(!partition.is_under_replicated(), "{partition:?}");
    }
}
