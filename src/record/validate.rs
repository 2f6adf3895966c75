//! What a batch from a client must satisfy before it is stored.

use std::ops::RangeInclusive;

use super::batch::attribute;
use super::records::Source;
use super::{Batch, BatchError, BatchHeader, Compression, Levels, Record};
use crate::types::{ApiError, ErrorCode, Timestamp};

/// A reply names at most this many bad records, however many a batch holds.
const RECORD_ERRORS_MAX: usize = 1000;

/// What the topic asks of its records.
#[derive(Clone, Debug)]
pub struct Rules {
    pub max_batch_bytes: usize,
    pub max_decompressed_bytes: usize,
    /// Applies to each record of a compressed batch, after decompression.
    pub max_compressed_record_bytes: usize,
    pub keys_required: bool,
    pub allowed_timestamps: RangeInclusive<Timestamp>,
    /// The time to stamp the batch with, where the topic uses log append time.
    pub append_time: Option<Timestamp>,
    /// The codec to store the batch in, where the topic names one.
    pub compression: Option<Compression>,
    pub levels: Levels,
}

#[derive(Debug)]
pub struct Rejection {
    pub refusal: ApiError,
    /// The index and the fault of each record to blame.
    pub record_errors: Vec<(i32, String)>,
}

impl From<ApiError> for Rejection {
    fn from(refusal: ApiError) -> Self {
        let record_errors = Vec::new();
        Self {
            refusal,
            record_errors,
        }
    }
}

impl From<BatchError> for Rejection {
    fn from(error: BatchError) -> Self {
        let code = match error {
            BatchError::Magic(0 | 1) | BatchError::Record(_) | BatchError::Unsupported(_) => {
                ErrorCode::INVALID_RECORD
            }
            BatchError::Oversized(_) => ErrorCode::MESSAGE_TOO_LARGE,
            _ => ErrorCode::CORRUPT_MESSAGE,
        };
        code.because(error.to_string()).into()
    }
}

/// Returns the batch to store: the one that was sent, unless `rules` or a wrong maximum
/// timestamp call for a change.
pub fn validate(mut batch: Batch, rules: &Rules) -> Result<Batch, Rejection> {
    check_size(&batch.header, rules)?;
    batch.verify()?;
    check_header(&batch.header).map_err(|fault| ErrorCode::INVALID_RECORD.because(fault))?;

    let sent = batch.header;
    batch.header.attributes &= !attribute::LOG_APPEND_TIME;
    let data = batch.decompress_from(Source::Client, rules.max_decompressed_bytes)?;
    let limit = rules.max_compressed_record_bytes;
    if sent.compression()? != Compression::None && data.has_record_larger_than(limit) {
        let reason = format!("a record is larger than max.decompressed.message.bytes ({limit})");
        return Err(ErrorCode::INVALID_RECORD.because(reason).into());
    }
    let mut code = ErrorCode::INVALID_RECORD;
    let mut record_errors = Vec::new();
    let mut max_timestamp = Timestamp::NONE;
    let codec = sent.compression()?;
    // Kafka fails on any other batch whose records are misnumbered.
    let may_renumber =
        codec == Compression::None || rules.compression.is_some_and(|it| it != codec);
    let mut needs_renumbering = false;
    for (index, record) in (0..).zip(data.records()) {
        let record = record?;
        record.check_headers()?;
        max_timestamp = max_timestamp.max(record.timestamp);
        let checks_time = rules.append_time.is_none() && record.timestamp != Timestamp::NONE;
        let is_misnumbered = record.offset != sent.base_offset + i64::from(index);
        needs_renumbering |= is_misnumbered;
        let fault = if is_misnumbered && !may_renumber {
            "the record's offset does not follow the one before it".to_owned()
        } else if rules.keys_required && record.key.is_none() {
            "a compacted topic takes no record without a key".to_owned()
        } else if checks_time && !rules.allowed_timestamps.contains(&record.timestamp) {
            code = ErrorCode::INVALID_TIMESTAMP;
            let (timestamp, allowed) = (record.timestamp, &rules.allowed_timestamps);
            format!("timestamp {timestamp} is outside the topic's range {allowed:?}")
        } else if sent.has_log_append_time() && !checks_time {
            code = ErrorCode::INVALID_TIMESTAMP;
            "only the broker may give a record the log append time".to_owned()
        } else {
            continue;
        };
        if record_errors.len() < RECORD_ERRORS_MAX {
            record_errors.push((index, fault));
        }
    }
    if let Some((index, fault)) = record_errors.first() {
        let refusal = code.because(format!("record {index} of the batch: {fault}"));
        return Err(Rejection {
            refusal,
            record_errors,
        });
    }

    // Kafka may store such a batch as it is, though two records may then have one offset.
    if needs_renumbering {
        let records = (0..).zip(data.records().flatten());
        let records = records.map(|(index, record)| Record {
            offset: sent.base_offset + index,
            ..record
        });
        return validate(Batch::rewritten(&sent, records, None)?, rules);
    }

    batch.header.max_timestamp = rules.append_time.unwrap_or(max_timestamp);
    if rules.append_time.is_some() {
        batch.header.attributes |= attribute::LOG_APPEND_TIME;
    }
    if let Some(wanted) = rules.compression
        && wanted != sent.compression()?
    {
        batch.set_records(data.bytes(), wanted, rules.levels);
    }
    if batch.header != sent {
        batch.seal();
        check_size(&batch.header, rules)?;
    }
    Ok(batch)
}

