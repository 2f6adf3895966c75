//! Draws plots as SVG. Text and lines are black here, and the style sheet gives them the page's colours.

use std::io;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::html::number;
use crate::tools::experiment::summary::Spread;

const SIZE: (u32, u32) = (420, 250);
const FONT: (&str, u32) = ("sans-serif", 16);
const X_LABELS_MAX: usize = 8;
/// Bars are labelled with their values while those fit.
const LABELLED_BARS_MAX: usize = 9;
/// Beyond this ratio the lowest values would lie flat on a linear axis.
const LINEAR_RATIO_MAX: f64 = 25.0;
/// Of the room that each value of the sweep has.
const BARS_WIDTH: f64 = 0.7;

/// What the sweep varies along a plot. Its values are evenly spaced.
pub struct Axis {
    /// Empty if nothing varies.
    pub flag: &'static str,
    pub values: Vec<String>,
    /// Whether there is anything between two values, so that a line may join them.
    pub is_continuous: bool,
}

/// A value for each value of the axis, where it has been measured.
pub struct Series<T> {
    pub color: RGBColor,
    pub points: Vec<Option<T>>,
}

impl<T: Copy> Series<T> {
    fn placed(&self) -> impl Iterator<Item = (f64, T)> {
        (0..)
            .zip(&self.points)
            .filter_map(|(x, point)| Some((f64::from(x), (*point)?)))
    }
}

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'a, 'b, Y> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, Y>>;
type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<io::Error>>;

/// The lowest and the highest value.
fn extent(all: &[Series<Spread>]) -> (f64, f64) {
    let points = all.iter().flat_map(Series::placed);
    points.fold((f64::MAX, 0.0), |(low, high), (_, it)| {
        (it.min.min(low), it.max.max(high))
    })
}

pub fn needs_log_scale(axis: &Axis, all: &[Series<Spread>]) -> bool {
    let (low, high) = extent(all);
    axis.is_continuous && high / low > LINEAR_RATIO_MAX
}

/// Lines, or bars if the axis is not continuous.
pub fn spreads(axis: &Axis, all: &[Series<Spread>], is_log: bool) -> io::Result<String> {
    let (low, high) = extent(all);
    render(|area| match (is_log, axis.is_continuous) {
        (true, _) => {
            let ticks = log_ticks(low, high);
            let scale = (ticks[0]..ticks[ticks.len() - 1]).log_scale();
            lines(&mut chart(area, axis, scale.with_key_points(ticks))?, all)
        }
        (_, true) => lines(&mut chart(area, axis, up_to(high))?, all),
        _ => bars(&mut chart(area, axis, up_to(high))?, all),
    })
}

/// Round values in milliseconds that enclose the two. The library's own may be a single one.
fn log_ticks(low: f64, high: f64) -> Vec<f64> {
    let steps: &[f64] = if high / low > 500.0 {
        &[1.0]
    } else {
        &[1.0, 2.0, 5.0]
    };
    let of_decade = |power| steps.iter().map(move |step| step * 10_f64.powi(power));
    let all: Vec<_> = (-3..=10).flat_map(of_decade).collect();
    let first = all.iter().rposition(|it| *it <= low).unwrap_or(0);
    let last = all
        .iter()
        .position(|it| *it > high)
        .unwrap_or(all.len() - 1);
    all[first..=last.max(1)].to_vec()
}

/// Each layer lies on those before it. `high` is the least that the scale reaches.
pub fn stacks(axis: &Axis, layers: &[Series<f64>], high: f64) -> io::Result<String> {
    render(|area| {
        let mut chart = chart(area, axis, up_to(high))?;
        let mut tops = vec![0.0; axis.values.len()];
        let half = BARS_WIDTH / (2 * tops.len()).max(6) as f64 * tops.len() as f64;
        for layer in layers {
            chart.draw_series(layer.placed().map(|(x, height)| {
                let bottom = tops[x as usize];
                tops[x as usize] += height;
                Rectangle::new(
                    [(x - half, bottom + height), (x + half, bottom)],
                    layer.color.filled(),
                )
            }))?;
        }
        let totals = (0..).zip(tops).filter(|(_, top)| *top > 0.0);
        label(
            &mut chart,
            totals.map(|(x, top)| (f64::from(x), top, top)).collect(),
        )
    })
}

fn render(draw: impl FnOnce(&Area<'_>) -> Drawn) -> io::Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        draw(&area)
            .and_then(|()| area.present())
            .map_err(io::Error::other)?;
    }
    Ok(svg)
}

