//! The four codecs, in the framings that Kafka's clients use.

use std::io::{self, Read, Write};

use bytes::Bytes;

use super::BatchError;

/// Java frames snappy as this header and sized blocks; librdkafka sends one bare block.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 << 10;

/// The discriminants are the ones in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

/// How hard the codecs work that have a choice.
#[derive(Clone, Copy, Debug)]
pub struct Levels {
    /// From 1 to 9, or -1 for the codec's default.
    pub gzip: i32,
    pub zstd: i32,
}

impl Default for Levels {
    fn default() -> Self {
        Self { gzip: -1, zstd: 3 }
    }
}

impl Compression {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn from_id(id: i16) -> Result<Self, BatchError> {
        let known = Self::ALL.get(id as usize).copied();
        known.ok_or(BatchError::UnknownCompression(id))
    }

    pub(super) fn decompress(self, body: &Bytes, max_bytes: usize) -> Result<Bytes, BatchError> {
        let input = &body[..];
        let output = match self {
            Self::None => return Ok(body.clone()),
            Self::Gzip => read_at_most(flate2::bufread::MultiGzDecoder::new(input), max_bytes),
            Self::Snappy => unsnappy(input, max_bytes),
            Self::Lz4 => read_at_most(lz4_flex::frame::FrameDecoder::new(input), max_bytes),
            Self::Zstd => zstd::Decoder::with_buffer(input)
                .and_then(|decoder| read_at_most(decoder, max_bytes)),
        };
        match output {
            Ok(Some(bytes)) => Ok(bytes.into()),
            Ok(None) => Err(BatchError::Oversized(max_bytes)),
            Err(error) => Err(BatchError::Decompression(error.to_string())),
        }
    }

    pub(super) fn compress(self, input: &[u8], levels: Levels) -> Vec<u8> {
        let compress = || -> io::Result<Vec<u8>> {
            match self {
                Self::None => Ok(input.to_vec()),
                Self::Gzip => {
                    let level = u32::try_from(levels.gzip).map(flate2::Compression::new);
                    let mut encoder =
                        flate2::write::GzEncoder::new(Vec::new(), level.unwrap_or_default());
                    encoder.write_all(input)?;
                    encoder.finish()
                }
                Self::Snappy => snappy(input),
                Self::Lz4 => {
                    use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
                    let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
                    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
                    encoder.write_all(input)?;
                    Ok(encoder.finish()?)
                }
                Self::Zstd => zstd::bulk::compress(input, levels.zstd),
            }
        };
        compress().expect("compressing into memory cannot fail")
    }
}

fn read_at_most(source: impl Read, max_bytes: usize) -> io::Result<Option<Vec<u8>>> {
    let mut output = Vec::new();
    let limit = (max_bytes as u64).saturating_add(1);
    source.take(limit).read_to_end(&mut output)?;
    Ok((output.len() <= max_bytes).then_some(output))
}

fn snappy(input: &[u8]) -> io::Result<Vec<u8>> {
    let mut output = XERIAL_HEADER.to_vec();
    let mut encoder = snap::raw::Encoder::new();
    for chunk in input.chunks(XERIAL_BLOCK_BYTES) {
        let block = encoder.compress_vec(chunk)?;
        output.extend_from_slice(&(block.len() as u32).to_be_bytes());
        output.extend_from_slice(&block);
    }
    Ok(output)
}

fn unsnappy(input: &[u8], max_bytes: usize) -> io::Result<Option<Vec<u8>>> {
    let framed = input.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_BYTES]);
    let mut rest = input;
    let mut output = Vec::new();
    if framed {
        rest.read_exact(&mut [0; XERIAL_HEADER.len()])?;
    }
    while !rest.is_empty() {
        let mut size = rest.len();
        if framed {
            let mut prefix = [0; 4];
            rest.read_exact(&mut prefix)?;
            size = u32::from_be_bytes(prefix) as usize;
        }
        let block = rest.split_off(..size).ok_or(io::ErrorKind::UnexpectedEof)?;
        let start = output.len();
        let end = start.saturating_add(snap::raw::decompress_len(block)?);
        if end > max_bytes {
            return Ok(None);
        }
        output.resize(end, 0);
        snap::raw::Decoder::new().decompress(block, &mut output[start..])?;
    }
    Ok(Some(output))
}
