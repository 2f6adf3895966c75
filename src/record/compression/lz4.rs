//! lz4, as Kafka's own `Lz4BlockInputStream` reads it: one frame of independent blocks.
//!
//! It checks neither the content's size nor its checksum, and ignores what follows the frame.

use std::io::{self, Write};

use bytes::Buf;
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::{Error, append, take};

const MAGIC: u32 = 0x184d_2204;
const VERSION_AND_RESERVED: u8 = 0xc2;
const VERSION_1: u8 = 0x40;
const HAS_INDEPENDENT_BLOCKS: u8 = 0x20;
const HAS_BLOCK_CHECKSUMS: u8 = 0x10;
const HAS_CONTENT_SIZE: u8 = 0x08;
const HAS_CONTENT_CHECKSUM: u8 = 0x04;
const HAS_DICTIONARY: u8 = 0x01;
/// In a block's size.
const IS_UNCOMPRESSED: u32 = 1 << 31;
/// No byte of a block stands for more bytes than this.
const EXPANSION_MAX: usize = 255;

pub fn write(input: &[u8]) -> io::Result<Vec<u8>> {
    let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(input)?;
    Ok(encoder.finish()?)
}

pub fn read(mut input: &[u8], max_bytes: usize) -> Result<Vec<u8>, Error> {
    let (flags, block_max_bytes) = read_header(&mut input)?;
    let mut buffer = vec![0; block_max_bytes.min(input.len() * EXPANSION_MAX)];
    let mut output = Vec::new();
    loop {
        let prefix = input.try_get_u32_le()?;
        let size = (prefix & !IS_UNCOMPRESSED) as usize;
        if size == 0 {
            if flags & HAS_CONTENT_CHECKSUM != 0 {
                input.try_get_u32_le()?;
            }
            return Ok(output);
        }
        if size > block_max_bytes {
            return Err(Error::Corrupt(
                "an lz4 block is larger than its frame allows",
            ));
        }
        let mut block = take(&mut input, size)?;
        if flags & HAS_BLOCK_CHECKSUMS != 0 && input.try_get_u32_le()? != checksum(block) {
            return Err(Error::Corrupt("an lz4 block's checksum is wrong"));
        }
        if prefix & IS_UNCOMPRESSED == 0 {
            let room = Some(buffer.len() as i32);
            let size = ::lz4::block::decompress_to_buffer(block, room, &mut buffer)?;
            block = &buffer[..size];
        }
        // Java takes a block that holds nothing for the end of the stream.
        if block.is_empty() {
            return Ok(output);
        }
        append(&mut output, block, max_bytes)?;
    }
}

/// Returns the flags and the largest size of a block.
fn read_header(input: &mut &[u8]) -> Result<(u8, usize), Error> {
    if input.try_get_u32_le()? != MAGIC {
        return Err(Error::Corrupt("it does not begin with an lz4 frame"));
    }
    let flags = input.first().copied().unwrap_or_default();
    if flags & VERSION_AND_RESERVED != VERSION_1 {
        return Err(Error::Corrupt("the lz4 frame has an unknown version"));
    }
    if flags & HAS_INDEPENDENT_BLOCKS == 0 {
        return Err(Error::Unsupported(
            "linked lz4 blocks; compress them independently",
        ));
    }
    if flags & HAS_DICTIONARY != 0 {
        return Err(Error::Unsupported("an lz4 dictionary"));
    }
    let descriptor = take(input, if flags & HAS_CONTENT_SIZE == 0 { 2 } else { 10 })?;
    if input.try_get_u8()? != (checksum(descriptor) >> 8) as u8 {
        return Err(Error::Corrupt("the lz4 header's checksum is wrong"));
    }
    match descriptor[1] {
        0x40 => Ok((flags, 64 << 10)),
        0x50 => Ok((flags, 256 << 10)),
        0x60 => Ok((flags, 1 << 20)),
        0x70 => Ok((flags, 4 << 20)),
        _ => Err(Error::Corrupt("the lz4 frame has an unknown block size")),
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    XxHash32::oneshot(0, bytes)
}