/// With room for a label.
fn up_to(high: f64) -> std::ops::Range<f64> {
    0.0..(high * 1.14).max(0.001)
}

fn chart<'a, 'b, Y>(area: &'a Area<'b>, axis: &Axis, y: Y) -> Drawn<Chart<'a, 'b, Y::CoordDescType>>
where
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let count = axis.values.len();
    let mut chart = ChartBuilder::on(area)
        .margin(8)
        .x_label_area_size(if axis.flag.is_empty() { 4 } else { 42 })
        .y_label_area_size(54)
        .build_cartesian_2d(-0.5..count as f64 - 0.5, y)?;
    let value_at = |x: &f64| {
        let value = axis
            .values
            .get(x.round() as usize)
            .filter(|_| (x - x.round()).abs() < 0.01);
        value.cloned().unwrap_or_default()
    };
    (chart.configure_mesh())
        .disable_x_mesh()
        .max_light_lines(0)
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.14))
        .axis_style(BLACK.mix(0.45))
        .set_all_tick_mark_size(4)
        .label_style(FONT)
        .axis_desc_style(FONT)
        .x_desc(axis.flag)
        .x_labels(count.clamp(2, X_LABELS_MAX))
        .x_label_formatter(&value_at)
        .y_labels(7)
        .y_label_formatter(&|y| tick(*y))
        .draw()?;
    Ok(chart)
}

fn tick(value: f64) -> String {
    let (scaled, unit) = match value {
        1e6.. => (value / 1e6, "M"),
        1e5.. => (value / 1e3, "k"),
        1e3.. => return number(value.round()),
        _ => (value, ""),
    };
    format!("{}{unit}", (scaled * 1e4).round() / 1e4)
}

fn lines<Y: Ranged<ValueType = f64>>(
    chart: &mut Chart<'_, '_, Y>,
    all: &[Series<Spread>],
) -> Drawn {
    for series in all {
        let (color, medians) = (series.color, || {
            series.placed().map(|(x, it)| (x, it.median))
        });
        chart.draw_series(LineSeries::new(medians(), color.stroke_width(2)))?;
        let bar = |(x, it): (f64, Spread)| {
            ErrorBar::new_vertical(x, it.min, it.median, it.max, color.filled(), 8)
        };
        chart.draw_series(series.placed().map(bar))?;
    }
    Ok(())
}

fn bars(chart: &mut Chart<'_, '_, RangedCoordf64>, all: &[Series<Spread>]) -> Drawn {
    let places: usize = all.iter().map(|it| it.points.len()).sum();
    // One bar alone does not fill the plot.
    let width = BARS_WIDTH / all.len() as f64 * places.min(3) as f64 / 3.0;
    let mut labels = Vec::new();
    for (index, series) in all.iter().enumerate() {
        let shift = (index as f64 - (all.len() - 1) as f64 / 2.0) * width;
        for (x, it) in series.placed().map(|(x, it)| (x + shift, it)) {
            let corners = [(x - width * 0.45, it.median), (x + width * 0.45, 0.0)];
            chart.draw_series([Rectangle::new(corners, series.color.filled())])?;
            let spread = PathElement::new([(x, it.min), (x, it.max)], BLACK.stroke_width(2));
            chart.draw_series([spread])?;
            labels.push((x, it.max, it.median));
        }
    }
    label(chart, labels)
}

/// Writes each value above its point.
fn label(chart: &mut Chart<'_, '_, RangedCoordf64>, labels: Vec<(f64, f64, f64)>) -> Drawn {
    if labels.len() <= LABELLED_BARS_MAX {
        let style = TextStyle::from((FONT.0, FONT.1 - 1)).pos(Pos::new(HPos::Center, VPos::Bottom));
        let above = |(x, y, value)| Text::new(number(value), (x, y), style.clone());
        chart.draw_series(labels.into_iter().map(above))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_scale_has_round_ends_around_its_values() {
        let labels =
            |low, high| Vec::from_iter(log_ticks(low, high).into_iter().map(tick)).join(" ");
        assert_eq!(labels(0.3, 12.0), "0.2 0.5 1 2 5 10 20");
        assert_eq!(labels(2.0, 3000.0), "1 10 100 1,000 10,000");
        assert_eq!(labels(0.0, 0.0), "0.001 0.002");
    }
}
