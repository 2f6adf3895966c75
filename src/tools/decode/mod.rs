//! `klamm decode`: explains frames field by field, and says where a broken one breaks.

mod batch;
mod choice;
mod dump;
mod frame;
mod hex;
mod input;
mod output;
mod packet;
mod walk;

use std::io::{self, BufWriter, IsTerminal, Read, Write};

use bytes::Bytes;

use self::choice::{Api, Chooser};
use self::input::{HexError, INPUT_MAX_BYTES};
use self::output::Output;
use crate::events::escape;
use crate::types::ApiKey;

const FRAMES_MAX: usize = 10_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// The frames, if they are not on standard input: bare hex, or a dump by xxd, hexdump,
    /// Wireshark or the CodeCrafters tester
    hex: Vec<String>,

    /// Reads the frames as responses of this API, such as ApiVersions:4. Not needed for a response
    /// that follows its request
    #[arg(long, value_name = "API[:VERSION]", value_parser = parse_api)]
    response: Option<Api>,

    /// Prints one JSON object for each field
    #[arg(long)]
    json: bool,
}

fn parse_api(text: &str) -> Result<Api, String> {
    let (name, version) = text
        .split_once(':')
        .map_or((text, None), |it| (it.0, Some(it.1)));
    let key = ApiKey::from_name(name).or_else(|| ApiKey::from_code(name.parse().ok()?));
    let key =
        key.ok_or("name an API as Kafka does, such as ApiVersions or Fetch, or give its key")?;
    let version = version
        .map(|it| it.trim_start_matches('v').parse())
        .transpose();
    let version = version.map_err(|_| "the version is a number, as in ApiVersions:4")?;
    if let Some(version) = version {
        frame::known(key, version)?;
    }
    Ok((key, version))
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot read the input: {0}")]
    Input(io::Error),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
    #[error("{}", escape(.0.to_string()))]
    Hex(#[from] HexError),
    #[error("the input has more than {FRAMES_MAX} frames")]
    TooManyFrames,
    #[error("{0}")]
    Broken(String),
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let mut input = arguments.hex.join(" ").into_bytes();
    if input.is_empty() || input == b"-" {
        if io::stdin().is_terminal() {
            eprintln!("Paste the hex, then press Enter and Ctrl-D.");
        }
        input.clear();
        let mut limited = io::stdin().take(INPUT_MAX_BYTES as u64 + 1);
        limited.read_to_end(&mut input).map_err(Failure::Input)?;
    }
    match explain(&input, arguments, &mut BufWriter::new(io::stdout().lock())) {
        // The reader has had enough, as `head` does.
        Err(Failure::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

fn explain(input: &[u8], arguments: &Arguments, out: &mut impl Write) -> Result<(), Failure> {
    let (mut chooser, mut frames) = (Chooser::default(), Vec::new());
    for chunk in hex::parse(input)? {
        let named = chunk.response_to.as_deref().and_then(ApiKey::from_name);
        let response_to = arguments.response.or(named.map(|it| (it, None)));
        let bytes = Bytes::from(chunk.bytes);
        let mut start = packet::payload_start(&bytes).unwrap_or(0);
        while start < bytes.len() {
            if frames.len() == FRAMES_MAX {
                return Err(Failure::TooManyFrames);
            }
            let choice = chooser.choose(&bytes, start, response_to);
            // After a frame that makes no sense, the next size cannot be trusted either.
            start = match choice.outcome.api {
                Some(_) => choice.outcome.reading.limit,
                None => bytes.len(),
            };
            frames.push((bytes.clone(), choice));
        }
    }
    let mut output = Output::new(out, arguments.json);
    let mut first_problem = None;
    for (number, (bytes, choice)) in (1..).zip(&frames) {
        let name = match frames.len() {
            1 => "the frame".into(),
            _ => format!("frame {number}"),
        };
        let problem = output.frame(number, bytes, choice)?;
        first_problem = first_problem.or(problem.map(|it| format!("{name} breaks {it}")));
    }
    out.flush()?;
    first_problem.map_or(Ok(()), |it| Err(Failure::Broken(it)))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::frame::{Direction, Reading};
    use super::*;
    use crate::api::{Api, ApiVisitor, schema_of, visit_apis};
    use crate::protocol::testing::Arbitrary;
    use crate::protocol::{RequestHeader, encode_request};

    struct AgreesWithTheBroker;

    impl ApiVisitor for AgreesWithTheBroker {
        fn visit<R: Api + Arbitrary>(&mut self) {
            let mut rng = Rng::with_seed(1);
            // Random records are no batches, which the broker finds out later than its decoder.
            let versions = schema_of(R::KEY).unwrap().versions;
            for version in versions.filter(|_| R::KEY != ApiKey::Produce) {
                let request = R::arbitrary(&mut rng, R::layout(version));
                let whole = encode_request(&request, version, 7, "test")
                    .into_bytes()
                    .unwrap();
                let cuts = (0..20).map(|_| rng.usize(4..whole.len()));
                for limit in cuts.chain([whole.len()]) {
                    let reading = Reading {
                        direction: Direction::Request,
                        start: 0,
                        limit,
                        has_size: true,
                        flips_header: false,
                    };
                    let decoded = RequestHeader::decode(whole.slice(4..limit), usize::MAX);
                    let decoded = decoded.and_then(|(header, body)| header.decode_body::<R>(body));
                    let problem = reading.walk(&whole, None).problem;
                    assert_eq!(
                        problem.is_none(),
                        decoded.is_ok(),
                        "{} v{version}: {problem:?}",
                        R::KEY
                    );
                }
            }
        }
    }

    #[test]
    fn a_request_is_whole_exactly_if_the_broker_can_read_it() {
        visit_apis(&Default::default(), &mut AgreesWithTheBroker);
    }

    #[test]
    fn no_damage_to_a_capture_causes_a_panic() {
        let capture: serde_json::Value =
            serde_json::from_str(include_str!("../../../tests/data/transaction-capture.json"))
                .unwrap();
        let arguments = Arguments {
            hex: Vec::new(),
            response: None,
            json: false,
        };
        let mut rng = Rng::with_seed(2);
        for exchange in capture.as_array().unwrap() {
            let hex = ["request", "response"].map(|it| exchange[it].as_str().unwrap_or(""));
            for _ in 0..50 {
                let mut bytes = ::hex::decode(hex.concat()).unwrap();
                let at = rng.usize(..bytes.len());
                match rng.u8(..3) {
                    0 => bytes[at] = rng.u8(..),
                    1 => drop(bytes.remove(at)),
                    _ => bytes.truncate(at + 1),
                }
                let outcome = explain(::hex::encode(bytes).as_bytes(), &arguments, &mut Vec::new());
                assert!(
                    matches!(outcome, Ok(()) | Err(Failure::Broken(_))),
                    "{outcome:?}"
                );
            }
        }
    }
}
