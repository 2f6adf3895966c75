//! Arranges a sweep as plots: one flag runs along them, and the others make lines or sections.

use std::io;

use plotters::style::RGBColor;

use super::html::text;
use super::plot::{self, Axis, Series};
use crate::tools::experiment::measure::Phase;
use crate::tools::experiment::summary::{Figure, Spread, Summary, varied};

/// Told apart with the common kinds of colour blindness, and legible on white and on dark blue.
const COLORS: [RGBColor; 8] = [
    RGBColor(0x2f, 0x7f, 0xe0),
    RGBColor(0xe6, 0x7e, 0x17),
    RGBColor(0x1a, 0xa5, 0x7c),
    RGBColor(0xcc, 0x62, 0xa8),
    RGBColor(0x85, 0x8f, 0x9c),
    RGBColor(0xc9, 0xab, 0x12),
    RGBColor(0x58, 0xc0, 0xe0),
    RGBColor(0xd8, 0x42, 0x42),
];
/// With more lines than this, each combination of the other flags gets its own plots.
const LINES_MAX: usize = 6;
/// Plots of phases share a scale, unless that would flatten one of them by more than this.
const SHARED_SCALE_RATIO_MAX: f64 = 8.0;

const RATES: [(&str, Phase, Figure); 2] = [
    ("Transactions per second", Phase::Transaction, |it| {
        it.per_second
    }),
    ("MB of values per second", Phase::Transaction, |it| {
        it.megabytes_per_second
    }),
];
const LATENCIES: [(&str, Phase, Figure); 4] = [
    ("Transaction, median, ms", Phase::Transaction, |it| {
        it.p50_ms
    }),
    (
        "Transaction, 99th percentile, ms",
        Phase::Transaction,
        |it| it.p99_ms,
    ),
    ("Visible, median, ms", Phase::Visible, |it| it.p50_ms),
    ("Visible, 99th percentile, ms", Phase::Visible, |it| {
        it.p99_ms
    }),
];
const PERCENTILES: [(&str, Figure); 4] = [
    ("50th", |it| it.p50_ms),
    ("90th", |it| it.p90_ms),
    ("99th", |it| it.p99_ms),
    ("max", |it| it.max_ms),
];
/// Not the lines' colours, which stand for brokers.
const LAYERS: [(&str, Phase, RGBColor); 5] = [
    ("queued", Phase::Queued, RGBColor(0x9a, 0xa5, 0xb1)),
    (
        "add-partitions",
        Phase::AddPartitions,
        RGBColor(0xc9, 0x6f, 0x9e),
    ),
    ("produce", Phase::Produce, RGBColor(0x6f, 0x63, 0xc9)),
    ("commit", Phase::Commit, RGBColor(0x2a, 0xa8, 0x9a)),
    (
        "from the reply until visible",
        Phase::Visible,
        RGBColor(0xe9, 0xb8, 0x38),
    ),
];

/// One broker with one value for each of the flags that are not on the axis.
struct Line<'a> {
    name: String,
    color: RGBColor,
    points: Vec<Option<&'a Summary<'a>>>,
}

