//! What Tab offers.

use clap::CommandFactory;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};

use super::command::Command;
use crate::faults::Point;

#[derive(Default)]
pub struct Names {
    pub producers: Vec<String>,
    pub consumers: Vec<String>,
    pub topics: Vec<String>,
}

impl Names {
    /// What may follow the words `before`.
    fn candidates(&self, before: &[&str], is_flag: bool) -> Vec<String> {
        let commands = Command::command();
        let names = || {
            commands
                .get_subcommands()
                .map(|it| it.get_name().to_owned())
        };
        let (command, given) = match before {
            [] => return names().chain(["help".into()]).collect(),
            ["help"] => return names().collect(),
            [command, given @ ..] => (commands.find_subcommand(command), given),
        };
        let (command, given) = match (command.filter(|it| it.has_subcommands()), given) {
            (Some(it), []) => {
                return it
                    .get_subcommands()
                    .map(|it| it.get_name().into())
                    .collect();
            }
            (Some(it), [verb, given @ ..]) => (it.find_subcommand(verb), given),
            (None, _) => (command, given),
        };
        let arguments = command.into_iter().flat_map(|it| it.get_arguments());
        let (values, flags): (Vec<_>, _) = arguments.partition(|it| it.is_positional());
        if is_flag {
            let shown = flags.iter().filter(|it| !it.is_hide_set());
            return shown
                .filter_map(|it| Some(format!("--{}", it.get_long()?)))
                .collect();
        }
        let flag = given.last().and_then(|it| it.strip_prefix("--"));
        let flag = flags
            .iter()
            .find(|it| flag.is_some() && it.get_long() == flag);
        let place = given.iter().filter(|it| !it.starts_with('-')).count();
        let repeated = values
            .last()
            .filter(|it| matches!(it.get_action(), clap::ArgAction::Append));
        let flag = flag.filter(|it| it.get_action().takes_values());
        let Some(argument) = flag.or(values.get(place)).or(repeated) else {
            return Vec::new();
        };
        let kinds = argument.get_value_names().unwrap_or_default().iter();
        let named = kinds
            .flat_map(|it| it.split(['|', '-']))
            .flat_map(|kind| match kind {
                "PRODUCER" => self.producers.clone(),
                "CONSUMER" => self.consumers.clone(),
                "NODE" => [&["controller".into()], &self.producers[..]].concat(),
                "TOPIC" => self.topics.clone(),
                "POINT" => Point::ALL.map(|it| it.name().to_owned()).into(),
                _ => Vec::new(),
            });
        let listed = argument.get_possible_values();
        named
            .chain(listed.iter().map(|it| it.get_name().to_owned()))
            .collect()
    }
}

impl Completer for Names {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let start = line[..at].rfind(' ').map_or(0, |space| space + 1);
        let (before, word) = (
            Vec::from_iter(line[..start].split_whitespace()),
            &line[start..at],
        );
        if before == ["save"] {
            return FilenameCompleter::new().complete_path(line, at);
        }
        let candidates = self.candidates(&before, word.starts_with('-')).into_iter();
        let pairs = candidates.filter(|it| it.starts_with(word)).map(|it| Pair {
            replacement: format!("{} ", shlex::try_quote(&it).unwrap_or_default()),
            display: crate::events::escape(it),
        });
        Ok((start, pairs.collect()))
    }
}

impl Hinter for Names {
    type Hint = String;
}

impl Highlighter for Names {}

impl Validator for Names {}

impl Helper for Names {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_place_offers_its_own_kind_of_word() {
        let names = Names {
            producers: vec!["p".into()],
            consumers: vec!["c".into()],
            topics: vec!["t".into()],
        };
        let offered = |line: &str, is_flag| {
            let before = Vec::from_iter(line.split_whitespace());
            names.candidates(&before, is_flag).join(" ")
        };
        assert!(offered("", false).contains("begin send"));
        assert_eq!(offered("commit", false), "p c");
        assert_eq!(offered("send p", false), "t");
        assert_eq!(offered("send p t", false), "");
        assert_eq!(offered("send p", true), "--key");
        assert_eq!(offered("init p --protocol", false), "v1 v2");
        assert_eq!(offered("link", false), "list cut delay heal");
        assert_eq!(offered("node kill", false), "controller p");
        assert!(offered("pause p", false).contains("after-marker"));
    }
}