fn check_size(header: &BatchHeader, rules: &Rules) -> Result<(), ApiError> {
    let (size, limit) = (header.size_bytes, rules.max_batch_bytes);
    match size <= limit {
        true => Ok(()),
        false => Err(ErrorCode::MESSAGE_TOO_LARGE.because(format!(
            "the batch has {size} bytes, and the topic's max.message.bytes is {limit}"
        ))),
    }
}

fn check_header(header: &BatchHeader) -> Result<(), &'static str> {
    let offset_count = i64::from(header.last_offset_delta) + 1;
    if header.base_offset.0 != 0 {
        Err("the batch's base offset must be 0")
    } else if header.record_count <= 0 {
        Err("the batch has no records")
    } else if offset_count != i64::from(header.record_count) {
        Err("the batch's offset range and record count disagree")
    } else if header.is_control() {
        Err("clients may not write control records")
    } else if header.has_producer() && header.base_sequence < 0 {
        Err("a batch with a producer id needs a sequence number")
    } else if header.is_transactional() && !header.has_producer() {
        Err("a transactional batch needs a producer id")
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::BatchBuilder;

    fn rules() -> Rules {
        Rules {
            max_batch_bytes: 1 << 20,
            max_decompressed_bytes: 1 << 20,
            max_compressed_record_bytes: 1 << 20,
            keys_required: false,
            allowed_timestamps: Timestamp(0)..=Timestamp(2000),
            append_time: None,
            compression: None,
            levels: Levels::default(),
        }
    }

    fn batch(compression: Compression, value_bytes: usize) -> Batch {
        let mut builder = BatchBuilder::new(Timestamp(1000)).compression(compression);
        builder.push(None, Some(&vec![7; value_bytes]));
        builder.push(Some(b"key"), None);
        builder.finish()
    }

    fn changed(change: impl FnOnce(&mut Batch)) -> Batch {
        let mut batch = batch(Compression::None, 10);
        change(&mut batch);
        batch.seal();
        batch
    }

    fn code(batch: Batch, rules: &Rules) -> ErrorCode {
        validate(batch, rules).unwrap_err().refusal.code
    }

    #[test]
    fn a_good_batch_is_stored_as_sent_under_every_codec() {
        for compression in Compression::ALL {
            let sent = batch(compression, 100_000);
            assert_eq!(validate(sent.clone(), &rules()).unwrap(), sent);
        }
    }

    #[test]
    fn uncompressed_records_that_share_an_offset_are_numbered_in_order() {
        let mut builder = BatchBuilder::new(Timestamp(1000));
        let right = batch(Compression::None, 10);
        for record in right.decompress(usize::MAX).unwrap().records().flatten() {
            builder.push_record(&Record {
                offset: crate::types::Offset(1),
                ..record
            });
        }
        assert_eq!(validate(builder.finish(), &rules()).unwrap(), right);
    }

    #[test]
    fn bare_snappy_is_accepted() {
        let sent = changed(|batch| {
            let block = snap::raw::Encoder::new().compress_vec(&batch.body);
            batch.body = block.unwrap().into();
            batch.header.attributes |= Compression::Snappy as i16;
        });
        assert_eq!(validate(sent.clone(), &rules()).unwrap(), sent);
    }

    #[test]
    fn what_java_cannot_read_is_refused_but_still_read_from_a_log() {
        use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

        let plain = batch(Compression::None, 200_000);
        let framed = |mode| {
            let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
            let mut encoder = FrameEncoder::with_frame_info(frame.block_mode(mode), Vec::new());
            std::io::Write::write_all(&mut encoder, &plain.body).unwrap();
            encoder.finish().unwrap()
        };
        let mut unended = framed(BlockMode::Independent);
        unended.truncate(unended.len() - 4);
        // The first record's length, padded from three bytes to six.
        let length = [
            plain.body[0],
            plain.body[1],
            plain.body[2] | 0x80,
            0x80,
            0x80,
            0,
        ];
        let padded = [&length, &plain.body[3..]].concat();
        for (codec, body, refusal) in [
            (
                Compression::Lz4,
                framed(BlockMode::Linked),
                ErrorCode::INVALID_RECORD,
            ),
            (Compression::Lz4, unended, ErrorCode::CORRUPT_MESSAGE),
            (Compression::None, padded, ErrorCode::INVALID_RECORD),
        ] {
            let stored = changed(|batch| {
                batch.body = body.into();
                batch.header.attributes |= codec as i16;
            });
            let [read, written] = [&stored, &plain].map(|it| it.decompress(1 << 20).unwrap());
            assert!(read.records().eq(written.records()));
            assert_eq!(code(stored, &rules()), refusal);
        }
    }

    #[test]
    fn decompression_is_bounded() {
        for compression in &Compression::ALL[1..] {
            let bomb = batch(*compression, 2 << 20);
            assert_eq!(code(bomb, &rules()), ErrorCode::MESSAGE_TOO_LARGE);
        }
    }

    #[test]
    fn a_missing_max_timestamp_is_worked_out() {
        let sent = changed(|batch| batch.header.max_timestamp = Timestamp::NONE);
        let stored = validate(sent, &rules()).unwrap();
        assert_eq!(stored.header.max_timestamp, Timestamp(1000));
        assert_eq!(stored.verify(), Ok(()));
    }

    #[test]
    fn the_topic_can_choose_codec_and_time() {
        let rules = Rules {
            append_time: Some(Timestamp(5)),
            compression: Some(Compression::Zstd),
            ..rules()
        };
        let stored = validate(batch(Compression::Gzip, 10), &rules).unwrap();
        assert_eq!(stored.verify(), Ok(()));
        assert_eq!(stored.header.compression(), Ok(Compression::Zstd));
        let data = stored.decompress(1000).unwrap();
        let times: Vec<_> = data.records().map(|read| read.unwrap().timestamp).collect();
        assert_eq!(times, [Timestamp(5); 2]);
    }

    #[test]
    fn the_topic_can_choose_how_hard_to_compress() {
        let mut builder = BatchBuilder::new(Timestamp(1000));
        for number in 0..2000 {
            builder.push(
                None,
                Some(format!("order {} of many", number * 7).as_bytes()),
            );
        }
        let sent = builder.finish();
        for codec in [Compression::Gzip, Compression::Zstd] {
            let [fast, small] = [(1, -50), (9, 9)].map(|(gzip, zstd)| {
                let rules = Rules {
                    compression: Some(codec),
                    levels: Levels { gzip, zstd },
                    ..rules()
                };
                validate(sent.clone(), &rules).unwrap().body.len()
            });
            assert!(small < fast, "{codec:?}: {small} and {fast}");
        }
    }

    #[test]
    fn each_fault_has_its_code() {
        let mut flipped = changed(|_| {});
        flipped.header.crc ^= 1;
        assert_eq!(code(flipped, &rules()), ErrorCode::CORRUPT_MESSAGE);

        let invalid: [fn(&mut Batch); 5] = [
            |batch| batch.header.record_count = 3,
            |batch| (batch.header.record_count, batch.header.last_offset_delta) = (1, 0),
            |batch| batch.header.attributes |= attribute::CONTROL,
            |batch| batch.header.producer.id.0 = 1,
            |batch| batch.body.truncate(batch.body.len() - 1),
        ];
        for change in invalid {
            assert_eq!(code(changed(change), &rules()), ErrorCode::INVALID_RECORD);
        }

        let late = changed(|batch| batch.header.base_timestamp = Timestamp(2001));
        assert_eq!(code(late, &rules()), ErrorCode::INVALID_TIMESTAMP);

        let compacted = Rules {
            keys_required: true,
            ..rules()
        };
        let rejection = validate(changed(|_| {}), &compacted).unwrap_err();
        assert_eq!(rejection.record_errors.len(), 1);
    }
}