pub fn sections(summaries: &[Summary<'_>], brokers: &[&str]) -> io::Result<String> {
    let mut others = varied(summaries);
    let axis = take_axis(&mut others);
    let mut variants: Vec<(String, Vec<&Summary<'_>>)> = Vec::new();
    for summary in summaries {
        let settings = others
            .iter()
            .map(|(flag, _)| format!(", {flag} {}", summary.plan.value_of(flag)));
        let variant: String = settings.collect();
        match variants.iter_mut().find(|(known, _)| *known == variant) {
            Some((_, members)) => members.push(summary),
            None => variants.push((variant, vec![summary])),
        }
    }
    let fits = variants.len() * brokers.len() <= LINES_MAX;
    let mut html = String::new();
    for together in variants.chunks(if fits { variants.len() } else { 1 }) {
        let mut lines = Vec::new();
        for (variant, members) in together {
            for broker in brokers {
                let at = |value: &String| {
                    let is_there = |it: &&Summary<'_>| {
                        it.broker == *broker && it.plan.value_of(axis.flag) == *value
                    };
                    members.iter().copied().find(is_there)
                };
                lines.push(Line {
                    name: format!("{broker}{}", if fits { variant } else { "" }),
                    color: COLORS[lines.len() % COLORS.len()],
                    points: axis.values.iter().map(at).collect(),
                });
            }
        }
        let suffix = text(if fits { "" } else { &together[0].0 });
        let repeats = summaries.iter().any(|it| it.runs.len() > 1);
        let spread = if repeats {
            " Each value is the median of its runs, with their range."
        } else {
            ""
        };
        html += &format!(
            "<section class=\"rate\"><h2>Rate{suffix}</h2><p>Committed and aborted transactions together.{spread}</p>{}</section>\n\
             <section class=\"latency\"><h2>Latency{suffix}</h2><p>A <em>transaction</em> lasts from when it is due until EndTxn \
             is answered. <em>Visible</em> lasts from sending EndTxn until a <code>read_committed</code> reader has the \
             transaction on every partition.</p>{}</section>\n\
             <section class=\"phases\"><h2>Phases{suffix}</h2>{}</section>\n",
            figures(&axis, &lines, over_the_sweep(&lines, &RATES), false)?,
            latencies(&axis, &lines)?,
            phases(&axis, &lines)?,
        );
    }
    Ok(html)
}

/// A number makes a better axis than a name, and more values a better one than few.
fn take_axis(flags: &mut Vec<(&'static str, Vec<String>)>) -> Axis {
    // Only a rate can be `max`.
    let as_number = |value: &str| value.replace("max", "inf").parse::<f64>().ok();
    let is_continuous = |(flag, values): &(&str, Vec<String>)| {
        *flag != "seed" && values.iter().all(|it| as_number(it).is_some())
    };
    let best = (0..flags.len()).max_by_key(|it| (is_continuous(&flags[*it]), flags[*it].1.len()));
    let mut chosen = best.map_or(("", vec![String::new()]), |it| flags.remove(it));
    (chosen.1).sort_by(|one, other| {
        as_number(one)
            .unwrap_or(0.0)
            .total_cmp(&as_number(other).unwrap_or(0.0))
    });
    Axis {
        is_continuous: is_continuous(&chosen),
        flag: chosen.0,
        values: chosen.1,
    }
}

fn series<T>(
    line: &Line<'_>,
    color: RGBColor,
    value: impl Fn(&Summary<'_>) -> Option<T>,
) -> Series<T> {
    let points = line.points.iter().map(|it| value((*it)?)).collect();
    Series { color, points }
}

fn is_empty<T>(series: &Series<T>) -> bool {
    series.points.iter().all(Option::is_none)
}

/// A plot's title and its series.
type Plot = (&'static str, Vec<Series<Spread>>);

fn over_the_sweep(lines: &[Line<'_>], wanted: &[(&'static str, Phase, Figure)]) -> Vec<Plot> {
    let plot = |&(title, phase, figure): &(_, Phase, Figure)| {
        let of_line = |line| series(line, line.color, |it| it.spread(phase, figure));
        (title, lines.iter().map(of_line).collect())
    };
    wanted.iter().map(plot).collect()
}

fn latencies(axis: &Axis, lines: &[Line<'_>]) -> io::Result<String> {
    if !axis.flag.is_empty() {
        let plots = over_the_sweep(lines, &LATENCIES);
        let is_log = plots
            .iter()
            .any(|(_, all)| plot::needs_log_scale(axis, all));
        return figures(axis, lines, plots, is_log);
    }
    // With no sweep, the axis is free for the percentiles.
    let axis = Axis {
        flag: "percentile",
        values: PERCENTILES.map(|(name, _)| name.to_owned()).into(),
        is_continuous: false,
    };
    let plots = [
        ("Transaction, ms", Phase::Transaction),
        ("Visible, ms", Phase::Visible),
    ]
    .map(|(title, phase)| {
        let of_line = |line: &Line<'_>| Series {
            color: line.color,
            points: PERCENTILES
                .map(|(_, figure)| line.points[0]?.spread(phase, figure))
                .into(),
        };
        (title, lines.iter().map(of_line).collect())
    });
    figures(&axis, lines, plots.into(), false)
}

fn figures(axis: &Axis, lines: &[Line<'_>], plots: Vec<Plot>, is_log: bool) -> io::Result<String> {
    let (mut html, scale) = (String::new(), if is_log { " (log scale)" } else { "" });
    for (title, all) in plots.iter().filter(|(_, all)| !all.iter().all(is_empty)) {
        html += &framed(
            &format!("{title}{scale}"),
            &plot::spreads(axis, all, is_log)?,
        );
    }
    let legend = legend(lines.iter().map(|it| (it.name.as_str(), it.color)));
    Ok(format!("{legend}<div class=\"plots\">{html}</div>"))
}

/// Of means, since medians do not add up.
fn phases(axis: &Axis, lines: &[Line<'_>]) -> io::Result<String> {
    let mean = |summary: &Summary<'_>, phase| Some(summary.spread(phase, |it| it.mean_ms)?.median);
    let height = |summary: &Summary<'_>, phase| match phase {
        Phase::Visible => Some((mean(summary, phase)? - mean(summary, Phase::Commit)?).max(0.0)),
        _ => mean(summary, phase),
    };
    let highest = |line: &Line<'_>| {
        let total = |it: &&Summary<'_>| LAYERS.iter().filter_map(|layer| height(it, layer.1)).sum();
        line.points.iter().flatten().map(total).fold(0.0, f64::max)
    };
    let top = lines.iter().map(highest).fold(0.0, f64::max);
    let is_shared = lines
        .iter()
        .all(|it| highest(it) * SHARED_SCALE_RATIO_MAX >= top);
    let mut plots = String::new();
    for line in lines {
        let layers = LAYERS.map(|(_, phase, color)| series(line, color, |it| height(it, phase)));
        let svg = plot::stacks(axis, &layers, if is_shared { top } else { highest(line) })?;
        plots += &framed(&format!("{}, mean ms", line.name), &svg);
    }
    let summaries = || lines.iter().flat_map(|it| &it.points).flatten();
    let shown = LAYERS
        .iter()
        .filter(|layer| summaries().any(|it| height(it, layer.1).is_some()));
    Ok(format!(
        "<p>Where the time of a transaction that commits goes.{}</p>{}<div class=\"plots\">{plots}</div>",
        if is_shared {
            ""
        } else {
            " <strong>Each plot has its own scale.</strong>"
        },
        legend(shown.map(|(name, _, color)| (*name, *color))),
    ))
}

fn framed(title: &str, svg: &str) -> String {
    let title = text(title);
    format!(
        "<figure><figcaption>{title}</figcaption><div role=\"img\" aria-label=\"{title}\">{svg}</div></figure>\n"
    )
}

fn legend<'a>(entries: impl Iterator<Item = (&'a str, RGBColor)>) -> String {
    let entry = |(name, RGBColor(red, green, blue))| {
        format!(
            "<li><i style=\"background: rgb({red} {green} {blue})\"></i>{}</li>",
            text(name)
        )
    };
    format!(
        "<ul class=\"legend\">{}</ul>",
        entries.map(entry).collect::<String>()
    )
}
