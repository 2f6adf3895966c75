//! The fuzz targets, which `tests/fuzz/run` drives. None of this is in a normal build.
//!
//! Each takes any bytes, and panics only if the broker would, or if a stated property fails.

mod cluster;

use std::io::IoSlice;

use bytes::{Bytes, BytesMut};
use tokio_util::codec::Decoder;

use crate::api::{Endpoint, Incoming, Response, Started};
use crate::broker::Broker;
use crate::config::{Config, properties};
use crate::network::{Frame, FrameCodec};
use crate::protocol::encode_request;
use crate::record::{Batch, BatchBuilder, Compression, Rules, validate};
use crate::sim::Sim;
use crate::sim::client::{At, batch_of, fetch_request, init_request};
use crate::storage::{Access, FileSystem};
use crate::types::{Isolation, Producer, Timestamp, TxnProtocol, TxnResult};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

#[rustfmt::skip]
pub const TARGETS: [Target; 8] = [
    Target { name: "frame", run: frame, seeds: request_seeds },
    Target { name: "request", run: request, seeds: request_seeds },
    Target { name: "batch", run: batch, seeds: batch_seeds },
    Target { name: "segment", run: segment, seeds: segment_seeds },
    Target { name: "properties", run: settings, seeds: settings_seeds },
    Target { name: "peer", run: cluster::peer, seeds: cluster::peer_seeds },
    Target { name: "snapshot", run: cluster::snapshot, seeds: cluster::snapshot_seeds },
    Target { name: "raft-log", run: cluster::raft_log, seeds: cluster::raft_log_seeds },
];

const A: At<'_> = ("a", 0);
const PARTITION_DIRECTORY: &str = "/data/a-0";
const FRAME_MAX_BYTES: usize = 100_000;

/// The frames in `input` when it arrives in pieces of `piece_bytes`, and whether it then goes wrong.
fn frames(input: &[u8], piece_bytes: usize) -> (Vec<Bytes>, bool) {
    let mut codec = FrameCodec::new(FRAME_MAX_BYTES, Default::default());
    let (mut buffer, mut whole) = (BytesMut::new(), Vec::new());
    for piece in input.chunks(piece_bytes) {
        buffer.extend_from_slice(piece);
        loop {
            match codec.decode(&mut buffer) {
                Ok(Some(Frame::Whole(frame))) => whole.push(frame),
                Ok(Some(Frame::Announced(size))) => assert!(size <= FRAME_MAX_BYTES),
                Ok(None) => break,
                Err(_) => return (whole, true),
            }
        }
    }
    (whole, codec.decode_eof(&mut buffer).is_err())
}

/// How the bytes were cut up on their way makes no difference.
fn frame(input: &[u8]) {
    assert_eq!(
        frames(input, 1 + input.len() % 17),
        frames(input, usize::MAX)
    );
}

fn small_broker() -> Sim {
    let sim = Sim::new(&[
        ("offsets.topic.num.partitions", "1"),
        ("klamm.max.partitions", "8"),
        ("klamm.batch.max.decompressed.bytes", "1000000"),
    ]);
    sim.create_topic(A.0, 1, &[]);
    sim
}

/// The requests go through the real handlers, and whatever they stored must open again.
fn request(input: &[u8]) {
    let mut sim = small_broker();
    for frame in frames(input, usize::MAX).0 {
        let broker = sim.broker.clone();
        sim.broker.spawn(async move {
            let advertised = Endpoint {
                listener: "PLAINTEXT".into(),
                host: "broker".into(),
                port: 9092,
            };
            let peer = ([127, 0, 0, 1], 1).into();
            let Ok(incoming) = Incoming::accept(frame, peer, &advertised, broker.config()) else {
                return;
            };
            let response = match incoming.start(&broker).await {
                Started::Done(response) => response,
                Started::Committing(response) => response.await,
            };
            if let Response::Frame(frame) = response {
                frame.into_bytes().expect("a reply can be read");
            }
        });
        sim.advance(5);
    }
    sim.crash();
    sim.advance(5);
}

/// The checksum would stop nearly every changed batch at the door, so it is made right.
fn sealed(input: &[u8]) -> (Vec<Batch>, Bytes) {
    let mut rest = Bytes::copy_from_slice(input);
    let mut batches: Vec<_> = std::iter::from_fn(|| Batch::split_from(&mut rest).ok()).collect();
    batches.iter_mut().for_each(Batch::seal);
    (batches, rest)
}

/// What is accepted can be read, and would be accepted again as it is.
fn batch(input: &[u8]) {
    let rules = Rules {
        max_batch_bytes: 1 << 20,
        max_decompressed_bytes: 1 << 20,
        max_compressed_record_bytes: 1 << 20,
        keys_required: false,
        allowed_timestamps: Timestamp(i64::MIN)..=Timestamp(i64::MAX),
        append_time: None,
        compression: Compression::ALL.get(input.len() % 8).copied(),
        levels: Default::default(),
    };
    for batch in sealed(input).0 {
        let _ = batch.marker();
        if let Ok(stored) = validate(batch, &rules) {
            let data = stored.decompress(rules.max_decompressed_bytes).unwrap();
            assert_eq!(
                data.records().flatten().count(),
                stored.header.record_count as usize
            );
            assert_eq!(validate(stored.clone(), &rules).unwrap(), stored);
        }
    }
}

