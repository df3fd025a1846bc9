//! A run's plots, with other runs laid over them. Each run has a colour and a dash of its own.

use crate::follow::summary::Summary;
use crate::theme::{self, palette};
use crate::widgets::{self, GUTTER};
use crate::words;
use eframe::egui::{Color32, Label, Rect, RichText, Sense, Shape, Ui, vec2};
use egui_plot::{
    AxisHints, Bar, BarChart, FilledArea, GridInput, GridMark, HLine, HoverPosition, Line, LineStyle, Plot, PlotUi,
    Points,
};
use uopsd_core::run::StepRecord;
use uopsd_core::vote::Outcome;

pub const MOST_RUNS: usize = 4;
/// For each run, the length of its dashes; the first has none.
const DASHES: [Option<f32>; MOST_RUNS] = [None, Some(9.0), Some(3.0), Some(16.0)];

struct Curve {
    name: &'static str,
    help: &'static str,
    is_percent: bool,
    value: fn(&StepRecord) -> Option<f64>,
}

const CURVES: [Curve; 4] = [
    Curve { name: "Loss", help: "what the update reduces", is_percent: false, value: |step| step.loss },
    Curve {
        name: "Agreement",
        help: "the winning answer's share of the rollouts",
        is_percent: true,
        value: |step| step.agreement,
    },
    Curve {
        name: "Length",
        help: "mean tokens in a rollout",
        is_percent: false,
        value: |step| Some(step.rollouts.mean_length),
    },
    Curve {
        name: "Loop rate",
        help: "rollouts that end up repeating themselves",
        is_percent: true,
        value: |step| Some(step.rollouts.looping),
    },
];

fn colours_of(ui: &Ui) -> [Color32; MOST_RUNS] {
    let colours = palette(ui);
    [colours.blue, colours.orange, colours.green, colours.purple]
}

/// Shows how the run at `index` is drawn.
pub fn key(ui: &mut Ui, index: usize, name: &str) {
    let (rect, _) = ui.allocate_exact_size(vec2(36.0, 10.0), Sense::hover());
    let dash = DASHES[index].unwrap_or(rect.width());
    let ends = [rect.left_center(), rect.right_center()];
    ui.painter().extend(Shape::dashed_line(&ends, (2.0, colours_of(ui)[index]), dash, 0.6 * dash));
    widgets::hint(ui, name);
}

/// `runs` starts with the open one. `height` is a card's.
pub fn show(ui: &mut Ui, runs: &[&Summary], height: f32) {
    let across = if ui.available_width() < 1100.0 { 2 } else { 3 };
    let size = vec2((ui.available_width() + GUTTER) / across as f32, height + GUTTER);
    let (area, _) =
        ui.allocate_exact_size(vec2(ui.available_width(), size.y * (6 / across) as f32 - GUTTER), Sense::hover());
    let place = |index: usize| {
        let corner = area.min + size * vec2((index % across) as f32, (index / across) as f32);
        Rect::from_min_size(corner, size - vec2(GUTTER, GUTTER))
    };
    widgets::card_in(ui, "accuracy", place(0), |ui| accuracy(ui, runs));
    widgets::card_in(ui, "outcomes", place(3), |ui| outcomes(ui, runs));
    for (curve, index) in CURVES.iter().zip([1, 2, 4, 5]) {
        widgets::card_in(ui, curve.name, place(index), |ui| by_step(ui, runs, curve));
    }
}

fn heading(ui: &mut Ui, name: &str, help: impl FnOnce(&mut Ui)) {
    ui.spacing_mut().interact_size.y = 18.0;
    ui.horizontal_wrapped(|ui| {
        ui.spacing_mut().item_spacing.y = 0.0;
        widgets::title(ui, name);
        help(ui);
    });
}

fn help(text: &str) -> impl FnOnce(&mut Ui) {
    move |ui| drop(ui.add(Label::new(RichText::new(text).small().weak()).truncate()))
}

