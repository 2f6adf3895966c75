//! A timeline as a Mermaid sequence diagram.

use super::diagram::{ends_of, is_reply, lanes_of, title};
use crate::inspect::views::Step;

pub fn diagram(steps: &[Step]) -> Vec<String> {
    let lanes = lanes_of(steps);
    let key = |lane: &str| format!("L{}", lanes.iter().position(|it| *it == lane).unwrap_or(0));

    let mut lines = vec!["sequenceDiagram".to_owned()];
    lines.extend(
        (lanes.iter()).map(|lane| format!("    participant {} as {}", key(lane), text(lane))),
    );
    for step in steps {
        let label = text(&title(step));
        let arrow = match (is_reply(step), &step.error) {
            (true, Some(_)) => "--x",
            (true, None) => "-->>",
            (false, _) => "->>",
        };
        let [senders, receivers] = ends_of(step);
        if let ([], Some(last)) = (&senders[..], lanes.len().checked_sub(1)) {
            lines.push(format!("    Note over L0,L{last}: {label}"));
        }
        for from in senders.into_iter().map(key) {
            if receivers.is_empty() {
                lines.push(format!("    Note over {from}: {label}"));
            }
            lines.extend(
                (receivers.iter()).map(|to| format!("    {from}{arrow}{}: {label}", key(to))),
            );
        }
    }
    lines
}

/// Whatever Mermaid could read as syntax or markup becomes one of its entities.
fn text(raw: &str) -> String {
    let escape = |character: char| match character.is_alphanumeric()
        || " _-./()→–×".contains(character)
    {
        true => character.into(),
        false => format!("#{};", u32::from(character)),
    };
    raw.chars().map(escape).collect()
}
