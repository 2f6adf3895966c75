//! Records as text: a format string for printing, and JSON in both directions.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use crate::events::escape;
use crate::record::{Batch, Record, encode_headers};
use crate::types::TopicPartition;

/// Text from the command line, in which `\n`, `\t`, `\r`, `\0`, `\\` and `\xNN` stand for bytes.
#[derive(Clone)]
pub struct Literal(pub Vec<u8>);

impl Literal {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
        while let [first, after @ ..] = rest {
            let (byte, length) = match (first, after) {
                (b'\\', [b'n', ..]) => (b'\n', 2),
                (b'\\', [b't', ..]) => (b'\t', 2),
                (b'\\', [b'r', ..]) => (b'\r', 2),
                (b'\\', [b'0', ..]) => (0, 2),
                (b'\\', [b'\\', ..]) => (b'\\', 2),
                (b'\\', [b'x', digits @ ..]) => {
                    let byte = digits.get(..2).and_then(|it| hex::decode(it).ok());
                    (byte.ok_or(r"\x needs two hex digits")?[0], 4)
                }
                _ => (*first, 1),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
        (!bytes.is_empty())
            .then_some(Self(bytes))
            .ok_or("it is empty".into())
    }
}

#[derive(Clone)]
pub enum Format {
    Json,
    Pieces(Vec<Piece>),
}

#[derive(Clone)]
pub enum Piece {
    Literal(Vec<u8>),
    /// By its letter.
    Field(char),
}

impl Format {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text == "json" {
            return Ok(Self::Json);
        }
        let (mut pieces, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let (literal, after) = rest.split_at(rest.find('%').unwrap_or(rest.len()));
            if !literal.is_empty() {
                pieces.push(Piece::Literal(Literal::parse(literal)?.0));
            }
            let mut after = after.chars();
            if after.next().is_some() {
                let letter = after.next().filter(|it| "tpokvsTdhKSV%".contains(*it));
                pieces.push(Piece::Field(
                    letter.ok_or("use %t %p %o %k %v %h %T %K %V or %%")?,
                ));
            }
            rest = after.as_str();
        }
        Ok(Self::Pieces(pieces))
    }

    /// A line with the value, after the key if there is a separator.
    pub fn lines(key_separator: Option<&Literal>) -> Self {
        let key = key_separator.map(|it| [Piece::Field('k'), Piece::Literal(it.0.clone())]);
        let value = [Piece::Field('v'), Piece::Literal(b"\n".into())];
        Self::Pieces(key.into_iter().flatten().chain(value).collect())
    }
}

pub struct Shown<'a> {
    pub partition: &'a TopicPartition,
    pub batch: &'a Batch,
    pub record: Record<'a>,
}

impl Shown<'_> {
    /// For a terminal, bytes that could steer it are written as text.
    pub fn write(&self, format: &Format, is_for_terminal: bool, out: &mut Vec<u8>) {
        let Format::Pieces(pieces) = format else {
            out.extend(escape(self.json().to_string()).bytes().chain([b'\n']));
            return;
        };
        let put = |out: &mut Vec<u8>, bytes: Option<&[u8]>| match bytes {
            Some(bytes) if is_for_terminal => out.extend(as_text(bytes).bytes()),
            _ => out.extend_from_slice(bytes.unwrap_or_default()),
        };
        let number = |out: &mut Vec<u8>, number: i64| drop(write!(out, "{number}"));
        let length = |bytes: Option<&[u8]>| bytes.map_or(-1, |it| it.len() as i64);
        let marker = self.marker().map(|it| format!("[{it} marker]"));
        let (key, value) = match &marker {
            Some(marker) => (None, Some(marker.as_bytes())),
            None => (self.record.key, self.record.value),
        };
        for piece in pieces {
            match piece {
                Piece::Literal(bytes) => out.extend_from_slice(bytes),
                Piece::Field('t') => put(out, Some(self.partition.topic.as_bytes())),
                Piece::Field('p') => number(out, self.partition.index.into()),
                Piece::Field('o') => number(out, self.record.offset.0),
                Piece::Field('T' | 'd') => number(out, self.record.timestamp.0),
                Piece::Field('k') => put(out, key),
                Piece::Field('v' | 's') => put(out, value),
                Piece::Field('K') => number(out, length(key)),
                Piece::Field('V' | 'S') => number(out, length(value)),
                Piece::Field('h') => {
                    for (place, [key, value]) in self.record.header_pairs().enumerate() {
                        out.extend((place > 0).then_some(b','));
                        put(out, key);
                        out.push(b'=');
                        put(out, value);
                    }
                }
                Piece::Field(_) => out.push(b'%'),
            }
        }
    }

    fn marker(&self) -> Option<&'static str> {
        self.batch.marker().map(|(result, _)| result.name())
    }

    fn json(&self) -> Value {
        let (record, header) = (&self.record, &self.batch.header);
        let mut object = Map::new();
        object.insert("topic".into(), json!(self.partition.topic));
        object.insert("partition".into(), json!(self.partition.index));
        object.insert("offset".into(), json!(record.offset));
        object.insert("timestamp".into(), json!(record.timestamp));
        if let Some(marker) = self.marker() {
            object.insert("marker".into(), marker.into());
        } else {
            insert_pair(&mut object, [record.key, record.value]);
            let headers = record.header_pairs().map(|pair| {
                let mut header = Map::new();
                insert_pair(&mut header, pair);
                Value::Object(header)
            });
            object.insert("headers".into(), headers.collect());
        }
        if header.is_transactional() {
            object.insert("producer_id".into(), json!(header.producer.id));
            object.insert("producer_epoch".into(), json!(header.producer.epoch));
        }
        object.into()
    }
}

