//! Chooses how to read each frame. The bytes say neither whether they begin with a size, nor
//! whether they are a response, nor to what; and any of them may be wrong.

use std::collections::VecDeque;

use bytes::Bytes;

use super::frame::{Direction, Outcome, Reading, SIZE_BYTES};
use super::walk::{Break, counted};
use crate::api::schema_of;
use crate::types::{ApiKey, ErrorCode};

/// Responses are guessed to be these first, which are those of the CodeCrafters stages.
const LIKELY: [ApiKey; 5] = [
    ApiKey::ApiVersions,
    ApiKey::DescribeTopicPartitions,
    ApiKey::Fetch,
    ApiKey::Produce,
    ApiKey::Metadata,
];
/// The requests that are remembered for their responses.
const UNANSWERED_MAX: usize = 64;

/// An API, and perhaps its version.
pub type Api = (ApiKey, Option<i16>);

pub struct Choice {
    pub outcome: Outcome,
    /// What is wrong with the size, which is apart from what is wrong with the fields.
    pub size_problem: Option<Break>,
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Chooser {
    unanswered: VecDeque<Outcome>,
}

impl Chooser {
    /// `response_to` is what the user, or a tester's heading, says that the frame answers.
    pub fn choose(&mut self, bytes: &Bytes, start: usize, response_to: Option<Api>) -> Choice {
        let frame = Frame { bytes, start };
        let mut choice = match response_to {
            Some(api) => self.named_response(frame, api),
            None => self.request_or_response(frame),
        };
        let outcome = &choice.outcome;
        match outcome.reading.direction {
            Direction::Request => {
                self.unanswered.push_front(outcome.clone());
                self.unanswered.truncate(UNANSWERED_MAX);
            }
            Direction::Response { correlation_id, .. } => {
                let oldest =
                    (self.unanswered.iter()).rposition(|it| it.correlation_id == correlation_id);
                oldest.and_then(|it| self.unanswered.remove(it));
                choice.notes.extend(header_hint(bytes, outcome));
            }
        }
        choice
    }

    fn named_response(&self, frame: Frame<'_>, (key, version): Api) -> Choice {
        let is_it = |it: &&Outcome| it.api.is_some_and(|api| api.0 == key);
        let request = self
            .answered_by(frame)
            .filter(is_it)
            .or(self.unanswered.iter().find(is_it));
        if let (None, Some(direction)) = (version, request.and_then(|it| frame.response_to(it))) {
            return frame.best(&[direction]);
        }
        let versions = version.map_or_else(|| versions_of(key), |it| vec![it]);
        let mut choice = frame.best(&Vec::from_iter(
            versions.into_iter().map(|it| response(key, it)),
        ));
        if version.is_none() {
            choice.notes.push(format!(
                "This is the newest version that fits best; --response {key}:VERSION names another."
            ));
        }
        choice
    }

    fn request_or_response(&self, frame: Frame<'_>) -> Choice {
        let answer = self.answered_by(frame).and_then(|it| frame.response_to(it));
        let mut choice = frame.best(&Vec::from_iter(
            answer.into_iter().chain([Direction::Request]),
        ));
        // A small correlation id looks like the start of a Produce request.
        let outcome = &choice.outcome;
        let may_be_response = outcome.reading.direction == Direction::Request
            && !outcome.is_complete
            && outcome
                .api
                .is_none_or(|api| api.0 == ApiKey::Produce && outcome.reached < frame.start + 32);
        if !may_be_response {
            return choice;
        }
        frame.guess().unwrap_or_else(|| {
            choice.notes.push(
                "If this is a response, say to what, as in --response ApiVersions:4, or put its request before it.".into(),
            );
            choice
        })
    }

    /// The oldest request whose correlation id stands where a response has it.
    fn answered_by(&self, frame: Frame<'_>) -> Option<&Outcome> {
        let id = frame.int_at(SIZE_BYTES)?;
        (self.unanswered.iter().rev()).find(|it| it.correlation_id == Some(id))
    }
}

fn response(key: ApiKey, version: i16) -> Direction {
    Direction::Response {
        key,
        version,
        correlation_id: None,
    }
}

/// Newest first.
fn versions_of(key: ApiKey) -> Vec<i16> {
    schema_of(key).map_or(vec![0], |it| it.versions.rev().collect())
}

#[derive(Clone, Copy)]
struct Frame<'a> {
    bytes: &'a Bytes,
    start: usize,
}

