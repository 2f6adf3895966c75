//! A setting as it was written, and where.

use std::fmt;

#[derive(Clone, PartialEq)]
pub enum Place {
    BuiltIn,
    File {
        name: String,
        line: usize,
    },
    Variable(String),
    Override,
    /// A property of a client, on its command line.
    ClientFlag,
    /// Given by a program.
    Pair,
    /// Set at run time, by an admin request.
    MetadataLog,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => out.write_str("the built-in config/server.properties"),
            Self::File { name, line } => write!(out, "{name} line {line}"),
            Self::Variable(name) => write!(out, "the variable {}", name.escape_debug()),
            Self::Override => out.write_str("--override"),
            Self::ClientFlag => out.write_str("-X"),
            Self::Pair => out.write_str("settings"),
            Self::MetadataLog => out.write_str("the metadata log"),
        }
    }
}

#[derive(Clone)]
pub struct Entry {
    pub key: String,
    pub value: String,
    pub place: Place,
    /// The value before its placeholders were filled in, which is what an error shows.
    pub template: Option<String>,
}

impl Entry {
    pub fn new(key: &str, value: &str, place: Place) -> Self {
        Self {
            key: key.trim().into(),
            value: value.trim().into(),
            place,
            template: None,
        }
    }
}
