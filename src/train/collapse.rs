//! Noticing that training has wrecked the model.

use uopsd_core::run::StepRecord;

/// A verdict rests on at least this many steps and problems.
const FEWEST_STEPS: usize = 3;
const FEWEST_PROBLEMS: usize = 24;
/// Points by which a symptom must have risen: a model that began so has not collapsed.
const RISE: f64 = 30.0;

struct Symptom {
    /// What a percentage of them means.
    words: &'static str,
    level: f64,
    percent: fn(&StepRecord) -> f64,
}

const SYMPTOMS: [Symptom; 3] = [
    Symptom { words: "of rollouts end in a loop", level: 50.0, percent: |record| record.rollouts.looping },
    Symptom {
        words: "of rollouts have no answer of their own",
        level: 90.0,
        percent: |record| record.rollouts.answerless + record.rollouts.forced,
    },
    Symptom {
        words: "of problems get the same answer",
        level: 90.0,
        percent: |record| record.same_answer.unwrap_or(0.0),
    },
];

pub struct Collapse {
    pub description: String,
    /// The last step whose adapter was seen to be sound.
    pub last_good_step: usize,
}

pub fn find(records: &[StepRecord], problems_per_step: usize) -> Option<Collapse> {
    let window = FEWEST_STEPS.max(FEWEST_PROBLEMS.div_ceil(problems_per_step));
    let (earlier, latest) = records.split_at(records.len().checked_sub(window).filter(|&earlier| earlier > 0)?);
    SYMPTOMS.iter().find_map(|Symptom { words, level, percent }| {
        let mean = |records: &[StepRecord]| records.iter().map(percent).sum::<f64>() / records.len() as f64;
        let (before, now) = (mean(&earlier[..window.min(earlier.len())]), mean(latest));
        let sound = earlier.iter().rfind(|record| percent(record) <= before + RISE / 2.0)?;
        (now >= level.max(before + RISE)).then(|| Collapse {
            description: format!("{now:.0}% {words}, up from {before:.0}%"),
            // A step samples from the adapter of the step before.
            last_good_step: sound.step - 1,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use uopsd_core::scores::RolloutStats;

    fn last_good(looping: &[f64]) -> Option<usize> {
        let record = |(step, &looping)| StepRecord {
            step,
            rollouts: RolloutStats { looping, ..Default::default() },
            ..Default::default()
        };
        Some(find(&Vec::from_iter((1..).zip(looping).map(record)), 8)?.last_good_step)
    }

    #[test]
    fn only_a_lasting_rise_is_a_collapse() {
        assert_eq!(last_good(&[0.0, 5.0, 0.0, 10.0, 30.0, 60.0, 70.0, 90.0]), Some(3));
        assert_eq!(last_good(&[0.0, 100.0, 100.0, 100.0]), Some(0));
        assert_eq!(last_good(&[0.0, 0.0, 0.0, 100.0, 0.0, 0.0]), None);
        assert_eq!(last_good(&[60.0; 9]), None);
    }
}
