//! Reads bytes by a message's shape, with the broker's own reader, and tells of each field.

use std::fmt::Write;

use bytes::Bytes;

use crate::protocol::{DecodeError, Layout, Member, NEVER_FLEXIBLE, Reader, Shape};
use crate::types::{ApiKey, ErrorCode};

/// Of text and of opaque bytes.
const SHOWN_MAX_BYTES: usize = 120;

/// One field, or without bytes the heading of a struct.
pub struct Row<'a> {
    /// `None` within records that were compressed.
    pub offset: Option<usize>,
    pub bytes: &'a [u8],
    /// The names from the frame down to the field.
    pub path: &'a [Name],
    pub kind: &'a str,
    pub value: &'a str,
}

#[derive(Clone, Copy)]
pub enum Name {
    Field(&'static str),
    Index(usize),
}

/// Such as `topics[0].name`.
pub fn path_of(names: &[Name]) -> String {
    let mut path = String::new();
    for name in names {
        let _ = match name {
            Name::Field(name) if path.is_empty() => write!(path, "{name}"),
            Name::Field(name) => write!(path, ".{name}"),
            Name::Index(index) => write!(path, "[{index}]"),
        };
    }
    path
}

/// Where a frame breaks, and how.
#[derive(Clone, Debug)]
pub struct Break {
    pub offset: usize,
    pub path: String,
    pub cause: String,
}

pub type Walked<T> = Result<T, Break>;
pub type Rows<'a> = Option<&'a mut dyn FnMut(Row<'_>)>;

pub struct Walk<'a> {
    pub reader: Reader,
    /// What `reader` reads, and the position at which it ends in that.
    source: Bytes,
    end: usize,
    /// Set while `source` is decompressed records, to the offset of the compressed ones.
    compressed_at: Option<usize>,
    path: Vec<Name>,
    /// Without it the walk only finds out whether the frame is whole.
    rows: Rows<'a>,
    /// What is wrong without stopping the walk, such as a checksum.
    pub flaw: Option<Break>,
    /// Reads record batches, which `batch.rs` knows how to do.
    batches: fn(&mut Self) -> Walked<()>,
    pub decompression_left_bytes: usize,
}

impl<'a> Walk<'a> {
    pub fn new(
        source: Bytes,
        start: usize,
        rows: Rows<'a>,
        batches: fn(&mut Self) -> Walked<()>,
    ) -> Self {
        let layout = Layout::new(0, NEVER_FLEXIBLE);
        Self {
            reader: Reader::new(source.slice(start..), layout, usize::MAX),
            end: source.len(),
            source,
            compressed_at: None,
            path: Vec::new(),
            rows,
            flaw: None,
            batches,
            decompression_left_bytes: 64 << 20,
        }
    }

    pub fn position(&self) -> usize {
        self.end - self.reader.remaining()
    }

    pub fn unread(&self) -> Bytes {
        self.source.slice(self.position()..self.end)
    }

    pub fn broken(&self, position: usize, cause: impl Into<String>) -> Break {
        Break {
            offset: self.compressed_at.unwrap_or(position),
            path: path_of(&self.path),
            cause: cause.into(),
        }
    }

    /// Tells of the bytes from `start` up to here, under the current name.
    pub fn tell(&mut self, start: usize, kind: &str, value: impl FnOnce() -> String) {
        let end = self.position();
        if let Some(rows) = &mut self.rows {
            rows(Row {
                offset: self.compressed_at.is_none().then_some(start),
                bytes: &self.source[start..end],
                path: &self.path,
                kind,
                value: &value(),
            });
        }
    }

