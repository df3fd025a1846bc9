//! The range of each setting.

use super::{PerFile, ReferenceRule, Settings};
use crate::placeholders::{self, PROBLEM, SOLUTION};
use anyhow::{Result, bail};
use std::collections::HashSet;

/// An impossible value.
#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    pub key: &'static str,
    pub message: String,
}

impl Settings {
    /// Refuses an impossible value by name.
    pub fn check(&self) -> Result<()> {
        match self.mistakes().into_iter().next() {
            Some(mistake) => bail!(mistake.message),
            None => Ok(()),
        }
    }

    pub fn mistakes(&self) -> Vec<Mistake> {
        let mut mistakes = Vec::new();
        let mut require = |is_met: bool, key, problem: &str| {
            mistakes.extend((!is_met).then(|| Mistake { key, message: format!("`{key}` {problem}") }));
        };
        let counts = [
            ("steps", self.steps, 999_999),
            ("problems_per_step", self.problems_per_step, 65_536),
            ("rollouts", self.rollouts, 4096),
            ("targets", self.targets, 4096),
            ("max_new_tokens", self.max_new_tokens, 1 << 20),
            ("rank", self.rank, 1024),
            ("checkpoint_every", self.checkpoint_every, 999_999),
            ("eval_every", self.eval_every, 999_999),
            ("eval_max_new_tokens", self.eval_max_new_tokens.unwrap_or(1), 1 << 22),
        ];
        let samples = self.eval_samples.counts().iter().map(|&count| ("eval_samples", count, 4096));
        for (key, value, most) in counts.into_iter().chain(samples) {
            let nearest = value.clamp(1, most);
            require(
                value == nearest,
                key,
                &format!("is {value}; it goes from 1 to {most}, so the nearest is {nearest}"),
            );
        }
        for (key, value, zero_is_allowed, most) in [
            ("temperature", self.temperature, true, 100.0),
            ("eval_temperature", self.eval_temperature.unwrap_or(0.0), true, 100.0),
            ("top_p", self.top_p, false, 1.0),
            ("threshold", self.threshold, true, 1.0),
            ("loss_temperature", self.loss_temperature, false, 100.0),
            ("clip", self.clip, true, 1e9),
            ("beta", self.beta, true, 1.0),
            ("teacher_ema", self.teacher_ema, true, 1.0),
            ("alpha", self.alpha, false, 1e9),
            ("lr", self.lr, true, 1.0),
            ("max_grad_norm", self.max_grad_norm, false, 1e30),
        ] {
            let least = if zero_is_allowed { "at least 0" } else { "above 0" };
            let is_valid = |value: f64| (value > 0.0 || (zero_is_allowed && value == 0.0)) && value <= most;
            let nearest = Some(value.clamp(0.0, most)).filter(|&nearest| is_valid(nearest));
            let nearest = nearest.map_or(String::new(), |nearest| format!(", so the nearest is {nearest:?}"));
            require(is_valid(value), key, &format!("is {value}; it must be {least} and at most {most:?}{nearest}"));
        }
        // TOML's integers are signed.
        for (key, value) in [("seed", self.seed), ("top_k", self.top_k as u64), ("holdout", self.holdout as u64)] {
            require(i64::try_from(value).is_ok(), key, "must be below 2^63");
        }
        require(i32::try_from(self.loss_top_k).is_ok(), "loss_top_k", "must be below 2^31");
        require(self.loss_top_k != 1, "loss_top_k", "is 1, which makes every loss 0; the nearest are 0 and 2");
        if let PerFile::Each(counts) = &self.eval_samples {
            let files = self.eval_problems.len() + usize::from(self.holdout > 0);
            let problem = format!("has {} numbers for {files} sets of evaluation problems", counts.len());
            require(counts.len() == files.max(1), "eval_samples", &problem);
        }
        let has_no_other = self.reference == ReferenceRule::OtherProblem && self.problems_per_step == 1;
        require(!has_no_other, "problems_per_step", "must be at least 2 for the reference `other-problem`");
        for (key, template) in [("student_prompt", &self.student_prompt), ("teacher_prompt", &self.teacher_prompt)] {
            let has_problem = placeholders::names(template).any(|name| name != SOLUTION);
            require(has_problem, key, &format!("must contain {{{PROBLEM}}}, or a column's name in braces"));
        }
        require(!self.student_prompt.contains("{solution}"), "student_prompt", "cannot contain {solution}");
        let system = self.system_prompt.as_deref().unwrap_or_default();
        require(!system.contains("{solution}"), "system_prompt", "cannot contain {solution}");
        let labels = self.labels();
        require(labels.len() != 1, "labels", "needs at least two, as in yes,no");
        require(labels.iter().all(|label| !label.is_empty()), "labels", "has an empty one");
        let different: HashSet<String> = labels.iter().map(|label| label.to_lowercase()).collect();
        require(different.len() == labels.len(), "labels", "has one twice");
        mistakes
    }
}