/// Up to `count` round marks, at least `least` apart.
fn marks(input: GridInput, count: f64, least: f64) -> Vec<GridMark> {
    let rough = ((input.bounds.1 - input.bounds.0) / count).max(least);
    let power = 10f64.powf(rough.log10().floor());
    let step_size =
        [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|&step| step >= rough).unwrap_or(10.0 * power);
    let multiples = (input.bounds.0 / step_size).ceil() as i64..=(input.bounds.1 / step_size).floor() as i64;
    multiples.take(50).map(|multiple| GridMark { value: multiple as f64 * step_size, step_size }).collect()
}

/// Draws a plot against the step, and names it for screen readers.
fn plot<'a>(
    ui: &mut Ui,
    runs: &[&Summary],
    name: &str,
    is_percent: bool,
    span: &[f64],
    draw: impl FnOnce(&mut PlotUi<'a>) + 'a,
) {
    let (steps, unit) =
        (runs.iter().map(|run| run.settings.steps).max().unwrap_or(1), if is_percent { "%" } else { "" });
    let plot = Plot::new(name)
        .allow_scroll(false)
        .allow_drag(false)
        .allow_zoom(false)
        .allow_boxed_zoom(false)
        .allow_axis_zoom_drag(false)
        .show_background(false)
        .show_crosshair(false)
        .show_grid([false, true])
        .grid_color(palette(ui).line)
        .grid_spacing(4.0..=12.0)
        .set_margin_fraction(vec2(0.03, 0.08))
        .include_x(0.0)
        .include_x(steps as f64)
        .x_grid_spacer(|input| marks(input, 6.0, 1.0))
        .y_grid_spacer(|input| marks(input, 5.0, 1e-12))
        .custom_x_axes(vec![AxisHints::new_x().tick_label_font(theme::regular(11.0)).label_spacing(10.0..=20.0)])
        .custom_y_axes(vec![
            AxisHints::new_y()
                .tick_label_font(theme::regular(11.0))
                .label_spacing(4.0..=10.0)
                .min_thickness(40.0)
                .formatter(move |mark, _| {
                    format!("{:.*}{unit}", (-mark.step_size.log10()).ceil().max(0.0) as usize, mark.value)
                }),
        ])
        .label_formatter(move |hover| match hover {
            HoverPosition::NearDataPoint { plot_name, position, .. } => {
                let digits = if position.y.abs() < 1.0 && !is_percent { 4 } else { 1 };
                Some(format!("{plot_name}\nstep {:.0}: {:.digits$}{unit}", position.x, position.y))
            }
            HoverPosition::Elsewhere { .. } => None,
        });

    ui.visuals_mut().override_text_color = Some(palette(ui).weak);
    span.iter()
        .fold(plot, |plot, &y| plot.include_y(y))
        .reset()
        .show(ui, draw)
        .response
        .accessible_name(format!("Plot of {name} by step"));
}

fn draw_line(plot: &mut PlotUi<'_>, run: &Summary, index: usize, colour: Color32, points: Vec<[f64; 2]>) {
    let style = DASHES[index].map_or(LineStyle::Solid, |length| LineStyle::Dashed { length });
    if points.len() <= 20 {
        plot.points(Points::new(run.name(), points.clone()).color(colour).radius(2.5));
    }
    plot.line(Line::new(run.name(), points).color(colour).width(2.0).style(style));
}

fn empty(ui: &mut Ui, text: &str) {
    ui.centered_and_justified(|ui| ui.weak(text));
}

