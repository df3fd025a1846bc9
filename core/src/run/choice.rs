//! Which checkpoint stands for a run. Export, evaluation, sampling and the app all ask here.

use super::collapse::{self, Collapse};
use super::{EvalRecord, RunFolder};
use anyhow::{Context, Result, ensure};

#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub step: usize,
    /// Why it is this one, as a sentence.
    pub reason: String,
    /// No step of the run had anything to train on, so that every checkpoint is the base.
    pub is_untrained: bool,
}

/// What speaks against a checkpoint, and against all that lie between it and `last_good_step`.
struct Objection {
    cause: String,
    last_good_step: usize,
}

/// What a run has recorded of its adapters.
struct Evidence {
    /// A record for each evaluated step.
    accuracy: Vec<EvalRecord>,
    collapses: Vec<Collapse>,
}

impl RunFolder {
    /// The checkpoint that was `asked` for. Otherwise the latest that is whole, has not collapsed, and was not clearly
    /// worse in evaluation than an earlier one.
    pub fn choose_checkpoint(&self, asked: Option<usize>) -> Result<Choice> {
        let (steps, name) = (self.checkpoints(), self.path.display());
        let latest = *steps.last().with_context(|| format!("{name} has no checkpoint yet"))?;
        let (settings, metrics) = (self.settings()?, self.metrics()?);
        let named = self.status().ok().flatten().and_then(|status| status.last_good_step);
        let named = named.map(|last_good_step| Collapse { description: "so status.json says".into(), last_good_step });
        let collapses =
            [collapse::lasting(&metrics, &settings).or(named), collapse::into_wrong_majorities(&metrics, &settings)];
        let evidence = Evidence {
            accuracy: EvalRecord::by_step(&self.evals()?),
            collapses: collapses.into_iter().flatten().collect(),
        };

        if let Some(step) = asked {
            let listed = steps.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
            ensure!(steps.contains(&step), "{name} has no checkpoint of step {step}; it has {listed}");
            self.check_adapter(step).with_context(|| format!("the checkpoint of step {step} is damaged"))?;
            let doubt = evidence.against(step).map_or(String::new(), |against| format!(", although {}", against.cause));
            return Ok(Choice { step, reason: format!("Step {step} was asked for{doubt}."), is_untrained: false });
        }
        let has_trained = settings.lr > 0.0 && metrics.iter().any(|record| record.loss.is_some());
        let is_untrained = !has_trained && settings.adapter.is_none();
        let (mut step, mut causes) = (if is_untrained { steps[0] } else { latest }, Vec::new());
        loop {
            let (cause, limit) = match evidence.against(step) {
                Some(Objection { cause, last_good_step }) => (cause, Some(last_good_step)),
                None => match self.check_adapter(step) {
                    Err(damage) => (format!("that of step {step} is damaged ({damage})"), step.checked_sub(1)),
                    Ok(()) => break,
                },
            };
            causes.push(cause);
            step = *(steps.iter().rfind(|&&step| Some(step) <= limit)).with_context(|| {
                format!("{name} has no good checkpoint: {}; --step takes any", causes.join(", and "))
            })?;
        }
        let reason = match (is_untrained, causes.is_empty()) {
            (true, _) => "No step has trained on anything, so the adapter changes nothing.".into(),
            (_, true) => format!("Step {step} is the latest checkpoint."),
            (_, false) => format!("Step {step} is the last good checkpoint: {}.", causes.join(", and ")),
        };
        Ok(Choice { step, reason, is_untrained })
    }
}

impl Evidence {
    fn against(&self, step: usize) -> Option<Objection> {
        // A step that was not evaluated is judged by the last one that was.
        let evaluated = &self.accuracy[..self.accuracy.partition_point(|record| record.step <= step)];
        if let Some((last, earlier)) = evaluated.split_last()
            && let Some(cause) = fall(earlier, last)
        {
            // The best, as the steps just before a fall have usually begun it, if not yet clearly.
            return Some(Objection { cause, last_good_step: best(earlier.iter())?.step });
        }
        // A measured gain counts for more than a symptom.
        let has_gained = |record: &EvalRecord| record.change.is_some_and(|change| change.avg.interval[0] > 0.0);
        let proven = self.accuracy.iter().filter(|record| record.step <= step && has_gained(record));
        let proven = proven.map(|record| record.step).max().unwrap_or(0);
        self.collapses.iter().find_map(|Collapse { description, last_good_step }| {
            let last_good_step = proven.max(*last_good_step);
            let cause = format!("the model collapsed ({description})");
            (step > last_good_step).then_some(Objection { cause, last_good_step })
        })
    }
}

/// The latest of equals.
fn best<'a>(records: impl Iterator<Item = &'a EvalRecord>) -> Option<&'a EvalRecord> {
    records.max_by(|a, b| a.accuracy.avg.total_cmp(&b.accuracy.avg))
}

/// Says so if `record` lies below an `earlier` one by more than chance explains.
fn fall(earlier: &[EvalRecord], record: &EvalRecord) -> Option<String> {
    let is_above = |other: &&EvalRecord| match record.change.filter(|_| other.step == 0) {
        Some(paired) => paired.avg.interval[1] < 0.0,
        None => {
            let (high, low) = (other.avg(), record.avg());
            high.value - low.value > f64::hypot(high.value - high.interval[0], low.interval[1] - low.value)
        }
    };
    let above = best(earlier.iter().filter(is_above))?;
    Some(format!(
        "accuracy fell from {:.1}% at step {} to {:.1}% at step {}",
        above.accuracy.avg, above.step, record.accuracy.avg, record.step
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{settings::Settings, vote::Vote, vote::tests::vote_on};

    /// Evaluations of 100 problems at steps 0, 10, 20 and so on.
    fn evidence(percents: &[usize], collapsed_after: Option<usize>) -> Evidence {
        let votes = |percent: usize| -> Vec<Vote> {
            let answer = |number| if number < percent { "1" } else { "2" };
            (0..100).map(|number| vote_on(answer(number), Some("1"), &Settings::default())).collect()
        };
        let record = |(place, &percent): (usize, &usize)| {
            let base = if place == 0 { Vec::new() } else { votes(percents[0]) };
            EvalRecord::of(10 * place, "file", &votes(percent), &base, 0.0).unwrap()
        };
        let collapse = |last_good_step| Collapse { description: String::new(), last_good_step };
        Evidence {
            accuracy: percents.iter().enumerate().map(record).collect(),
            collapses: collapsed_after.map(collapse).into_iter().collect(),
        }
    }

    fn last_good(evidence: &Evidence, step: usize) -> Option<usize> {
        evidence.against(step).map(|objection| objection.last_good_step)
    }

    #[test]
    fn only_a_clear_fall_counts_against_a_step() {
        assert_eq!(last_good(&evidence(&[60, 80, 76], None), 25), None);
        assert_eq!(last_good(&evidence(&[60, 0, 80], None), 20), None);
        assert_eq!(last_good(&evidence(&[60, 80, 72, 0], None), 35), Some(10));
        assert_eq!(last_good(&evidence(&[40, 90, 50], None), 20), Some(10));
        assert_eq!(last_good(&evidence(&[60, 50], None), 10), Some(0));
    }

    #[test]
    fn a_collapse_yields_only_to_a_measured_gain() {
        assert_eq!(last_good(&evidence(&[0, 0], Some(3)), 10), Some(3));
        assert_eq!(last_good(&evidence(&[60, 80], Some(3)), 10), None);
        assert_eq!(last_good(&evidence(&[60, 80], Some(3)), 15), Some(10));
    }
}