impl Frame<'_> {
    fn int_at(self, offset: usize) -> Option<i32> {
        let bytes = self.bytes.get(self.start + offset..)?.first_chunk()?;
        Some(i32::from_be_bytes(*bytes))
    }

    /// Where its size says that it ends, if that is within the input.
    fn announced_end(self) -> Option<usize> {
        let end = self.start + SIZE_BYTES + usize::try_from(self.int_at(0)?).ok()?;
        (end <= self.bytes.len()).then_some(end)
    }

    fn response_to(self, request: &Outcome) -> Option<Direction> {
        let (key, version) = request.api?;
        let error = self.int_at(SIZE_BYTES + 2).map(|it| ErrorCode(it as i16));
        // A broker that does not know the version can only answer in the first.
        let is_unsupported = key == ApiKey::ApiVersions
            && (error == Some(ErrorCode::UNSUPPORTED_VERSION)
                || !versions_of(key).contains(&version));
        Some(Direction::Response {
            key,
            version: if is_unsupported { 0 } else { version },
            correlation_id: request.correlation_id,
        })
    }

    fn read(self, direction: Direction, limit: usize, has_size: bool) -> Outcome {
        let reading = Reading {
            direction,
            start: self.start,
            limit,
            has_size,
            flips_header: false,
        };
        reading.walk(self.bytes, None)
    }

    /// The first reading that is whole, or else the one that explains the most.
    fn best(self, directions: &[Direction]) -> Choice {
        let (end, announced) = (self.bytes.len(), self.announced_end());
        // If the size is that of the input, it is no accident.
        let ways = match announced {
            Some(limit) if limit == end => vec![(limit, true)],
            Some(limit) => vec![(limit, true), (end, true), (end, false)],
            None => vec![(end, true), (end, false)],
        };
        let mut best: Option<(_, Choice)> = None;
        for (limit, has_size) in ways {
            for direction in directions {
                let outcome = self.read(*direction, limit, has_size);
                let size_problem = self.size_problem(&outcome);
                let is_whole = outcome.problem.is_none();
                let is_exact = outcome.is_complete && outcome.reached == limit;
                let makes_sense = outcome.is_complete || outcome.has_request_header;
                let is_placed = has_size && size_problem.is_none() && makes_sense;
                let rank = (
                    is_exact && size_problem.is_none(),
                    is_exact,
                    is_placed,
                    is_whole,
                    outcome.reached,
                );
                if best.as_ref().is_none_or(|(best, _)| rank > *best) {
                    let notes = Vec::new();
                    best = Some((
                        rank,
                        Choice {
                            outcome,
                            size_problem,
                            notes,
                        },
                    ));
                }
            }
            if best.as_ref().is_some_and(|(rank, _)| rank.0) {
                break;
            }
        }
        best.expect("there is a direction to try").1
    }

    fn size_problem(self, outcome: &Outcome) -> Option<Break> {
        let size = self.int_at(0).filter(|_| outcome.reading.has_size)?;
        let found = outcome.reading.limit.checked_sub(self.start + SIZE_BYTES)?;
        let hint = match usize::try_from(size) {
            Ok(size) if size == found => return None,
            Ok(size) if size == found + SIZE_BYTES => "; a size does not count its own 4 bytes",
            _ if size.swap_bytes() as usize == found => {
                "; a size is written with its high byte first"
            }
            _ => "",
        };
        Some(Break {
            offset: self.start,
            path: "size".into(),
            cause: format!(
                "it says {size}, but is followed by {}{hint}",
                counted(found, "byte")
            ),
        })
    }

    /// Tries it as every response that Klamm knows.
    fn guess(self) -> Option<Choice> {
        let (limit, has_size) = match self.announced_end() {
            Some(end) if end > self.start + 2 * SIZE_BYTES => (end, true),
            _ => (self.bytes.len(), false),
        };
        let others = (0..i16::from(i8::MAX)).filter_map(ApiKey::from_code);
        let keys = LIKELY
            .into_iter()
            .chain(others.filter(|it| !LIKELY.contains(it)));
        let mut fitting = keys.filter_map(|key| {
            let mut outcomes = versions_of(key)
                .into_iter()
                .map(|it| self.read(response(key, it), limit, has_size));
            outcomes.find(|it| it.is_complete && it.reached == limit)
        });
        let outcome = fitting.next()?;
        let others = Vec::from_iter(fitting.filter_map(|it| Some(it.api?.0.name())));
        let also = match others.is_empty() {
            true => String::new(),
            false => format!(" It also fits {}.", others.join(", ")),
        };
        Some(Choice {
            outcome,
            size_problem: None,
            notes: vec![format!(
                "A response does not name its API or version, so both are a guess; --response names them.{also}"
            )],
        })
    }
}

/// The slip that most often breaks a first broker.
fn header_hint(bytes: &Bytes, outcome: &Outcome) -> Option<String> {
    let flipped = Reading {
        flips_header: true,
        ..outcome.reading
    };
    let (key, version) = outcome.api?;
    outcome.problem.as_ref()?;
    let schema = schema_of(key).filter(|_| flipped.walk(bytes, None).problem.is_none())?;
    Some(
        match schema.response_header_has_tags && version >= schema.flexible_since {
            true => format!(
                "The likely cause: its header lacks the tagged fields of {key} v{version}. Put a 00 after the correlation id."
            ),
            false => format!(
                "The likely cause: its header has tagged fields, and that of {key} v{version} has none. Take out the 00 after the correlation id."
            ),
        },
    )
}
