//! The votes of a step, an evaluation or the whole run: a row for each problem.

mod query;
mod table;
mod threshold;
mod timeline;

use super::problem::ProblemView;
use crate::follow::index::{Index, Indexer};
use crate::follow::summary::Summary;
use crate::theme::{BODY, palette};
use crate::widgets::{self, GUTTER};
use crate::words;
use eframe::egui::{Align, Button, Context, Key, Layout, Modifiers, RichText, Sense, Ui, vec2};
use query::{Filter, Listing, Order, Query};
use std::{path::Path, sync::Arc};
use threshold::Threshold;

pub struct Votes {
    indexer: Indexer,
    query: Query,
    /// With the index and the query that it comes from.
    listing: (Arc<Index>, Query, Listing),
    threshold: Threshold,
    problem: Option<ProblemView>,
    /// The place in the list that gets the focus, on coming back from its problem.
    refocus: Option<usize>,
}

impl Votes {
    pub fn new(ctx: &Context, path: &Path) -> Self {
        let indexer = Indexer::new(ctx, path.into());
        Self {
            indexer,
            query: Query::default(),
            listing: Default::default(),
            threshold: Threshold::default(),
            problem: None,
            refocus: None,
        }
    }

    pub fn close_problem(&mut self) {
        self.problem = None;
    }

    pub fn show(&mut self, ui: &mut Ui, run: &Summary) {
        let Some(index) = self.indexer.feed.get() else { return };
        if !Arc::ptr_eq(&self.listing.0, &index) || self.listing.1 != self.query {
            self.indexer.read_first(self.query.round);
            self.listing = (index.clone(), self.query.clone(), self.query.apply(&index));
            self.threshold.count(&self.listing.2.scope);
        }
        if let Some(problem) = &mut self.problem {
            if problem.show(ui, run, &index, &self.listing.2.rows) {
                self.refocus = problem.position_in(&self.listing.2.rows);
                self.problem = None;
            }
            return;
        }

        let (top, _) = ui.allocate_exact_size(vec2(ui.available_width(), 142.0), Sense::hover());
        let (left, right) = widgets::split(top, top.width() - GUTTER - (0.3 * top.width()).clamp(330.0, 440.0));
        let listing = &self.listing.2;
        let is_training = run.trains() && listing.rounds.iter().all(|rows| rows.file.round.eval_file.is_none());
        widgets::card_in(ui, "timeline", left, |ui| timeline::show(ui, run, &index, listing, &mut self.query.round));
        let threshold = widgets::card_in(ui, "threshold", right, |ui| self.threshold.show(ui, run, is_training));
        ui.add_space(GUTTER - ui.spacing().item_spacing.y);

        widgets::card_in(ui, "list", ui.available_rect_before_wrap(), |ui| {
            toolbar(ui, &mut self.query, listing, is_training);
            if let Some(error) = listing.rounds.iter().find_map(|rows| rows.error.as_ref()) {
                widgets::mistake(ui, error);
            }
            if listing.rows.is_empty() {
                return explain_emptiness(ui, run, listing);
            }
            let list = table::Table { run, listing, query: &self.listing.1, threshold, is_training };
            self.problem = list.show(ui, self.refocus.take()).map(ProblemView::new);
        });
    }
}

fn toolbar(ui: &mut Ui, query: &mut Query, listing: &Listing, is_training: bool) {
    let (room, inputs) = (ui.available_rect_before_wrap(), 372.0);
    widgets::within(ui, "search and order", room.with_min_x(room.right() - inputs), |ui| {
        ui.with_layout(Layout::right_to_left(Align::Min), |ui| {
            let has_steps = listing.rounds.len() > 1;
            let current = query.order.name(has_steps);
            let orders = widgets::list("order", 160.0).selected_text(current).show_ui(ui, |ui| {
                for order in Order::ALL.into_iter().filter(|&order| has_steps || order != Order::Oldest) {
                    ui.selectable_value(&mut query.order, order, order.name(has_steps));
                }
            });
            orders.response.accessible_name("Order");
            let search = widgets::text_box(&mut query.search)
                .hint_text("Search problems, answers")
                .desired_width(ui.available_width());
            let search = ui.add(search).accessible_name("Search");
            if ui.input_mut(|input| input.consume_key(Modifiers::COMMAND, Key::F)) {
                search.request_focus();
            }
        });
    });
    ui.allocate_ui(vec2(room.width() - inputs - GUTTER, 28.0), |ui| {
        ui.horizontal_wrapped(|ui| {
            (ui.spacing_mut().item_spacing, ui.spacing_mut().button_padding.x) = (vec2(2.0, 2.0), 8.0);
            for &(filter, count) in &listing.counts {
                let ((name, meaning), is_chosen) = (filter.wording(is_training), filter == query.filter);
                if count > 0 || is_chosen || filter == Filter::All {
                    let colour = if is_chosen { palette(ui).text } else { palette(ui).weak };
                    let atoms =
                        (words::capitalised(name), RichText::new(words::number(count)).size(BODY - 1.5).color(colour));
                    if ui.add(Button::selectable(is_chosen, atoms)).on_hover_text(meaning).clicked() {
                        query.filter = filter;
                    }
                }
            }
        });
    });
}

fn explain_emptiness(ui: &mut Ui, run: &Summary, listing: &Listing) {
    let (heading, explanation) = if !listing.scope.is_empty() {
        ("No problem matches", "Clear the search, or choose another filter.")
    } else if listing.rounds.iter().any(|rows| !rows.is_read) {
        ("Reading the votes…", "")
    } else if run.is_live() {
        ("No votes yet", "Each problem appears here as soon as all its rollouts have been sampled.")
    } else {
        ("No votes", "The run ended before any problem was voted on.")
    };
    widgets::nothing_here(ui, heading, explanation);
}
