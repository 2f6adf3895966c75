//! `ssl.principal.mapping.rules`: from the subject of a client's certificate to a user name.

use regex_lite::{Captures, Regex};

use super::value::{Kind, Problem, Value};
use crate::types::whole_match;

const RULE: &str = r"^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?)/?)\s*(?:,|$)";

#[derive(Debug, Clone)]
pub struct PrincipalRules {
    text: String,
    rules: Vec<Rule>,
}

#[derive(Debug, Clone)]
enum Rule {
    /// Takes the subject as it is.
    Default,
    Rewrite {
        pattern: Regex,
        replacement: String,
        recase: fn(&str) -> String,
    },
}

impl PrincipalRules {
    /// The first rule that matches the whole subject decides.
    pub fn user_name(&self, subject: &str) -> Option<String> {
        self.rules.iter().find_map(|rule| match rule {
            Rule::Default => Some(subject.to_owned()),
            Rule::Rewrite {
                pattern,
                replacement,
                recase,
            } => Some(recase(&expand(replacement, &pattern.captures(subject)?))),
        })
    }
}

/// As in Java: `$1` is a group even before a letter, and a backslash quotes what follows it.
fn expand(replacement: &str, groups: &Captures<'_>) -> String {
    let (mut name, mut chars) = (String::new(), replacement.chars().peekable());
    while let Some(char) = chars.next() {
        let group = chars.peek().and_then(|it| it.to_digit(10));
        match (char, group.map(|it| it as usize)) {
            ('\\', _) => name.extend(chars.next()),
            ('$', Some(group)) if group < groups.len() => {
                name += groups.get(group).map_or("", |it| it.as_str());
                chars.next();
            }
            _ => name.push(char),
        }
    }
    name
}

impl Value for PrincipalRules {
    const KIND: Kind = Kind::String;

    fn parse(text: &str) -> Result<Self, Problem> {
        let syntax = Regex::new(RULE).expect("the pattern is valid");
        let (mut rules, mut rest) = (Vec::new(), text);
        while rules.is_empty() || !rest.is_empty() {
            let cure = "list each as DEFAULT or RULE:pattern/replacement/, with L or U after it \
                        for lower or upper case";
            let rule = syntax.captures(rest).ok_or(Problem::Other(cure.into()))?;
            rest = &rest[rule[0].len()..];
            let Some(pattern) = rule.get(1).map(|it| it.as_str()) else {
                rules.push(Rule::Default);
                continue;
            };
            let whole = whole_match(pattern);
            let invalid = |error| Problem::Other(format!("mend the pattern {pattern}: {error}"));
            rules.push(Rule::Rewrite {
                pattern: whole.map_err(invalid)?,
                replacement: rule[2].to_owned(),
                recase: match &rule[3] {
                    "L" => str::to_lowercase,
                    "U" => str::to_uppercase,
                    _ => str::to_owned,
                },
            });
        }
        let text = text.to_owned();
        Ok(Self { text, rules })
    }

    fn show(&self) -> Option<String> {
        Some(self.text.clone())
    }
}

impl Default for PrincipalRules {
    fn default() -> Self {
        Self {
            text: "DEFAULT".into(),
            rules: vec![Rule::Default],
        }
    }
}

impl PartialEq for PrincipalRules {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for PrincipalRules {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rule_that_matches_names_the_user() {
        let text = r"RULE:^CN=(.*?),OU=Apps$/$1_app/L, RULE:CN=(\w{1,9}),O=a\/b/\$$1$7/U";
        let rules = PrincipalRules::parse(text).unwrap();
        let name = |subject| rules.user_name(subject);
        assert_eq!(name("CN=Billing,OU=Apps").unwrap(), "billing_app");
        assert_eq!(name("CN=x,O=a/b").unwrap(), "$X$7");
        assert_eq!(name("CN=x,O=a/b,C=AT"), None);
        let lenient = PrincipalRules::parse(&format!("{text},DEFAULT")).unwrap();
        assert_eq!(lenient.user_name("CN=y").unwrap(), "CN=y");
        for bad in ["", "RULE:a/b", "RULE:(/b/", "RULE:a)(b/c/", "DEFAULT x"] {
            assert!(PrincipalRules::parse(bad).is_err(), "{bad}");
        }
    }
}
