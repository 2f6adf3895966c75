//! The types that a setting can have: how each is read, shown and refused.

use std::ops::{Bound, RangeBounds};
use std::path::PathBuf;

/// A setting's type, numbered as in DescribeConfigs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

/// Why a value was refused.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Problem {
    NotA(Kind),
    Below {
        min: String,
    },
    Above {
        max: String,
    },
    NotOneOf(&'static [&'static str]),
    /// A cure, as an instruction.
    Other(String),
}

impl Problem {
    /// What the person who wrote the value should do.
    pub fn cure(&self) -> String {
        match self {
            Self::NotA(Kind::Boolean) => "use true or false".into(),
            Self::NotA(Kind::Double) => "use a number such as 0.5".into(),
            Self::NotA(kind) => {
                let max = match kind {
                    Kind::Short => i16::MAX.into(),
                    Kind::Int => i32::MAX.into(),
                    _ => i64::MAX,
                };
                format!(
                    "use a whole number up to {max}, with no quotes, unit, separator or comment"
                )
            }
            Self::Below { min, .. } => format!("use {min} or more"),
            Self::Above { max, .. } => format!("use {max} or less"),
            Self::NotOneOf(names) => format!("use one of {}", names.join(", ")),
            Self::Other(cure) => cure.clone(),
        }
    }

    /// For an admin request, which has no file or line to name.
    pub fn message(&self, key: &str, text: &str) -> String {
        format!("{key} cannot be {text:?}; {}", self.cure())
    }
}

pub trait Value: Sized {
    const KIND: Kind;
    /// The words of an enumeration, which a file may spell in any letter case.
    const NAMES: &'static [&'static str] = &[];

    fn parse(text: &str) -> Result<Self, Problem>;

    /// `None` for a setting that is not set.
    fn show(&self) -> Option<String>;
}

pub fn check_range<T: Value + PartialOrd>(
    value: &T,
    range: impl RangeBounds<T>,
) -> Result<(), Problem> {
    let show = |bound: &T| {
        bound
            .show()
            .unwrap_or_default()
            .trim_end_matches(".0")
            .to_owned()
    };
    match (range.start_bound(), range.end_bound()) {
        _ if range.contains(value) => Ok(()),
        (_, Bound::Included(max)) if value > max => Err(Problem::Above { max: show(max) }),
        (Bound::Included(min), _) => Err(Problem::Below { min: show(min) }),
        _ => Err(Problem::NotA(T::KIND)),
    }
}

macro_rules! numbers {
    ($($type:ty: $kind:ident),*) => {$(
        impl Value for $type {
            const KIND: Kind = Kind::$kind;

            fn parse(text: &str) -> Result<Self, Problem> {
                text.parse().map_err(|_| Problem::NotA(Self::KIND))
            }

            fn show(&self) -> Option<String> {
                Some(format!("{self:?}"))
            }
        }
    )*};
}

numbers!(i16: Short, i32: Int, i64: Long, f64: Double);

impl Value for bool {
    const KIND: Kind = Kind::Boolean;

    fn parse(text: &str) -> Result<Self, Problem> {
        let text = text.to_ascii_lowercase();
        text.parse().map_err(|_| Problem::NotA(Self::KIND))
    }

    fn show(&self) -> Option<String> {
        Some(self.to_string())
    }
}

impl Value for String {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, Problem> {
        Ok(text.to_owned())
    }

    fn show(&self) -> Option<String> {
        Some(self.clone())
    }
}

/// Text that is never shown: not in the log, and not to admin tools.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub const HIDDEN: &str = "[hidden]";

    pub(super) fn new(text: &str) -> Self {
        Self(text.to_owned())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(Self::HIDDEN)
    }
}

impl Value for Secret {
    const KIND: Kind = Kind::Password;

    fn parse(text: &str) -> Result<Self, Problem> {
        Ok(Self::new(text))
    }

    fn show(&self) -> Option<String> {
        None
    }
}

impl Value for PathBuf {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, Problem> {
        // Java would take all of these as part of the name, and put the data where nobody looks.
        let cure = if text.starts_with(['"', '\'', '“', '‘']) {
            "write the path without quotes"
        } else if text.starts_with('~') || text.contains("${") {
            "write the path out, since ~ and variables are not expanded"
        } else if text.contains(" #") {
            "put the comment on a line of its own"
        } else {
            return Ok(text.into());
        };
        Err(Problem::Other(cure.into()))
    }

    fn show(&self) -> Option<String> {
        Some(self.display().to_string()).filter(|path| !path.is_empty())
    }
}

impl<T: Value> Value for Option<T> {
    const KIND: Kind = T::KIND;
    const NAMES: &'static [&'static str] = T::NAMES;

    fn parse(text: &str) -> Result<Self, Problem> {
        (!text.is_empty()).then(|| T::parse(text)).transpose()
    }

    fn show(&self) -> Option<String> {
        self.as_ref()?.show()
    }
}

impl<T: Value> Value for Vec<T> {
    const KIND: Kind = Kind::List;
    const NAMES: &'static [&'static str] = T::NAMES;

    fn parse(text: &str) -> Result<Self, Problem> {
        list_items(text).map(T::parse).collect()
    }

    fn show(&self) -> Option<String> {
        let items: Vec<String> = self.iter().filter_map(T::show).collect();
        Some(items.join(","))
    }
}

pub fn list_items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// Declares an enumeration and the word for each variant.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name {
            $($(#[$about])* $variant,)*
        }

        impl $name {
            pub fn name(self) -> &'static str {
                <Self as $crate::config::value::Value>::NAMES[self as usize]
            }
        }

        impl $crate::config::value::Value for $name {
            const KIND: $crate::config::Kind = $crate::config::Kind::String;
            const NAMES: &'static [&'static str] = &[$($word),*];

            fn parse(text: &str) -> Result<Self, $crate::config::Problem> {
                match text {
                    $($word => Ok(Self::$variant),)*
                    _ => Err($crate::config::Problem::NotOneOf(Self::NAMES)),
                }
            }

            fn show(&self) -> Option<String> {
                Some(self.name().into())
            }
        }
    };
}

pub(super) use choice;
