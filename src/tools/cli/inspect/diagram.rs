//! Steps as a sequence diagram for a terminal.
//!
//! Labels stand to the right of the lanes, so that neither many lanes nor long names widen it much.

use super::print;
use crate::events::escape;
use crate::inspect::is_partition;
use crate::inspect::views::Step;

/// The lane of the partitions of a folded step.
const FOLDED: &str = "partitions";
const TIME_WIDTH: usize = "00:00:00.000  ".len();
const LANE_WIDTH: usize = 4;
/// Fields are cut to fit, but to no less than `DETAIL_MIN`.
const WIDTH_MAX: usize = 132;
const DETAIL_MIN: usize = 40;
/// A longer diagram names its lanes again at the end, which is the part that stays in view.
const SCREEN_LINES: usize = 24;

/// The lanes in which a step begins and ends.
pub fn ends_of(step: &Step) -> [Vec<&str>; 2] {
    [&step.from, &step.to].map(|names| {
        let names = names.iter().map(String::as_str);
        let mut lanes = Vec::from_iter(names.map(|it| match step.folded > 0 && is_partition(it) {
            true => FOLDED,
            false => it,
        }));
        lanes.dedup();
        lanes
    })
}

/// In the order in which a request passes through them.
pub fn lanes_of(steps: &[Step]) -> Vec<&str> {
    const ORDER: [&str; 7] = [
        "client",
        "coordinator",
        "connection/",
        "http",
        "txn-coordinator",
        "partition/__transaction_state",
        "group-coordinator",
    ];
    let mut lanes = Vec::from_iter(steps.iter().flat_map(ends_of).flatten());
    lanes.sort_by_cached_key(|lane| {
        let rank = ORDER.iter().position(|it| lane.starts_with(it));
        // A topic may have such a name too.
        let rank = rank.filter(|_| !is_partition(lane));
        let stem = lane.trim_end_matches(|it: char| it.is_ascii_digit());
        (rank.unwrap_or(ORDER.len()), stem, lane.len(), *lane)
    });
    lanes.dedup();
    lanes
}

/// One diagram for each transaction and each InitProducerId, since each has lanes of its own.
pub fn draw(steps: &[Step]) -> Vec<String> {
    let is_end = |it: &Step| match &it.state {
        Some(state) => state.starts_with("Complete"),
        None => it.to == ["client"] && it.label == "InitProducerId ok",
    };
    let diagrams = Vec::from_iter(steps.split_inclusive(is_end).map(draw_one));
    diagrams.join(&String::new())
}

fn draw_one(steps: &[Step]) -> Vec<String> {
    let lanes = lanes_of(steps);
    let lifeline = format!("{:LANE_WIDTH$}", "│");
    let heading = |(index, lane)| format!("{:TIME_WIDTH$}{}{lane}", "", lifeline.repeat(index));
    let mut lines = Vec::from_iter(lanes.iter().enumerate().map(heading));
    for step in steps {
        let columns = ends_of(step).map(|names| {
            Vec::from_iter(
                names
                    .iter()
                    .filter_map(|name| lanes.iter().position(|it| it == name)),
            )
        });
        let mut row = Vec::from_iter(lifeline.repeat(lanes.len()).chars());
        for from in &columns[0] {
            match &columns[1][..] {
                [] => row[from * LANE_WIDTH] = '●',
                all => all.iter().for_each(|to| arrow(&mut row, *from, *to, step)),
            }
        }
        let start = format!(
            "{:TIME_WIDTH$}{}{}",
            print::time_of_day(step.time_ms),
            String::from_iter(row),
            title(step)
        );
        let room = WIDTH_MAX.saturating_sub(start.chars().count() + 2);
        let line = format!("{start}  {}", cut(&step.detail, room.max(DETAIL_MIN)));
        lines.push(line.trim_end().to_owned());
    }
    if lines.len() > SCREEN_LINES {
        lines.extend(lanes.iter().enumerate().rev().map(heading));
    }
    lines
}

fn arrow(row: &mut [char], from: usize, to: usize, step: &Step) {
    let (from, to) = (from * LANE_WIDTH, to * LANE_WIDTH);
    let shaft = if is_reply(step) { '╌' } else { '─' };
    match from.cmp(&to) {
        std::cmp::Ordering::Less => {
            row[from..to].fill(shaft);
            (row[from], row[to - 1]) = ('├', '►');
        }
        std::cmp::Ordering::Greater => {
            row[to + 1..from].fill(shaft);
            (row[from], row[to + 1]) = ('┤', '◄');
        }
        std::cmp::Ordering::Equal => row[from + 1..from + 3].copy_from_slice(&['◄', '╯']),
    }
}

pub fn is_reply(step: &Step) -> bool {
    matches!(
        &*step.kind,
        "reply" | "answer" | "marker" | "marker-reply" | "verification-reply"
    )
}

/// The label, with the node that saw the step and how long it took.
pub fn title(step: &Step) -> String {
    let node = step
        .node
        .map(|it| format!("[node {it}] "))
        .unwrap_or_default();
    match step.duration_ms {
        Some(ms) => format!("{node}{} ({})", step.label, print::duration(ms)),
        None => format!("{node}{}", step.label),
    }
}

fn cut(text: &str, width: usize) -> String {
    let text = escape(text);
    match text.chars().count() > width {
        true => text.chars().take(width - 1).chain(['…']).collect(),
        false => text,
    }
}

/// A step on a line of its own, for where steps come one at a time.
pub fn line(step: &Step) -> String {
    let arrow = if is_reply(step) { "⇢" } else { "→" };
    let place = match ends_of(step).map(|it| it.join(", ")) {
        [from, to] if to.is_empty() => from,
        [from, to] => format!("{from} {arrow} {to}"),
    };
    let time = print::time_of_day(step.time_ms);
    let line = format!(
        "{time:TIME_WIDTH$}{place:50}  {}  {}",
        title(step),
        step.detail
    );
    line.trim_end().to_owned()
}
