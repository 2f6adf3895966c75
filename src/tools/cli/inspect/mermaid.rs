//! A timeline as a Mermaid sequence diagram.

use super::print;
use crate::inspect::views::Step;

pub fn diagram(steps: &[Step]) -> Vec<String> {
    let mut lanes: Vec<_> = (steps.iter().flat_map(|it| it.from.iter().chain(&it.to)))
        .map(String::as_str)
        .filter(|lane| !matches!(*lane, "client" | "coordinator"))
        .collect();
    lanes.sort_unstable();
    lanes.dedup();
    lanes.splice(..0, ["client", "coordinator"]);
    let key = |lane: &str| format!("L{}", lanes.iter().position(|it| *it == lane).unwrap_or(0));

    let mut lines = vec!["sequenceDiagram".to_owned()];
    lines.extend(
        (lanes.iter()).map(|lane| format!("    participant {} as {}", key(lane), text(lane))),
    );
    for step in steps {
        let took = step
            .duration_ms
            .map(|ms| format!(" ({})", print::duration(ms)));
        let label = text(&(step.label.clone() + &took.unwrap_or_default()));
        let arrow = match &*step.kind {
            "reply" if step.error.is_some() => "--x",
            "reply" | "marker" => "-->>",
            _ => "->>",
        };
        for from in step.from.iter().map(|lane| key(lane)) {
            if step.to.is_empty() {
                lines.push(format!("    Note over {from}: {label}"));
            }
            lines.extend(
                (step.to.iter()).map(|to| format!("    {from}{arrow}{}: {label}", key(to))),
            );
        }
    }
    lines
}

/// Whatever Mermaid could read as syntax or markup becomes one of its entities.
fn text(raw: &str) -> String {
    let escape =
        |character: char| match character.is_alphanumeric() || " _-.()→–".contains(character) {
            true => character.into(),
            false => format!("#{};", u32::from(character)),
        };
    raw.chars().map(escape).collect()
}
