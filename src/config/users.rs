//! `klamm.scram.initial.users`. No error here quotes its input.

use regex_lite::Regex;

use super::jaas::unquote;
use super::sasl::Mechanism;
use super::value::{Kind, Problem, Secret, Value};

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
    fn scram_users_are_listed_as_for_kafkas_format_tool() {
        let text =
            r#"SCRAM-SHA-256=[name=a,password='b], SCRAM-SHA-512=[name="c d",password="],"]"#;
        let ScramUsers(users) = ScramUsers::parse(text).unwrap();
        let users: Vec<_> = (users.iter().map(|it| (&*it.name, it.password.reveal()))).collect();
        assert_eq!(users, [("a", "'b"), ("c d", "],")]);
        assert!(ScramUsers::parse("SCRAM-SHA-1=[name=a,password=b]").is_err());
    }
}
