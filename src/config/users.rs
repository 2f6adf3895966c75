//! The two settings that hold users' passwords. No error here quotes its input.

use std::collections::BTreeMap;

use regex_lite::Regex;

use super::security::Mechanism;
use super::value::{Kind, Problem, Secret, Value};

const WORD: &str = r#"("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s=;"']+)"#;

/// The `user_NAME` options of a `sasl.jaas.config`, which must name the mechanism's own module.
pub fn from_jaas(text: &str, mechanism: Mechanism) -> Result<BTreeMap<String, Secret>, String> {
    let module = match mechanism {
        Mechanism::Plain => "org.apache.kafka.common.security.plain.PlainLoginModule",
        _ => "org.apache.kafka.common.security.scram.ScramLoginModule",
    };
    let option = format!(r"{WORD}\s*=\s*{WORD}");
    let flag = "(?i:required|requisite|sufficient|optional)";
    let entry = format!(r"^\s*{module}\s+{flag}((?:\s+{option})*)\s*;\s*$");
    let [entry, option] = [entry, option].map(|it| Regex::new(&it).expect("the pattern is valid"));
    let entry = entry.captures(text).ok_or_else(|| {
        format!("write it as `{module} required key=\"value\" ...;`, on one logical line")
    })?;
    let users = option.captures_iter(&entry[1]).filter_map(|option| {
        let name = unquote(&option[1]).strip_prefix("user_")?.to_owned();
        Some((name, Secret::parse(&unquote(&option[2])).ok()?))
    });
    Ok(users.collect())
}

fn unquote(word: &str) -> String {
    let Some(inner) = word.strip_prefix(['"', '\'']) else {
        return word.to_owned();
    };
    let mut chars = inner[..inner.len() - 1].chars();
    let unescape = || match chars.next()? {
        '\\' => chars.next().map(|escaped| match escaped {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(unescape).collect()
}

/// Each is written like an argument of `kafka-storage format --add-scram`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ScramUsers(pub Vec<ScramUser>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScramUser {
    pub mechanism: Mechanism,
    pub name: String,
    pub password: Secret,
}

impl Value for ScramUsers {
    const KIND: Kind = Kind::Password;

    fn parse(text: &str) -> Result<Self, Problem> {
        let value = r#"("(?:\\.|[^"\\])+"|[^\s,\]"]+)"#;
        let user = format!(r"^(SCRAM-[\w-]+)=\[name={value},\s*password={value}\][\s,]*");
        let syntax = Regex::new(&user).expect("the pattern is valid");
        let cure = "list each as SCRAM-SHA-256=[name=alice,password=secret], or with SCRAM-SHA-512";
        let (mut users, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let user = syntax.captures(rest);
            let known = user.and_then(|user| Some((Mechanism::parse(&user[1]).ok()?, user)));
            let (mechanism, user) = known.ok_or(Problem::Other(cure.into()))?;
            let [name, password] = [&user[2], &user[3]].map(|it| match it.starts_with('"') {
                true => unquote(it),
                false => it.to_owned(),
            });
            rest = &rest[user[0].len()..];
            users.push(ScramUser {
                mechanism,
                name,
                password: Secret::parse(&password)?,
            });
        }
        Ok(Self(users))
    }

    fn show(&self) -> Option<String> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jaas_options_name_users() {
        let text = r#"org.apache.kafka.common.security.plain.PlainLoginModule Required
            username="admin" password="a" user_admin = "a; \"b\" user_x=y" 'user_b@c'=bare ;"#;
        let users = from_jaas(text, Mechanism::Plain).unwrap();
        let users: Vec<_> = users.iter().map(|(a, b)| (&**a, b.reveal())).collect();
        assert_eq!(users, [("admin", r#"a; "b" user_x=y"#), ("b@c", "bare")]);
        assert!(from_jaas(text.trim_end_matches(';'), Mechanism::Plain).is_err());
        assert!(from_jaas(text, Mechanism::ScramSha256).is_err());
    }

    #[test]
    fn scram_users_are_listed_as_for_kafkas_format_tool() {
        let text =
            r#"SCRAM-SHA-256=[name=a,password='b], SCRAM-SHA-512=[name="c d",password="],"]"#;
        let ScramUsers(users) = ScramUsers::parse(text).unwrap();
        let users: Vec<_> = (users.iter().map(|it| (&*it.name, it.password.reveal()))).collect();
        assert_eq!(users, [("a", "'b"), ("c d", "],")]);
        assert!(ScramUsers::parse("SCRAM-SHA-1=[name=a,password=b]").is_err());
    }
}