/// A broker starts on any segment, serves it, and does the same from the indexes that it built.
fn segment(input: &[u8]) {
    let (batches, rest) = sealed(input);
    let bytes = batches.iter().map(Batch::to_bytes).chain([rest]);
    let bytes = bytes.collect::<Vec<_>>().concat();
    let mut sim = small_broker();
    let path = format!("{PARTITION_DIRECTORY}/{:020}.log", 0);
    let file = sim.file_system.open(path.as_ref(), Access::Write).unwrap();
    file.write_all_at(&mut [IoSlice::new(&bytes)], 0).unwrap();

    let mut look = || {
        sim.crash();
        let fetched = [0, 1].map(|offset| sim.fetch(A, offset, Isolation::ReadCommitted));
        let times = [-3, -2, -1, 0].map(Timestamp);
        let listed = times.map(|time| sim.list_offset(A, time, Isolation::ReadUncommitted));
        sim.stop();
        (fetched, listed)
    };
    assert_eq!(look(), look());
}

/// A refusal is one line.
fn settings(input: &[u8]) {
    let problem = match properties::parse(input) {
        Ok(entries) => {
            let pairs: Vec<_> = entries.iter().map(|it| (&*it.key, &*it.value)).collect();
            Config::from_pairs(&pairs).err().map(|it| it.to_string())
        }
        Err(error) => Some(error.to_string()),
    };
    assert!(!problem.unwrap_or_default().contains('\n'));
}

/// A whole transaction, and then an empty request of each API and version.
fn request_seeds() -> Vec<Vec<u8>> {
    let sim = small_broker();
    let writer = sim.writer("tx", TxnProtocol::V1);
    let transaction = [
        encode_request(&init_request(Some("tx"), Producer::NONE), 4, 0, ""),
        encode_request(&writer.add_request(A), 3, 0, ""),
        encode_request(&writer.produce_request(&sim, A, "value"), 9, 0, ""),
        encode_request(&writer.end_request(TxnResult::Abort), 5, 0, ""),
        encode_request(
            &fetch_request(&[(A, 0)], Isolation::ReadCommitted),
            12,
            0,
            "",
        ),
    ];
    let transaction = transaction
        .map(|frame| frame.into_bytes().unwrap())
        .concat();
    let offered = crate::api::SERVED.offered(sim.broker.config());
    let empty = offered.flat_map(|(key, versions)| {
        versions.flat_map(move |version| {
            // Zeros read as empty fields in the old encoding, and ones in the flexible one.
            [0, 1].map(|filler| {
                let header = [key.code(), version, 0, 0, 0]
                    .map(i16::to_be_bytes)
                    .concat();
                [&70_u32.to_be_bytes()[..], &header, &[0], &[filler; 59]].concat()
            })
        })
    });
    empty.chain([transaction]).collect()
}

fn batch_seeds() -> Vec<Vec<u8>> {
    let builder = |compression| BatchBuilder::new(Timestamp(1)).compression(compression);
    let of = |compression| {
        batch_of(builder(compression), &["one", "two"])
            .to_bytes()
            .into()
    };
    Compression::ALL.map(of).into()
}

fn segment_seeds() -> Vec<Vec<u8>> {
    let sim = small_broker();
    let mut writer = sim.writer("tx", TxnProtocol::V2);
    for result in [TxnResult::Abort, TxnResult::Commit] {
        writer.write(&sim, A, "transactional").unwrap();
        sim.produce_values(A, &["plain"]);
        writer.end(&sim, result).unwrap();
    }
    let stored = sim.fetch(A, 0, Isolation::ReadUncommitted).records;
    vec![stored.into_received().into()]
}

fn settings_seeds() -> Vec<Vec<u8>> {
    let shipped = [
        include_str!("../../config/server.properties"),
        include_str!("../../config/kafka-1.1.properties"),
        "listeners=A://:1,B://[::1]:2\r\nlistener.security.protocol.map A:PLAINTEXT,\\\n B:SSL\\u0020",
    ];
    shipped.map(Into::into).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_target_takes_its_seeds_and_damaged_copies() {
        let mut rng = fastrand::Rng::with_seed(0);
        for target in super::TARGETS {
            let mut seeds = (target.seeds)();
            let mut copies = 200_usize.div_ceil(seeds.len());
            // Each of its inputs runs a whole cluster.
            if target.name == "peer" {
                rng.shuffle(&mut seeds);
                (seeds, copies) = (seeds[..4].into(), 3);
            }
            for mut input in seeds {
                for _ in 0..copies {
                    eprintln!("{} {input:02x?}", target.name);
                    (target.run)(&input);
                    let position = rng.usize(..input.len());
                    input[position] = rng.u8(..);
                }
            }
        }
    }
}
