//! The macro that turns a table of settings into a struct.

use super::value::{Kind, list_items};

/// One row of a table.
#[derive(Debug)]
pub struct Setting {
    pub key: &'static str,
    pub kind: Kind,
    /// The words that an enumeration takes.
    pub names: &'static [&'static str],
    /// The broker settings that give a topic setting its default, strongest first.
    pub synonyms: &'static [&'static str],
    pub about: &'static str,
}

impl Setting {
    /// `text` with the letter case of an enumeration's words put right.
    pub(super) fn respell(&self, text: &str) -> String {
        if self.names.is_empty() {
            return text.to_owned();
        }
        let respell = |item| {
            let mut names = self.names.iter().copied();
            let name = names.find(|name| name.eq_ignore_ascii_case(item));
            name.unwrap_or(item)
        };
        list_items(text).map(respell).collect::<Vec<_>>().join(",")
    }
}

/// A row is `"key" field: Type = default, [in range,] [from ["synonym"],] "description";`.
/// Fields that are not settings go in the struct's braces.
macro_rules! settings {
    (
        $(#[$doc:meta])*
        pub struct $name:ident { $($(#[$other_doc:meta])* $vis:vis $other:ident: $other_type:ty,)* }
        $(
            $key:literal $field:ident: $type:ty = $default:expr,
            $(in $range:expr,)? $(from $synonyms:tt,)? $about:literal;
        )*
    ) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq)]
        pub struct $name {
            $(#[doc = $about] pub $field: $type,)*
            $($(#[$other_doc])* $vis $other: $other_type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* $($other: Default::default(),)* }
            }
        }

        impl $name {
            pub const SETTINGS: &'static [Setting] = &[$(Setting {
                key: $key,
                kind: <$type as Value>::KIND,
                names: <$type as Value>::NAMES,
                synonyms: settings!(@list $($synonyms)?),
                about: $about,
            }),*];

            pub fn setting(key: &str) -> Option<&'static Setting> {
                Self::SETTINGS.iter().find(|setting| setting.key == key)
            }

            /// The value in effect, as text; `None` if it is unset or the key is unknown.
            pub fn get(&self, key: &str) -> Option<String> {
                match key {
                    $($key => self.$field.show(),)*
                    _ => None,
                }
            }

            /// Changes nothing if the value is refused or the key is unknown.
            fn set_field(&mut self, key: &str, text: &str) -> Result<(), Problem> {
                match key {
                    $($key => {
                        let value = <$type as Value>::parse(text.trim())?;
                        $($crate::config::value::check_range(&value, $range)?;)?
                        self.$field = value;
                    })*
                    _ => {}
                }
                Ok(())
            }
        }
    };
    (@list) => { &[] };
    (@list $items:tt) => { &$items };
}

pub(super) use settings;
