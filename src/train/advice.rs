//! Saying why a run learns nothing, or is about to, and which setting to change.

use uopsd_core::answer::AnswerStyle;
use uopsd_core::run::StepRecord;
use uopsd_core::settings::Settings;

/// Steps that are judged together.
const WINDOW: usize = 3;
/// Points by which the share of cut-off rollouts must rise to be mentioned.
const NOTABLE_RISE: f64 = 15.0;

#[derive(Default)]
pub struct Advisor {
    records: Vec<StepRecord>,
    has_mentioned_length: bool,
}

impl Advisor {
    pub fn advise(&mut self, record: &StepRecord, settings: &Settings) -> Vec<String> {
        self.records.push(record.clone());
        let (Some(first), Some(latest)) = (self.records.first_chunk(), self.records.last_chunk()) else {
            return Vec::new();
        };
        let mut advice = Vec::new();
        let idle_steps = self.records.iter().rev().take_while(|record| record.loss.is_none()).count();
        if idle_steps % (5 * WINDOW) == WINDOW {
            advice.push(format!("{idle_steps} steps in a row trained on nothing: {}.", why_idle(latest, settings)));
        }
        let [before, now] = [first, latest].map(|records| mean(records, |record| record.rollouts.cut_off));
        if now > before + NOTABLE_RISE && !std::mem::replace(&mut self.has_mentioned_length, true) {
            advice.push(format!("Answers are growing: {now:.0}% are now cut off, up from {before:.0}%. Raise --max-new-tokens, or lower --lr."));
        }
        advice
    }
}

fn why_idle(records: &[StepRecord; WINDOW], settings: &Settings) -> String {
    let (cut_off, answerless) =
        (mean(records, |record| record.rollouts.cut_off), mean(records, |record| record.rollouts.answerless));
    let unanimous = mean(records, |record| record.outcomes.unanimous as f64);
    let undecided = mean(records, |record| (record.outcomes.no_majority + record.outcomes.no_answer) as f64);
    let too_long = mean(records, |record| record.outcomes.too_long as f64);
    if settings.rollouts == 1 {
        "a single rollout cannot disagree with itself. Raise --rollouts".into()
    } else if too_long > 0.0 {
        "the teacher's prompt and the target do not fit the context. Lower --max-new-tokens, or use --reference shortest".into()
    } else if answerless >= 50.0 && 2.0 * cut_off >= answerless {
        format!("{cut_off:.0}% of rollouts were cut off at {} tokens. Raise --max-new-tokens", settings.max_new_tokens)
    } else if answerless >= 50.0 {
        let (missing, remedy) = match settings.answer_style {
            AnswerStyle::Boxed => ("\\boxed{} answer", "Use --answer-style last-number"),
            AnswerStyle::AnswerLine => ("`Answer:` line", "Ask for one in --student-prompt, or change --answer-style"),
            AnswerStyle::LastNumber => ("number", "Change --answer-style"),
        };
        format!("{answerless:.0}% of rollouts have no {missing}. {remedy}")
    } else if unanimous >= undecided {
        "the votes are mostly unanimous, so nothing needs correcting. Use harder problems, or raise --temperature or --rollouts".into()
    } else {
        format!(
            "no answer reaches a share of {}. Lower --threshold or --temperature, or use easier problems",
            settings.threshold
        )
    }
}

fn mean(records: &[StepRecord; WINDOW], value: impl Fn(&StepRecord) -> f64) -> f64 {
    records.iter().map(value).sum::<f64>() / WINDOW as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use uopsd_core::scores::{OutcomeCounts, RolloutStats};

    fn step(trained: usize, unanimous: usize, cut_off: f64, answerless: f64) -> StepRecord {
        StepRecord {
            step: 1,
            loss: (trained > 0).then_some(1.0),
            grad_norm: None,
            sample_seconds: 1.0,
            update_seconds: 1.0,
            trained_tokens: 0,
            outcomes: OutcomeCounts {
                trained,
                unanimous,
                no_majority: 8 - trained - unanimous,
                no_answer: 0,
                too_long: 0,
            },
            rollouts: RolloutStats { sampled_tokens: 1, mean_length: 1.0, cut_off, answerless },
        }
    }

    fn advice_after(steps: &[StepRecord]) -> Vec<String> {
        let mut advisor = Advisor::default();
        steps.iter().flat_map(|record| advisor.advise(record, &Settings::default())).collect()
    }

    #[test]
    fn idle_steps_are_explained_once() {
        for (idle, setting) in [
            (step(0, 0, 0.0, 90.0), "--answer-style last-number"),
            (step(0, 0, 90.0, 90.0), "--max-new-tokens"),
            (step(0, 8, 0.0, 0.0), "harder problems"),
            (step(0, 1, 0.0, 0.0), "--threshold"),
        ] {
            let advice = advice_after(&vec![idle; 5]);
            assert!(advice.len() == 1 && advice[0].contains(setting), "{advice:?}");
        }
    }

    #[test]
    fn a_run_that_trains_hears_only_of_growing_answers() {
        let (short, long) = (step(2, 6, 0.0, 0.0), step(2, 6, 40.0, 40.0));
        assert_eq!(advice_after(&vec![short.clone(); 9]), [""; 0]);
        let advice = advice_after(&[vec![short; 3], vec![long; 6]].concat());
        assert!(advice.len() == 1 && advice[0].contains("growing"), "{advice:?}");
    }
}
