//! The characters that names can have. Every class of a pattern is cut down to these.

use std::collections::{BTreeMap, BTreeSet};

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};

/// RE2/J has the tables of Unicode 6.0, and knows each by one spelling.
const CATEGORIES: &str = "Any C Cc Cf Co Cs L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi \
    Po Ps S Sc Sk Sm So Z Zl Zp Zs";
const SCRIPTS: &str = "Arabic Armenian Avestan Balinese Bamum Batak Bengali Bopomofo Brahmi Braille \
    Buginese Buhid Canadian_Aboriginal Carian Cham Cherokee Common Coptic Cuneiform Cypriot \
    Cyrillic Deseret Devanagari Egyptian_Hieroglyphs Ethiopic Georgian Glagolitic Gothic Greek \
    Gujarati Gurmukhi Han Hangul Hanunoo Hebrew Hiragana Imperial_Aramaic Inherited \
    Inscriptional_Pahlavi Inscriptional_Parthian Javanese Kaithi Kannada Katakana Kayah_Li \
    Kharoshthi Khmer Lao Latin Lepcha Limbu Linear_B Lisu Lycian Lydian Malayalam Mandaic \
    Meetei_Mayek Mongolian Myanmar New_Tai_Lue Nko Ogham Ol_Chiki Old_Italic Old_Persian \
    Old_South_Arabian Old_Turkic Oriya Osmanya Phags_Pa Phoenician Rejang Runic Samaritan \
    Saurashtra Shavian Sinhala Sundanese Syloti_Nagri Syriac Tagalog Tagbanwa Tai_Le Tai_Tham \
    Tai_Viet Tamil Telugu Thaana Thai Tibetan Tifinagh Ugaritic Unknown Vai Yi";

pub struct Alphabet {
    characters: ClassUnicode,
    /// With their other cases, such as the Kelvin sign for `k`.
    in_any_case: ClassUnicode,
    tables: BTreeMap<&'static str, ClassUnicode>,
}

impl Alphabet {
    /// ASCII, and `others`.
    pub fn new(others: impl IntoIterator<Item = char>) -> Self {
        let others: BTreeSet<_> = others.into_iter().filter(|it| !it.is_ascii()).collect();
        let ranges = others.into_iter().map(|it| (it, it));
        let characters = class_of(ranges.chain([('\0', '\x7f')]));
        let mut in_any_case = characters.clone();
        in_any_case.case_fold_simple();
        Self {
            characters,
            in_any_case,
            tables: BTreeMap::new(),
        }
    }

    /// The characters that `class` matches.
    pub fn select(&self, mut class: ClassUnicode, ignores_case: bool) -> ClassUnicode {
        if ignores_case {
            class.intersect(&self.in_any_case);
            class.case_fold_simple();
        }
        class.intersect(&self.characters);
        class
    }

    pub fn all_but(&self, class: &ClassUnicode) -> ClassUnicode {
        let mut rest = self.characters.clone();
        rest.difference(class);
        rest
    }

    /// What `\p{name}` stands for.
    pub fn table(&mut self, name: &str) -> Option<ClassUnicode> {
        let mut names = CATEGORIES.split(' ').chain(SCRIPTS.split(' '));
        let name = names.find(|it| *it == name)?;
        let table = self.tables.entry(name).or_insert_with(|| {
            // RE2/J gives this script only the characters for private use.
            let name = if name == "Unknown" { "Co" } else { name };
            let syntax = match name {
                "Any" => "(?s).".to_owned(),
                _ => format!(r"[\p{{{name}}}&&\p{{Age=6.0}}]"),
            };
            let mut table = match regex_syntax::parse(&syntax).map(Hir::into_kind) {
                Ok(HirKind::Class(Class::Unicode(table))) => table,
                Ok(HirKind::Literal(only)) => class_of_each(&String::from_utf8_lossy(&only.0)),
                // Surrogates, which no name holds.
                _ => ClassUnicode::empty(),
            };
            table.intersect(&self.in_any_case);
            table
        });
        Some(table.clone())
    }
}

pub fn class_of(ranges: impl IntoIterator<Item = (char, char)>) -> ClassUnicode {
    ClassUnicode::new((ranges.into_iter()).map(|(low, high)| ClassUnicodeRange::new(low, high)))
}

pub fn class_of_each(characters: &str) -> ClassUnicode {
    class_of(characters.chars().map(|it| (it, it)))
}
