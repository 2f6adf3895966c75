//! Writes primitives, and keeps large record data by reference.

use std::io;

use bytes::{BufMut, Bytes, BytesMut};

use super::{FileRange, Layout, Wire};

/// One run of output.
#[derive(Debug)]
pub enum Piece {
    Bytes(Bytes),
    File(FileRange),
}

impl Piece {
    pub fn size(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::File(range) => range.size,
        }
    }
}

/// A finished message, ready for a socket.
#[derive(Debug)]
pub struct Encoded {
    pub pieces: Vec<Piece>,
}

impl Encoded {
    pub fn size_bytes(&self) -> usize {
        self.pieces.iter().map(Piece::size).sum()
    }

    /// Copies the pieces into one buffer, reading the files among them.
    pub fn into_bytes(self) -> io::Result<Bytes> {
        let mut bytes = Vec::with_capacity(self.size_bytes());
        for piece in self.pieces {
            match piece {
                Piece::Bytes(run) => bytes.extend_from_slice(&run),
                Piece::File(range) => bytes.extend_from_slice(&range.read()?),
            }
        }
        Ok(bytes.into())
    }
}

pub struct Writer {
    pub layout: Layout,
    buffer: BytesMut,
    /// Pieces held by reference, each with its position in `buffer`.
    spliced: Vec<(usize, Piece)>,
}

impl Writer {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            buffer: BytesMut::with_capacity(256),
            spliced: Vec::new(),
        }
    }

    pub fn write(&mut self, value: &impl Wire) {
        value.encode(self);
    }

    pub fn put(&mut self, bytes: &[u8]) {
        self.buffer.put_slice(bytes);
    }

    pub fn splice(&mut self, piece: Piece) {
        self.spliced.push((self.buffer.len(), piece));
    }

    pub fn unsigned_varint(&mut self, mut value: u32) {
        while value >= 0x80 {
            self.buffer.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.buffer.put_u8(value as u8);
    }

    pub fn string_length(&mut self, length: Option<usize>) {
        match self.layout.flexible {
            true => self.array_length(length),
            false => self.write(&length.map_or(-1, |length| length as i16)),
        }
    }

    pub fn array_length(&mut self, length: Option<usize>) {
        match self.layout.flexible {
            true => self.unsigned_varint(length.map_or(0, |length| length as u32 + 1)),
            false => self.write(&length.map_or(-1, |length| length as i32)),
        }
    }

    /// Encodes `value` on its own, for `tagged_fields`.
    pub fn tagged(&self, tag: u32, value: &impl Wire) -> (u32, Bytes) {
        let mut writer = Self::new(self.layout);
        writer.write(value);
        (tag, writer.into_plain_bytes())
    }

    /// Ends a struct.
    pub fn tagged_fields(&mut self, fields: &mut [(u32, Bytes)]) {
        if !self.layout.flexible {
            return;
        }
        fields.sort_by_key(|(tag, _)| *tag);
        self.unsigned_varint(fields.len() as u32);
        for (tag, bytes) in fields {
            self.unsigned_varint(*tag);
            self.unsigned_varint(bytes.len() as u32);
            self.put(bytes);
        }
    }

    /// Finishes a message that has no field of type `Records`.
    pub fn into_plain_bytes(self) -> Bytes {
        assert!(self.spliced.is_empty(), "the message holds record data");
        self.buffer.freeze()
    }

    /// Finishes a frame whose first four bytes were left for its size.
    pub(super) fn into_frame(mut self) -> Encoded {
        let spliced_bytes: usize = self.spliced.iter().map(|(_, piece)| piece.size()).sum();
        let size = (self.buffer.len() - 4 + spliced_bytes) as u32;
        self.buffer[..4].copy_from_slice(&size.to_be_bytes());

        let buffer = self.buffer.freeze();
        let mut pieces = Vec::with_capacity(2 * self.spliced.len() + 1);
        let mut done = 0;
        for (position, piece) in self.spliced {
            pieces.extend([Piece::Bytes(buffer.slice(done..position)), piece]);
            done = position;
        }
        if done < buffer.len() {
            pieces.push(Piece::Bytes(buffer.slice(done..)));
        }
        Encoded { pieces }
    }
}
