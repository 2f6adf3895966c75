//! One fault rule: where it fires, what it does, and to whom.

use std::fmt;
use std::str::FromStr;

use super::{RuleError, Subject};
use crate::types::{ApiKey, ErrorCode, Text};

pub(super) const DELAY_MAX_MS: u32 = 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Point {
    /// The coordinator has decided, and has logged nothing yet.
    BeforePrepare,
    /// Prepare is durable, and no marker has been sent.
    AfterPrepare,
    /// One partition has committed its marker.
    AfterMarker,
    /// All markers are committed, and Complete is not logged yet.
    BeforeComplete,
    BeforeRequest,
    /// The request has had its effect, and the reply has not been sent.
    AfterRequest,
}

impl Point {
    pub const ALL: [Self; 6] = [
        Self::BeforePrepare,
        Self::AfterPrepare,
        Self::AfterMarker,
        Self::BeforeComplete,
        Self::BeforeRequest,
        Self::AfterRequest,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::BeforePrepare => "before-prepare",
            Self::AfterPrepare => "after-prepare",
            Self::AfterMarker => "after-marker",
            Self::BeforeComplete => "before-complete",
            Self::BeforeRequest => "before-request",
            Self::AfterRequest => "after-request",
        }
    }

    pub fn is_of_request(self) -> bool {
        matches!(self, Self::BeforeRequest | Self::AfterRequest)
    }

    fn from_name(name: &str) -> Result<Self, RuleError> {
        let found = Self::ALL.into_iter().find(|point| point.name() == name);
        found.ok_or_else(|| RuleError::UnknownPoint(name.into()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Pause,
    Delay { ms: u32 },
    Crash,
    Error(ErrorCode),
    Disconnect,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pause => "pause",
            Self::Delay { .. } => "delay",
            Self::Crash => "crash",
            Self::Error(_) => "error",
            Self::Disconnect => "disconnect",
        }
    }

    fn new(name: &str, ms: Option<u32>, code: Option<ErrorCode>) -> Result<Self, RuleError> {
        let action = match name {
            "pause" => Self::Pause,
            "crash" => Self::Crash,
            "disconnect" => Self::Disconnect,
            "delay" => Self::Delay {
                ms: ms.ok_or(RuleError::Needs("delay", "ms, its length in milliseconds"))?,
            },
            "error" => {
                let missing = RuleError::Needs("error", "code, such as NOT_COORDINATOR or 16");
                Self::Error(code.ok_or(missing)?)
            }
            _ => return Err(RuleError::UnknownAction(name.into())),
        };
        let (key, place) = match (name, ms, code) {
            ("delay", _, None) | ("error", None, _) | (_, None, None) => return Ok(action),
            ("error", ..) | (_, _, None) => ("ms", "delay"),
            _ => ("code", "error"),
        };
        let given = action.name();
        Err(RuleError::Misplaced { key, place, given })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub point: Point,
    pub action: Action,
    pub transactional_id: Option<Text>,
    pub topic: Option<Text>,
    pub partition: Option<i32>,
    pub api: Option<ApiKey>,
    /// How many hits pass before the rule fires.
    pub skip: u64,
    /// How many times it fires. `None` is without end.
    pub take: Option<u64>,
}

impl Rule {
    pub fn new<'a>(
        point: &str,
        action: &str,
        options: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, RuleError> {
        let mut rule = Self {
            point: Point::from_name(point)?,
            action: Action::Pause,
            transactional_id: None,
            topic: None,
            partition: None,
            api: None,
            skip: 0,
            take: Some(1),
        };
        let (mut ms, mut code, mut seen) = (None, None, Vec::new());
        for (key, value) in options {
            if seen.contains(&key) {
                return Err(RuleError::Repeated(key.into()));
            }
            seen.push(key);
            match key {
                "transactional-id" | "topic" if value.is_empty() => {
                    return Err(RuleError::Empty(key.into()));
                }
                "transactional-id" => rule.transactional_id = Some(value.into()),
                "topic" => rule.topic = Some(value.into()),
                "partition" => {
                    rule.partition = Some(number(key, value, 0, i32::MAX as u32)? as i32)
                }
                "api" => rule.api = Some(api(value)?),
                "skip" => rule.skip = number(key, value, 0, u32::MAX)?.into(),
                "take" if value == "all" => rule.take = None,
                "take" => rule.take = Some(number(key, value, 1, u32::MAX)?.into()),
                "ms" => ms = Some(number(key, value, 1, DELAY_MAX_MS)?),
                "code" => code = Some(error_code(value)?),
                _ => return Err(RuleError::UnknownKey(key.into())),
            }
        }
        rule.action = Action::new(action, ms, code)?;
        rule.check_combination().map(|()| rule)
    }

    fn check_combination(&self) -> Result<(), RuleError> {
        let (point, action) = (self.point.name(), self.action.name());
        if self.partition.is_some() && self.topic.is_none() {
            return Err(RuleError::Needs("partition", "topic"));
        }
        match (self.point.is_of_request(), self.action, self.api) {
            (false, Action::Error(_) | Action::Disconnect, _) => {
                Err(RuleError::NoRequest { action, point })
            }
            (false, _, Some(_)) => Err(RuleError::Misplaced {
                key: "api",
                place: "before-request and after-request",
                given: point,
            }),
            _ => Ok(()),
        }
    }

    pub(super) fn matches(&self, point: Point, subject: &Subject) -> bool {
        let has_id = |id| subject.transactional_ids.contains(id);
        // These name only topics, and answer for each of their partitions.
        let is_of_whole_topics = matches!(
            self.api,
            Some(ApiKey::Metadata | ApiKey::DescribeTopicPartitions)
        );
        let has_topic = |wanted: &Text| {
            let is_wanted =
                |index| self.partition.is_none() || self.partition == index || is_of_whole_topics;
            (subject.places.iter()).any(|(topic, index)| topic == wanted && is_wanted(*index))
        };
        self.point == point
            && self.api.is_none_or(|api| subject.api == Some(api))
            && self.transactional_id.as_ref().is_none_or(has_id)
            && self.topic.as_ref().is_none_or(has_topic)
    }
}

fn number(key: &str, text: &str, min: u32, max: u32) -> Result<u32, RuleError> {
    let parsed = text.parse().ok().filter(|it| (min..=max).contains(it));
    parsed.ok_or_else(|| RuleError::OutOfRange {
        key: key.into(),
        value: text.into(),
        min,
        max,
    })
}

fn api(text: &str) -> Result<ApiKey, RuleError> {
    let by_code = || ApiKey::from_code(text.parse().ok()?);
    (ApiKey::from_name(text).or_else(by_code)).ok_or_else(|| RuleError::UnknownApi(text.into()))
}

fn error_code(text: &str) -> Result<ErrorCode, RuleError> {
    let code = ErrorCode::from_name(text).or_else(|| text.parse().ok().map(ErrorCode));
    code.filter(|code| code.is_error())
        .ok_or_else(|| RuleError::UnknownCode(text.into()))
}

/// Reads `POINT ACTION [key=value]...`.
impl FromStr for Rule {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let mut words = text.split_whitespace();
        let (Some(point), Some(action)) = (words.next(), words.next()) else {
            return Err(RuleError::TooShort);
        };
        let options = words
            .map(|word| (word.split_once('=')).ok_or_else(|| RuleError::NotAPair(word.into())));
        Self::new(point, action, options.collect::<Result<Vec<_>, _>>()?)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.point.name(), self.action.name())?;
        let argument = match self.action {
            Action::Delay { ms } => ("ms", Some(ms.to_string())),
            Action::Error(code) => (
                "code",
                Some(code.name().map_or(code.0.to_string(), Into::into)),
            ),
            _ => ("", None),
        };
        let take = self.take.map_or("all".into(), |count| count.to_string());
        let options = [
            argument,
            ("api", self.api.map(|it| it.to_string())),
            (
                "transactional-id",
                self.transactional_id.as_deref().map(Into::into),
            ),
            ("topic", self.topic.as_deref().map(Into::into)),
            ("partition", self.partition.map(|it| it.to_string())),
            ("skip", (self.skip > 0).then(|| self.skip.to_string())),
            ("take", (self.take != Some(1)).then_some(take)),
        ];
        options.into_iter().try_for_each(|(key, value)| {
            value.map_or(Ok(()), |value| write!(formatter, " {key}={value}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_is_shown_as_it_is_written() {
        for text in [
            "after-marker pause",
            "before-complete delay ms=20 transactional-id=a=b skip=2 take=all",
            "after-request error code=NOT_COORDINATOR api=Produce topic=t partition=3 take=2",
        ] {
            assert_eq!(text.parse::<Rule>().unwrap().to_string(), text);
        }
        let by_number: Rule = "before-request error api=26 code=16".parse().unwrap();
        let by_name = "before-request error code=not_coordinator api=endtxn".parse();
        assert_eq!(Ok(by_number), by_name);
    }

    #[test]
    fn nonsense_is_refused_with_its_cause() {
        for (text, cause) in [
            ("pause", "POINT ACTION"),
            ("during-lunch pause", "there is no point"),
            ("after-marker explode", "there is no action"),
            ("after-marker pause colour=red", "there is no key"),
            ("after-marker pause skip", "as key=value"),
            ("after-marker pause skip=1 skip=2", "skip is given twice"),
            ("after-marker pause take=0", "or all"),
            ("after-marker pause topic=", "topic is empty"),
            ("after-marker pause partition=1", "partition needs topic"),
            (
                "after-marker pause api=Produce",
                "api goes with before-request",
            ),
            ("after-marker pause ms=5", "ms goes with delay"),
            ("after-marker delay", "delay needs ms"),
            ("after-marker delay ms=5 code=16", "code goes with error"),
            ("after-marker disconnect", "inside the coordinator"),
            ("before-prepare error code=16", "inside the coordinator"),
            ("before-request error", "error needs code"),
            ("before-request error code=NONE", "code cannot be"),
            ("before-request pause api=Lunch", "there is no API"),
        ] {
            let problem = text.parse::<Rule>().unwrap_err().to_string();
            assert!(problem.contains(cause), "{text}: {problem}");
        }
    }
}
