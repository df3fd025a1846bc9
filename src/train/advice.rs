//! Saying why a run learns nothing, or is about to, and which setting to change.

use uopsd_core::answer::AnswerStyle;
use uopsd_core::method::Label;
use uopsd_core::run::{StepRecord, collapse};
use uopsd_core::settings::Settings;

/// Steps that are judged together.
const WINDOW: usize = 3;
/// Points by which the share of cut-off rollouts must rise to be mentioned.
const NOTABLE_RISE: f64 = 15.0;

/// What there is to say after the last of `records`.
pub fn after(records: &[StepRecord], settings: &Settings) -> Vec<String> {
    let (Some(first), Some(latest)) = (records.first_chunk::<WINDOW>(), records.last_chunk::<WINDOW>()) else {
        return Vec::new();
    };
    let mut advice = Vec::new();
    let idle_steps = records.iter().rev().take_while(|record| record.loss.is_none()).count();
    if idle_steps % (5 * WINDOW) == WINDOW {
        advice.push(format!("{idle_steps} steps in a row trained on nothing: {}.", why_idle(latest, settings)));
    }
    let cut_off = |window: &[StepRecord]| mean(window, |record| record.rollouts.cut_off);
    let (before, now) = (cut_off(first), cut_off(latest));
    let first_rise = records.windows(WINDOW).position(|window| cut_off(window) > before + NOTABLE_RISE);
    if first_rise == Some(records.len() - WINDOW) {
        advice.push(format!(
            "Answers are growing: {now:.0}% are now cut off, up from {before:.0}%. Raise --max-new-tokens, or lower --lr."
        ));
    }
    advice.extend(on_wrong_majorities(records, settings));
    advice
}

fn on_wrong_majorities(records: &[StepRecord], settings: &Settings) -> Option<String> {
    let after = |steps: usize| collapse::into_wrong_majorities(&records[..steps], settings);
    let fall = after(records.len())?.description;
    (0..records.len()).rev().all(|steps| after(steps).is_none()).then(|| {
        format!("The model is learning its own mistakes: {fall}. Export takes an earlier checkpoint; or start again with a lower --lr.")
    })
}

/// Why `records` trained on nothing, and what to change.
pub fn why_idle(records: &[StepRecord], settings: &Settings) -> String {
    let (cut_off, answerless) = (
        mean(records, |record| record.rollouts.cut_off),
        mean(records, |record| record.rollouts.answerless + record.rollouts.forced),
    );
    let unanimous = mean(records, |record| record.outcomes.unanimous as f64);
    let undecided = mean(records, |record| (record.outcomes.no_majority + record.outcomes.no_answer) as f64);
    let too_long = mean(records, |record| record.outcomes.too_long as f64);
    let unrewarded = mean(records, |record| record.outcomes.no_reward as f64);
    if settings.needs().label == Some(Label::Solution) {
        "the solutions are too long. Raise --eval-max-new-tokens, which also bounds them".into()
    } else if settings.rollouts == 1 {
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
    } else if unrewarded > unanimous {
        "no rollout is right, so none is rewarded. Use easier problems, or raise --rollouts".into()
    } else if unanimous >= undecided {
        "the votes are mostly unanimous, so nothing needs correcting. Use harder problems, or raise --temperature or --rollouts".into()
    } else {
        format!(
            "no answer reaches a share of {}. Lower --threshold or --temperature, or use easier problems",
            settings.threshold
        )
    }
}

fn mean(records: &[StepRecord], value: impl Fn(&StepRecord) -> f64) -> f64 {
    records.iter().map(value).sum::<f64>() / records.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use uopsd_core::scores::{OutcomeCounts, RolloutStats};

    fn step(trained: usize, unanimous: usize, cut_off: f64, answerless: f64) -> StepRecord {
        StepRecord {
            loss: (trained > 0).then_some(1.0),
            outcomes: OutcomeCounts { trained, unanimous, no_majority: 8 - trained - unanimous, ..Default::default() },
            rollouts: RolloutStats { cut_off, answerless, ..Default::default() },
            ..Default::default()
        }
    }

    fn advice_after(steps: &[StepRecord]) -> Vec<String> {
        (1..=steps.len()).flat_map(|count| after(&steps[..count], &Settings::default())).collect()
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
    fn a_lasting_fall_in_right_majorities_is_mentioned_once() {
        let right_on = |percent| StepRecord { majority_accuracy: Some(percent), ..step(2, 6, 0.0, 0.0) };
        let sound = vec![right_on(90.0); 12];
        assert_eq!(advice_after(&[&sound[..], &[right_on(0.0), right_on(0.0)], &sound].concat()), [""; 0]);
        let without_golds = vec![step(2, 6, 0.0, 0.0)];
        let advice = advice_after(&[sound, without_golds, vec![right_on(20.0); 20]].concat());
        assert!(advice.len() == 1 && advice[0].contains("55% of problems, down from 90%"), "{advice:?}");
    }

    #[test]
    fn a_run_that_trains_hears_only_of_growing_answers() {
        let (short, long) = (step(2, 6, 0.0, 0.0), step(2, 6, 40.0, 40.0));
        assert_eq!(advice_after(&vec![short.clone(); 9]), [""; 0]);
        let advice = advice_after(&[vec![short; 3], vec![long; 6]].concat());
        assert!(advice.len() == 1 && advice[0].contains("growing"), "{advice:?}");
    }
}
