//! How far a reader has come with each node.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Drawn at random when a node starts, since it then counts its steps from the start.
pub type Life = u32;

/// Written as `LIFE-SEQUENCE`, with a dot between those of several lives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Cursor(BTreeMap<Life, u64>);

impl Cursor {
    pub fn sequence_of(&self, life: Life) -> u64 {
        self.0.get(&life).copied().unwrap_or(0)
    }

    pub fn has(&self, life: Life, sequence: u64) -> bool {
        sequence <= self.sequence_of(life)
    }

    pub fn advance(&mut self, life: Life, sequence: u64) {
        if !self.has(life, sequence) {
            self.0.insert(life, sequence);
        }
    }

    pub fn keep_only(&mut self, is_kept: impl Fn(Life) -> bool) {
        self.0.retain(|life, _| is_kept(*life));
    }

    pub fn include(&mut self, other: &Self) {
        (other.0.iter()).for_each(|(life, sequence)| self.advance(*life, *sequence));
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = self
            .0
            .iter()
            .map(|(life, sequence)| format!("{life}-{sequence}"));
        out.write_str(&Vec::from_iter(places).join("."))
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.to_string()
    }
}

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let place = |text: &str| {
            let (life, sequence) = text.split_once('-')?;
            Some((life.parse().ok()?, sequence.parse().ok()?))
        };
        let places: Option<_> = text.split_terminator('.').map(place).collect();
        places
            .map(Self)
            .ok_or("a cursor must be one that an earlier answer gave")
    }
}