/// Tabs stay, and bytes that are not UTF-8 become `\xNN`.
pub fn as_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += &Vec::from_iter(chunk.valid().split('\t').map(escape)).join("\t");
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}

fn insert_pair(object: &mut Map<String, Value>, pair: [Option<&[u8]>; 2]) {
    for (name, bytes) in ["key", "value"].into_iter().zip(pair) {
        match bytes.map(str::from_utf8).transpose() {
            Ok(text) => object.insert(name.into(), text.into()),
            Err(_) => {
                object.insert(name.into(), bytes.map(|it| STANDARD.encode(it)).into());
                object.insert(format!("{name}_encoding"), "base64".into())
            }
        };
    }
}

/// A record that is yet to be sent.
pub struct Draft {
    pub partition: Option<i32>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    /// Encoded.
    pub headers: Vec<u8>,
}

impl Draft {
    /// Reads what `Format::Json` writes. `more_headers` follow the line's own.
    pub fn from_json(line: &[u8], more_headers: &[(String, String)]) -> Result<Self, String> {
        let object: Value = serde_json::from_slice(line)
            .map_err(|error| format!("it is not JSON, from column {}", error.column()))?;
        if object.get("value").is_none() {
            return Err(r#"with --json, write a record as {"key": "k", "value": "v"}"#.into());
        }
        let mut headers = Vec::new();
        for header in object["headers"].as_array().into_iter().flatten() {
            let key = header["key"].as_str().ok_or("a header needs a \"key\"")?;
            headers.push((key, bytes_of(header, "value")?));
        }
        if !object["headers"].is_null() && !object["headers"].is_array() {
            return Err(r#"write "headers" as [{"key": "k", "value": "v"}]"#.into());
        }
        headers.extend(
            more_headers
                .iter()
                .map(|(key, value)| (&**key, Some(value.clone().into()))),
        );
        let partition = serde_json::from_value(object["partition"].clone());
        Ok(Self {
            partition: partition.or(Err("\"partition\" is not a partition's number"))?,
            key: bytes_of(&object, "key")?,
            value: bytes_of(&object, "value")?,
            headers: encode_headers(headers.iter().map(|(key, value)| (*key, value.as_deref()))),
        })
    }

    pub fn size_bytes(&self) -> usize {
        /// At most, for its lengths, offset and timestamp.
        const OVERHEAD_BYTES: usize = 21;
        let parts = [&self.key, &self.value].into_iter().flatten();
        OVERHEAD_BYTES + self.headers.len() + parts.map(Vec::len).sum::<usize>()
    }
}

/// Any JSON but a string or null stands for its own text.
fn bytes_of(object: &Value, name: &str) -> Result<Option<Vec<u8>>, String> {
    Ok(match &object[name] {
        Value::Null => None,
        Value::String(text) if object[format!("{name}_encoding")] == "base64" => Some(
            STANDARD
                .decode(text)
                .map_err(|_| format!("{name:?} is not base64"))?,
        ),
        Value::String(text) => Some(text.clone().into()),
        other => Some(other.to_string().into()),
    })
}
