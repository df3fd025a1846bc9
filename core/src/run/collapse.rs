//! Noticing, from a run's metrics alone, that training has wrecked the model.

use super::StepRecord;
use crate::settings::Settings;

/// A verdict rests on at least this many steps and problems.
const FEWEST_STEPS: usize = 3;
const FEWEST_PROBLEMS: usize = 24;
/// Majorities are judged this many at a time, so that chance alone hardly ever makes a notable fall.
const JUDGED_MAJORITIES: usize = 80;
/// Points by which a figure must have worsened: a model that began so has not collapsed. Within half of it, it is sound.
const WORSENING: f64 = 30.0;

struct Symptom {
    /// What a percentage of them means.
    words: &'static str,
    level: f64,
    percent: fn(&StepRecord) -> f64,
}

/// These end a run.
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

/// Answers that merely outgrow the token limit also scatter the votes, so this one does not end a run.
const SCATTERING: Symptom = Symptom {
    words: "of rollouts lie outside their vote's largest group",
    level: 75.0,
    percent: |record| record.agreement.map_or(0.0, |agreement| 100.0 - agreement),
};

pub struct Collapse {
    pub description: String,
    /// The last step whose adapter was seen to be sound.
    pub last_good_step: usize,
}

impl Symptom {
    /// Its mean at the start of `records` and at their end, if they are enough to tell.
    fn before_and_now(&self, records: &[StepRecord], settings: &Settings) -> Option<(f64, f64)> {
        let window = window(settings);
        let (earlier, latest) = records.split_at(records.len().checked_sub(window).filter(|&earlier| earlier > 0)?);
        let mean = |records: &[StepRecord]| records.iter().map(self.percent).sum::<f64>() / records.len() as f64;
        Some((mean(&earlier[..window.min(earlier.len())]), mean(latest)))
    }

    fn find(&self, records: &[StepRecord], settings: &Settings) -> Option<Collapse> {
        let (before, now) = self.before_and_now(records, settings)?;
        (now >= self.level.max(before + WORSENING)).then_some(())?;
        let earlier = &records[..records.len() - window(settings)];
        let sound = earlier.iter().rfind(|record| (self.percent)(record) <= before + WORSENING / 2.0)?;
        Some(Collapse {
            description: format!("{now:.0}% {}, up from {before:.0}%", self.words),
            // A step samples from the adapter of the step before.
            last_good_step: sound.step.saturating_sub(1),
        })
    }
}

fn window(settings: &Settings) -> usize {
    FEWEST_STEPS.max(FEWEST_PROBLEMS.div_ceil(settings.problems_per_step))
}

/// A collapse that the latest steps show, and that should end the run.
pub fn find(records: &[StepRecord], settings: &Settings) -> Option<Collapse> {
    SYMPTOMS.iter().find_map(|symptom| symptom.find(records, settings))
}

/// A collapse that the run has not recovered from, however long it has gone on since.
pub fn lasting(records: &[StepRecord], settings: &Settings) -> Option<Collapse> {
    let symptoms = || SYMPTOMS.iter().chain([&SCATTERING]);
    let is_sound = |&steps: &usize| {
        let mut means = symptoms().filter_map(|symptom| symptom.before_and_now(&records[..steps], settings));
        means.all(|(before, now)| now <= before + WORSENING / 2.0)
    };
    let last_sound = (0..=records.len()).rfind(is_sound)?;
    (last_sound..=records.len()).find_map(|steps| symptoms().find_map(|one| one.find(&records[..steps], settings)))
}

