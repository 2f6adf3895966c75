//! snappy, as Java's `SnappyInputStream` reads it: a header and sized blocks, or the one bare block
//! that librdkafka sends.

use std::io;

use bytes::Buf;

use super::{Error, take};

/// The magic, a version, and the oldest version that can read the stream.
const HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const MAGIC_BYTES: usize = 8;
const SIZE_BYTES: usize = 4;
const BLOCK_BYTES: usize = 32 << 10;

pub fn write(input: &[u8]) -> io::Result<Vec<u8>> {
    let mut output = HEADER.to_vec();
    let mut encoder = snap::raw::Encoder::new();
    for chunk in input.chunks(BLOCK_BYTES) {
        let block = encoder.compress_vec(chunk)?;
        output.extend_from_slice(&(block.len() as u32).to_be_bytes());
        output.extend_from_slice(&block);
    }
    Ok(output)
}

pub fn read(input: &[u8], max_bytes: usize) -> Result<Vec<u8>, Error> {
    let mut output = Vec::new();
    let magic = &HEADER[..MAGIC_BYTES];
    let blocks = input.get(HEADER.len()..);
    let Some(mut rest) = blocks.filter(|_| input.starts_with(magic)) else {
        read_block(input, &mut output, max_bytes)?;
        return Ok(output);
    };
    while rest.len() >= SIZE_BYTES {
        if rest.starts_with(&HEADER[..SIZE_BYTES]) {
            // Another stream follows. Only its version is checked, and not that of the first.
            let header = take(&mut rest, HEADER.len())?;
            match header.strip_prefix(magic).map(|mut it| it.get_i32()) {
                Some(1..) => {}
                None if rest.is_empty() => {}
                _ => return Err(Error::Corrupt("a later snappy header is invalid")),
            }
        } else {
            let size = rest.get_u32() as usize;
            read_block(take(&mut rest, size)?, &mut output, max_bytes)?;
        }
    }
    Ok(output)
}

fn read_block(block: &[u8], output: &mut Vec<u8>, max_bytes: usize) -> Result<(), Error> {
    let start = output.len();
    let size = snap::raw::decompress_len(block).map_err(io::Error::from)?;
    if size > max_bytes - start {
        return Err(Error::Oversized);
    }
    output.resize(start + size, 0);
    let decompressed = snap::raw::Decoder::new().decompress(block, &mut output[start..]);
    decompressed.map_err(io::Error::from)?;
    Ok(())
}