fn accuracy(ui: &mut Ui, runs: &[&Summary]) {
    heading(ui, "Accuracy", help("with its 95% interval; the base is dotted"));
    if runs.iter().all(|run| run.evals.is_empty()) {
        let settings = &runs[0].settings;
        let is_measured = !settings.eval_problems.is_empty() || settings.holdout > 0;
        return empty(
            ui,
            if is_measured { "The base has not been evaluated yet." } else { "This run has no evaluation problems." },
        );
    }
    let (colours, weak) = (colours_of(ui), palette(ui).weak);
    plot(ui, runs, "accuracy", true, &[], |plot| {
        for (index, run) in runs.iter().enumerate().rev() {
            let records = run.accuracy();
            let bands: Vec<(f64, [f64; 2])> =
                records.iter().filter_map(|one| Some((one.step as f64, one.intervals?.avg))).collect();
            if bands.len() > 1 {
                let [low, high] = [0, 1].map(|end| Vec::from_iter(bands.iter().map(|band| band.1[end])));
                let area = FilledArea::new("", &Vec::from_iter(bands.iter().map(|band| band.0)), &low, &high);
                plot.add(area.fill_color(colours[index].gamma_multiply(0.14)).allow_hover(false));
            }
            for (step, ends) in bands {
                plot.line(
                    Line::new("end of the interval", ends.map(|end| [step, end]).to_vec())
                        .color(colours[index])
                        .width(1.0),
                );
            }
            if let Some(base) = records.first().filter(|base| index == 0 && base.step == 0) {
                plot.hline(HLine::new("base", base.accuracy.avg).color(weak).style(LineStyle::Dotted { spacing: 5.0 }));
            }
            draw_line(
                plot,
                run,
                index,
                colours[index],
                records.iter().map(|one| [one.step as f64, one.accuracy.avg]).collect(),
            );
        }
    });
}

fn by_step(ui: &mut Ui, runs: &[&Summary], curve: &Curve) {
    heading(ui, curve.name, help(curve.help));
    let points = |run: &Summary| {
        Vec::from_iter(run.metrics.iter().filter_map(|step| Some([step.step as f64, (curve.value)(step)?])))
    };
    if runs.iter().all(|run| points(run).is_empty()) {
        return empty(
            ui,
            if runs[0].metrics.is_empty() { "No step has finished yet." } else { "No step has recorded this." },
        );
    }
    let (colours, span) = (colours_of(ui), if curve.is_percent { &[0.0, 5.0][..] } else { &[0.0] });
    plot(ui, runs, &curve.name.to_lowercase(), curve.is_percent, span, |plot| {
        for (index, run) in runs.iter().enumerate().rev() {
            draw_line(plot, run, index, colours[index], points(run));
        }
    });
}

/// Of the open run alone, stacked in the order of the key.
fn outcomes(ui: &mut Ui, runs: &[&Summary]) {
    let (steps, colours) = (&runs[0].metrics, palette(ui));
    let count =
        |step: &StepRecord, outcome| step.outcomes.each().find(|one| one.0 == outcome).map_or(0.0, |one| one.1 as f64);
    let seen: Vec<Outcome> =
        Outcome::ALL.into_iter().filter(|&outcome| steps.iter().any(|step| count(step, outcome) > 0.0)).collect();
    heading(ui, "Outcomes", |ui| {
        seen.iter().for_each(|&outcome| widgets::swatch(ui, words::outcome_fill(outcome, colours), outcome.label()))
    });
    if steps.is_empty() {
        return empty(ui, "No step has finished yet.");
    }
    plot(ui, runs, "outcomes", false, &[0.0], |plot| {
        for (level, &outcome) in seen.iter().enumerate() {
            let bars = steps.iter().map(|step| {
                let bar = Bar::new(step.step as f64, count(step, outcome))
                    .base_offset(seen[..level].iter().map(|&lower| count(step, lower)).sum());
                bar.width(if steps.len() > 60 { 1.0 } else { 0.8 })
                    .fill(words::outcome_fill(outcome, colours))
                    .stroke((0.0, colours.card))
            });
            let describe =
                move |bar: &Bar, _: &BarChart| format!("step {}: {} {}", bar.argument, bar.value, outcome.label());
            plot.bar_chart(BarChart::new(outcome.label(), bars.collect()).element_formatter(Box::new(describe)));
        }
    });
}
