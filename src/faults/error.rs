//! Why a fault rule is not taken.

use super::Point;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    #[error("write a rule as POINT ACTION [key=value]...")]
    TooShort,
    #[error("write {0:?} as key=value")]
    NotAPair(String),
    #[error("there is no point {0:?}; use one of {names}", names = Point::ALL.map(Point::name).join(", "))]
    UnknownPoint(String),
    #[error("there is no action {0:?}; use one of pause, delay, crash, error, disconnect")]
    UnknownAction(String),
    #[error(
        "there is no key {0:?}; the keys are transactional-id, topic, partition, api, skip, take, ms and code"
    )]
    UnknownKey(String),
    #[error("there is no API {0:?}; use a name such as Produce or EndTxn")]
    UnknownApi(String),
    #[error("code cannot be {0:?}: use a Kafka error such as NOT_COORDINATOR or 16")]
    UnknownCode(String),
    #[error("{0} is given twice")]
    Repeated(String),
    #[error("{0} is empty")]
    Empty(String),
    #[error(
        "{key} cannot be {value:?}: use a whole number from {min} to {max}{}",
        if key == "take" { ", or all" } else { "" }
    )]
    OutOfRange {
        key: String,
        value: String,
        min: u32,
        max: u32,
    },
    #[error("{0} needs {1}")]
    Needs(&'static str, &'static str),
    #[error("{key} goes with {place}, not with {given}")]
    Misplaced {
        key: &'static str,
        place: &'static str,
        given: &'static str,
    },
    #[error(
        "{action} acts on a client's request, and {point} is inside the coordinator; \
         use before-request or after-request, with api EndTxn"
    )]
    NoRequest {
        action: &'static str,
        point: &'static str,
    },
    #[error(
        "faults are off; start the broker with klamm.faults.enable=true, \
         as config/lab.properties does"
    )]
    Disabled,
    #[error("there are {0} rules already; clear some")]
    TooMany(usize),
}

#[derive(Debug, thiserror::Error)]
#[error("klamm.faults.rules: {text:?}: {cause}")]
pub struct SettingError {
    pub text: String,
    pub cause: RuleError,
}