    pub fn named<T>(&mut self, name: Name, walk: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<T> {
        self.path.push(name);
        let outcome = walk(self);
        self.path.pop();
        outcome
    }

    /// A name with a heading of its own, for what holds fields.
    pub fn group<T>(&mut self, name: Name, walk: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<T> {
        self.named(name, |it| {
            it.tell(it.position(), "", String::new);
            walk(it)
        })
    }

    /// Reads one value under the current name.
    pub fn value<T>(
        &mut self,
        kind: &str,
        read: impl FnOnce(&mut Reader) -> Result<T, DecodeError>,
        show: impl FnOnce(&T) -> String,
    ) -> Walked<T> {
        let (start, left) = (self.position(), self.reader.remaining());
        let value = read(&mut self.reader).map_err(|error| {
            let cause = match error {
                DecodeError::Truncated if left == 0 => format!("nothing is left for this {kind}"),
                DecodeError::Truncated => format!("{} too few for this {kind}", bytes_are(left)),
                DecodeError::TooLong { length, left } => {
                    format!(
                        "this {kind} gives its length as {length}, but only {} left",
                        bytes_are(left)
                    )
                }
                error => error.to_string(),
            };
            self.broken(start, cause)
        })?;
        self.tell(start, kind, || show(&value));
        Ok(value)
    }

    pub fn field(&mut self, name: &'static str, shape: &Shape) -> Walked<()> {
        self.named(Name::Field(name), |it| it.shape(shape, false))
    }

    /// Walks the next `length` bytes, which must all be read. They are known to be there.
    pub fn within(
        &mut self,
        length: usize,
        walk: impl FnOnce(&mut Self) -> Walked<()>,
    ) -> Walked<()> {
        let end = self.position() + length;
        let part = (self.reader.take(length))
            .map_err(|it| self.broken(self.position(), it.to_string()))?;
        self.over(part, end, walk)
    }

    /// Walks `records`, which are what the rest of the bytes decompress to.
    pub fn decompressed(
        &mut self,
        records: Bytes,
        walk: impl FnOnce(&mut Self) -> Walked<()>,
    ) -> Walked<()> {
        let source = std::mem::replace(&mut self.source, records.clone());
        self.compressed_at = Some(self.position());
        let outcome = self.over(records.clone(), records.len(), walk);
        (self.source, self.compressed_at) = (source, None);
        outcome
    }

    fn over(
        &mut self,
        part: Bytes,
        end: usize,
        walk: impl FnOnce(&mut Self) -> Walked<()>,
    ) -> Walked<()> {
        let reader = Reader::new(part, self.reader.layout, usize::MAX);
        let outer = (
            std::mem::replace(&mut self.reader, reader),
            std::mem::replace(&mut self.end, end),
        );
        let outcome = walk(self).and_then(|()| match self.reader.remaining() {
            0 => Ok(()),
            left => Err(self.broken(
                self.position(),
                format!("its length is {left} more than its fields take"),
            )),
        });
        (self.reader, self.end) = outer;
        outcome
    }

    pub fn shape(&mut self, shape: &Shape, is_nullable: bool) -> Walked<()> {
        let start = self.position();
        let prefix = if self.reader.layout.flexible {
            "COMPACT_"
        } else {
            ""
        };
        let is_null = match shape {
            Shape::Fixed(kind, read) => {
                let is_key = matches!(self.path.last(), Some(Name::Field("api_key")));
                let show = |value: &serde_json::Value| {
                    let key = value.as_i64().filter(|_| is_key);
                    match (
                        value.as_str(),
                        key.and_then(|it| ApiKey::from_code(it as i16)),
                    ) {
                        (Some(id), _) => id.to_owned(),
                        (_, Some(key)) => format!("{value} ({key})"),
                        _ => value.to_string(),
                    }
                };
                return self.value(kind, read, show).map(drop);
            }
            Shape::ErrorCode => {
                let show =
                    |it: &ErrorCode| format!("{} ({})", it.0, it.name().unwrap_or("unknown"));
                return self.value("INT16", Reader::read, show).map(drop);
            }
            Shape::Nullable(inner) => return self.shape(&inner(), true),
            Shape::Text | Shape::Bytes => {
                let (kind, length): (_, fn(&mut Reader) -> _) = match shape {
                    Shape::Text => ("STRING", Reader::string_length),
                    _ => ("BYTES", Reader::array_length),
                };
                let read = |it: &mut Reader| length(it)?.map(|length| it.take(length)).transpose();
                self.value(&format!("{prefix}{kind}"), read, shown)?
                    .is_none()
            }
            Shape::Records => {
                let show = |it: &Option<usize>| it.map_or("null".into(), |it| counted(it, "byte"));
                let length = self.value(&format!("{prefix}RECORDS"), Reader::array_length, show)?;
                return self.within(length.unwrap_or(0), self.batches);
            }
            Shape::Array(item) => {
                let show = |it: &Option<usize>| it.map_or("null".into(), |it| counted(it, "item"));
                let length = self.value(&format!("{prefix}ARRAY"), Reader::array_length, show)?;
                let item = item();
                for index in 0..length.unwrap_or(0) {
                    self.named(Name::Index(index), |it| it.shape(&item, false))?;
                }
                length.is_none()
            }
            Shape::Struct(members) if is_nullable => {
                let show = |it: &i8| if *it < 0 { "null" } else { "present" }.to_owned();
                return match self.value("INT8", Reader::read, show)? {
                    ..0 => Ok(()),
                    _ => self.members(members),
                };
            }
            Shape::Struct(members) => {
                self.tell(start, "", String::new);
                return self.members(members);
            }
        };
        match is_null && !is_nullable {
            true if prefix.is_empty() => Err(self.broken(start, "it is null, which it may not be")),
            true => Err(self.broken(start, "it is null, which it may not be; a compact length is written plus one, so empty is 01")),
            false => Ok(()),
        }
    }

    pub fn members(&mut self, members: &[Member]) -> Walked<()> {
        let version = self.reader.layout.version;
        for member in members.iter().filter(|it| it.field.is_inline_in(version)) {
            match (member.shape)() {
                Shape::Nullable(inner) if !member.field.allows_null_in(version) => {
                    self.field(member.name, &inner())?;
                }
                shape => self.field(member.name, &shape)?,
            }
        }
        match self.reader.layout.flexible {
            true => self.tagged_fields(members),
            false => Ok(()),
        }
    }

    pub fn tagged_fields(&mut self, members: &[Member]) -> Walked<()> {
        let version = self.reader.layout.version;
        self.named(Name::Field("tagged_fields"), |it| {
            let show = |count: &u32| counted(*count as usize, "field");
            for index in 0..it.value("TAG_BUFFER", Reader::unsigned_varint, show)? {
                it.named(Name::Index(index as usize), |it| {
                    let read = |it: &mut Reader| {
                        let (tag, length) = (it.unsigned_varint()?, it.unsigned_varint()? as usize);
                        match it.remaining() {
                            left if left < length => Err(DecodeError::TooLong { length, left }),
                            _ => Ok((tag, length)),
                        }
                    };
                    let show =
                        |(tag, length): &_| format!("tag {tag}, {}", counted(*length, "byte"));
                    let (tag, length) = it.value("TAG", read, show)?;
                    match members
                        .iter()
                        .find(|it| it.field.tag_in(version) == Some(tag))
                    {
                        Some(known) => {
                            it.within(length, |it| it.field(known.name, &(known.shape)()))
                        }
                        None => it.rest("unknown", length),
                    }
                })?;
            }
            Ok(())
        })
    }

    /// Bytes that are not explained further.
    pub fn rest(&mut self, name: &'static str, length: usize) -> Walked<()> {
        self.named(Name::Field(name), |it| {
            it.value("", |it| it.take(length), |_| counted(length, "byte"))
                .map(drop)
        })
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn bytes_are(count: usize) -> String {
    format!(
        "{} {}",
        counted(count, "byte"),
        if count == 1 { "is" } else { "are" }
    )
}

/// As text if it is text, and otherwise by its size.
pub fn shown(bytes: &Option<Bytes>) -> String {
    let Some(bytes) = bytes else {
        return "null".into();
    };
    match str::from_utf8(bytes) {
        Ok(text) if text.contains('\0') => counted(bytes.len(), "byte"),
        Ok(text) if text.len() <= SHOWN_MAX_BYTES => format!("{text:?}"),
        Ok(text) => {
            let start = String::from_iter(text.chars().take(SHOWN_MAX_BYTES));
            format!("{start:?}… ({} bytes)", text.len())
        }
        Err(_) => counted(bytes.len(), "byte"),
    }
}
