//! Walks record batches, which have a format of their own.

use super::walk::{Name, Walk, Walked, bytes_are, counted, shown};
use crate::protocol::{DecodeError, Reader, Wire};
use crate::record::{Batch, BatchError, BatchHeader};

pub fn batches(walk: &mut Walk<'_>) -> Walked<()> {
    for index in 0.. {
        let left = walk.reader.remaining();
        let is_cut = Batch::split_from(&mut walk.unread()).err() == Some(BatchError::Truncated);
        match left {
            0 => break,
            // A broker may cut the last batch of a Fetch response, to keep to a limit.
            _ if is_cut && index > 0 => walk.rest("partial_batch", left)?,
            _ => walk.group(Name::Index(index), batch)?,
        }
    }
    Ok(())
}

fn number<T: Wire>(walk: &mut Walk<'_>, name: &'static str) -> Walked<()> {
    walk.field(name, &T::shape())
}

fn batch(walk: &mut Walk<'_>) -> Walked<()> {
    let parsed = Batch::split_from(&mut walk.unread());
    number::<i64>(walk, "base_offset")?;
    let length = walk.named(Name::Field("batch_length"), |it| {
        let start = it.position();
        let length: i32 = it.value("INT32", Reader::read, i32::to_string)?;
        let left = it.reader.remaining();
        let fitting = usize::try_from(length).ok().filter(|it| *it <= left);
        fitting.ok_or_else(|| {
            it.broken(
                start,
                format!("it is {length}, but {} left", bytes_are(left)),
            )
        })
    })?;
    walk.within(length, |walk| {
        number::<i32>(walk, "partition_leader_epoch")?;
        let start = walk.position();
        number::<i8>(walk, "magic")?;
        let batch = parsed.map_err(|error| walk.broken(start, error.to_string()))?;
        header(walk, &batch)?;
        let start = walk.position();
        let count = batch.header.record_count.max(0) as usize;
        let records = |it: &mut Walk<'_>| {
            it.group(Name::Field("records"), |it| {
                (0..count)
                    .try_for_each(|index| it.group(Name::Index(index), |it| record(it, &batch)))
            })
        };
        if batch.header.compression() == Ok(crate::record::Compression::None) {
            return records(walk);
        }
        let data =
            batch
                .decompress(walk.decompression_left_bytes)
                .map_err(|error| match error {
                    BatchError::Oversized(_) => {
                        walk.broken(start, "too much is compressed here to show")
                    }
                    error => walk.broken(start, error.to_string()),
                })?;
        walk.decompression_left_bytes -= data.bytes().len();
        walk.rest("compressed", batch.body.len())?;
        walk.decompressed(data.bytes().to_vec().into(), records)
    })
}

fn header(walk: &mut Walk<'_>, batch: &Batch) -> Walked<()> {
    walk.named(Name::Field("crc"), |it| {
        let (start, mut verdict) = (it.position(), "right".to_owned());
        if let Err(BatchError::Checksum { computed, .. }) = batch.verify() {
            verdict = format!("the bytes after it give 0x{computed:08x}");
            let flaw = it.broken(start, format!("this CRC-32C is wrong: {verdict}"));
            it.flaw.get_or_insert(flaw);
        }
        it.value("UINT32", Reader::read, |crc: &u32| {
            format!("0x{crc:08x} ({verdict})")
        })
    })?;
    walk.named(Name::Field("attributes"), |it| {
        it.value("INT16", Reader::read, |_: &i16| attributes(&batch.header))
    })?;
    number::<i32>(walk, "last_offset_delta")?;
    number::<i64>(walk, "base_timestamp")?;
    number::<i64>(walk, "max_timestamp")?;
    number::<i64>(walk, "producer_id")?;
    number::<i16>(walk, "producer_epoch")?;
    number::<i32>(walk, "base_sequence")?;
    number::<i32>(walk, "record_count")
}

fn attributes(header: &BatchHeader) -> String {
    let compression = header
        .compression()
        .map(|it| format!("{it:?}").to_lowercase());
    let flags = [
        (header.has_log_append_time(), ", log append time"),
        (header.is_transactional(), ", transactional"),
        (header.is_control(), ", control"),
        (header.delete_horizon().is_some(), ", delete horizon"),
    ];
    let set = String::from_iter(flags.iter().filter(|it| it.0).map(|it| it.1));
    let compression = compression.as_deref().unwrap_or("unknown");
    format!("{} (compression {compression}{set})", header.attributes)
}

fn record(walk: &mut Walk<'_>, batch: &Batch) -> Walked<()> {
    let length = walk.named(Name::Field("length"), |it| {
        let read = |it: &mut Reader| length(it)?.ok_or(DecodeError::Invalid("it is negative"));
        it.value("VARINT", read, usize::to_string)
    })?;
    walk.within(length, |walk| {
        number::<i8>(walk, "attributes")?;
        for (name, kind) in [("timestamp_delta", "VARLONG"), ("offset_delta", "VARINT")] {
            walk.named(Name::Field(name), |it| {
                it.value(kind, zigzag, i64::to_string)
            })?;
        }
        let marker = batch.marker();
        sized(walk, "key", marker.map(|it| format!("{} marker", it.0)))?;
        sized(
            walk,
            "value",
            marker.map(|it| format!("coordinator epoch {}", it.1)),
        )?;
        walk.named(Name::Field("headers"), |it| {
            let show = |count: &Option<usize>| counted(count.unwrap_or(0), "header");
            for index in 0..it.value("VARINT", self::length, show)?.unwrap_or(0) {
                it.group(Name::Index(index), |it| {
                    sized(it, "key", None)?;
                    sized(it, "value", None)
                })?;
            }
            Ok(())
        })
    })
}

fn sized(walk: &mut Walk<'_>, name: &'static str, meaning: Option<String>) -> Walked<()> {
    let read = |it: &mut Reader| length(it)?.map(|length| it.take(length)).transpose();
    let show = |bytes: &_| meaning.unwrap_or_else(|| shown(bytes));
    walk.named(Name::Field(name), |it| {
        it.value("VARINT_BYTES", read, show).map(drop)
    })
}

/// `None` for null.
fn length(reader: &mut Reader) -> Result<Option<usize>, DecodeError> {
    match (usize::try_from(zigzag(reader)?).ok(), reader.remaining()) {
        (Some(length), left) if length > left => Err(DecodeError::TooLong { length, left }),
        (length, _) => Ok(length),
    }
}

fn zigzag(reader: &mut Reader) -> Result<i64, DecodeError> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = reader.array()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((value >> 1) as i64 ^ -((value & 1) as i64));
        }
    }
    Err(DecodeError::Invalid("a varint has more than ten bytes"))
}
