//! Walks one frame, read in one way: with or without its size, as a request or as a response.

use bytes::Bytes;

use super::batch::batches;
use super::walk::{Break, Name, Rows, Walk, Walked, bytes_are};
use crate::api::schema_of;
use crate::protocol::{Layout, Reader, Schema, Shape, Wire};
use crate::types::{ApiKey, Text};

pub const SIZE_BYTES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Request,
    /// It does not say what it answers.
    Response {
        key: ApiKey,
        version: i16,
        /// That of the request, if it is known.
        correlation_id: Option<i32>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub direction: Direction,
    pub start: usize,
    /// The frame can reach no further.
    pub limit: usize,
    pub has_size: bool,
    /// Tries the other version of the response header.
    pub flips_header: bool,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub reading: Reading,
    /// As far as the header tells.
    pub api: Option<(ApiKey, i16)>,
    pub correlation_id: Option<i32>,
    pub has_request_header: bool,
    /// Whether all of the message's fields were there.
    pub is_complete: bool,
    /// Where the walk ended.
    pub reached: usize,
    pub problem: Option<Break>,
}

impl Reading {
    pub fn walk(self, bytes: &Bytes, rows: Rows<'_>) -> Outcome {
        let mut walk = Walk::new(bytes.slice(..self.limit), self.start, rows, batches);
        let mut outcome = Outcome {
            reading: self,
            api: None,
            correlation_id: None,
            has_request_header: false,
            is_complete: false,
            reached: self.start,
            problem: None,
        };
        let broken = self.message(&mut walk, &mut outcome).err();
        outcome.is_complete = broken.is_none();
        let stopped_at = broken.as_ref().map_or(walk.position(), |it| it.offset);
        outcome.reached = outcome.reached.max(stopped_at);
        let spare = self.limit - outcome.reached;
        let left_over = (spare > 0).then(|| {
            let cause = format!("{} left over after the last field", bytes_are(spare));
            walk.broken(outcome.reached, cause)
        });
        outcome.problem = broken.or(left_over).or(walk.flaw);
        outcome
    }

    fn message(self, walk: &mut Walk<'_>, outcome: &mut Outcome) -> Walked<()> {
        if self.has_size {
            walk.field("size", &i32::shape())?;
        }
        let body = walk.group(Name::Field("header"), |it| match self.direction {
            Direction::Request => request_header(it, outcome),
            Direction::Response {
                key,
                version,
                correlation_id,
            } => {
                outcome.api = Some((key, version));
                let start = it.position();
                let schema = known(key, version).map_err(|cause| it.broken(start, cause))?;
                let found = read::<i32>(it, "correlation_id", "INT32")?;
                if let Some(sent) = correlation_id.filter(|it| *it != found) {
                    let cause =
                        format!("the correlation id is {found}, and the request's was {sent}");
                    it.flaw = Some(it.broken(start, cause));
                }
                it.reader.layout = Layout::new(version, schema.flexible_since);
                if (it.reader.layout.flexible && schema.response_header_has_tags)
                    != self.flips_header
                {
                    it.tagged_fields(&[])?;
                }
                Ok((schema.response)())
            }
        })?;
        walk.field("body", &body)
    }
}

fn read<T: Wire + ToString>(walk: &mut Walk<'_>, name: &'static str, kind: &str) -> Walked<T> {
    walk.named(Name::Field(name), |it| {
        it.value(kind, Reader::read, T::to_string)
    })
}

/// Returns the shape of the body.
fn request_header(walk: &mut Walk<'_>, outcome: &mut Outcome) -> Walked<Shape> {
    let start = walk.position();
    let code = walk
        .unread()
        .first_chunk()
        .map(|it| i16::from_be_bytes(*it));
    walk.field("api_key", &i16::shape())?;
    let Some(key) = code.and_then(ApiKey::from_code) else {
        let cause = format!(
            "Klamm knows no API with the key {}",
            code.unwrap_or_default()
        );
        return Err(walk.broken(start, cause));
    };
    let version = read(walk, "api_version", "INT16")?;
    outcome.api = Some((key, version));
    outcome.correlation_id = Some(read(walk, "correlation_id", "INT32")?);
    walk.field("client_id", &Option::<Text>::shape())?;
    (outcome.has_request_header, outcome.reached) = (true, walk.position());
    let schema = known(key, version).map_err(|cause| walk.broken(start + 2, cause))?;
    walk.reader.layout = Layout::new(version, schema.flexible_since);
    if walk.reader.layout.flexible {
        walk.tagged_fields(&[])?;
    }
    Ok((schema.request)())
}

pub fn known(key: ApiKey, version: i16) -> Result<Schema, String> {
    let schema = schema_of(key).ok_or(format!(
        "Klamm does not serve {key}, so it does not know its fields"
    ))?;
    let (lowest, highest) = schema.versions.clone().into_inner();
    let versions = match lowest == highest {
        true => format!("version {lowest}"),
        false => format!("versions {lowest} to {highest}"),
    };
    match schema.versions.contains(&version) {
        true => Ok(schema),
        false => Err(format!("Klamm knows {versions} of {key}, not {version}")),
    }
}