/// Without labels, a wrong majority is learnt like a right one and then grows. Only golds can show that.
pub fn into_wrong_majorities(records: &[StepRecord], settings: &Settings) -> Option<Collapse> {
    settings.needs().label.is_none().then_some(())?;
    let ending_at = |steps: usize| right_majorities(records[..steps].iter().rev(), settings);
    let ((before, _), (now, _)) = (right_majorities(records.iter(), settings)?, ending_at(records.len())?);
    (now < before - WORSENING).then_some(())?;
    let mut earlier = (0..records.len()).rev().filter_map(ending_at);
    let (_, sound) = earlier.find(|&(percent, _)| percent >= before - WORSENING / 2.0)?;
    Some(Collapse {
        description: format!("the majority is now right on {now:.0}% of problems, down from {before:.0}%"),
        last_good_step: sound.saturating_sub(1),
    })
}

/// The percent of right majorities in as few of `records` as give a verdict, and the step of the last one taken.
fn right_majorities<'a>(records: impl Iterator<Item = &'a StepRecord>, settings: &Settings) -> Option<(f64, usize)> {
    let (mut sum, mut problems) = (0.0, 0);
    let graded = records.filter_map(|record| Some((record, record.majority_accuracy?)));
    (1..).zip(graded).find_map(|(steps, (record, percent))| {
        let count = record.graded.unwrap_or(settings.problems_per_step);
        (sum, problems) = (sum + percent * count as f64, problems + count);
        (steps >= FEWEST_STEPS && problems >= JUDGED_MAJORITIES).then(|| (sum / problems as f64, record.step))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scores::RolloutStats;

    fn last_good(judge: fn(&[StepRecord], &Settings) -> Option<Collapse>, looping: &[f64]) -> Option<usize> {
        let record = |(step, &looping)| StepRecord {
            step,
            rollouts: RolloutStats { looping, ..Default::default() },
            ..Default::default()
        };
        Some(judge(&Vec::from_iter((1..).zip(looping).map(record)), &Settings::default())?.last_good_step)
    }

    #[test]
    fn only_a_lasting_rise_is_a_collapse() {
        for judge in [find, lasting] {
            assert_eq!(last_good(judge, &[0.0, 5.0, 0.0, 10.0, 30.0, 60.0, 70.0, 90.0]), Some(3));
            assert_eq!(last_good(judge, &[0.0, 100.0, 100.0, 100.0]), Some(0));
            assert_eq!(last_good(judge, &[0.0, 0.0, 0.0, 100.0, 0.0, 0.0]), None);
            assert_eq!(last_good(judge, &[60.0; 9]), None);
        }
    }

    #[test]
    fn a_collapse_lasts_until_the_run_is_sound_again() {
        let easing = [0.0, 0.0, 0.0, 90.0, 90.0, 90.0, 40.0, 40.0, 40.0];
        assert_eq!((last_good(find, &easing), last_good(lasting, &easing)), (None, Some(1)));
        assert_eq!(last_good(lasting, &[&easing[..], &[0.0; 3]].concat()), None);
    }

    #[test]
    fn scattered_votes_are_a_collapse_that_does_not_end_the_run() {
        let record = |(step, agreement)| StepRecord { step, agreement: Some(agreement), ..Default::default() };
        let records = Vec::from_iter((1..).zip([70.0, 75.0, 70.0, 72.0, 20.0, 12.0, 12.0]).map(record));
        assert!(find(&records, &Settings::default()).is_none());
        assert_eq!(lasting(&records, &Settings::default()).unwrap().last_good_step, 3);
    }

    #[test]
    fn majorities_are_judged_by_the_problems_that_have_golds() {
        let fall = |steps: usize, graded: usize| {
            let record = |step: usize| StepRecord {
                step,
                majority_accuracy: step.is_multiple_of(2).then_some(if step <= steps / 2 { 100.0 } else { 0.0 }),
                graded: Some(graded),
                ..Default::default()
            };
            let records = Vec::from_iter((1..=steps).map(record));
            into_wrong_majorities(&records, &Settings::default()).map(|collapse| collapse.last_good_step)
        };
        assert_eq!([fall(80, 8), fall(80, 1), fall(400, 1)], [Some(23), None, Some(65)]);
    }
}
