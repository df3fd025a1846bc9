//! The range of each setting.

use super::Settings;
use anyhow::{Result, ensure};

impl Settings {
    /// Refuses an impossible value by name.
    pub fn check(&self) -> Result<()> {
        for (name, value, least, most) in [
            ("steps", self.steps, 1, 999_999),
            ("problems_per_step", self.problems_per_step, 1, 65_536),
            ("rollouts", self.rollouts, 1, 4096),
            ("targets", self.targets, 1, 4096),
            ("max_new_tokens", self.max_new_tokens, 1, 1 << 20),
            ("rank", self.rank, 1, 1024),
            ("checkpoint_every", self.checkpoint_every, 1, 999_999),
            ("eval_every", self.eval_every, 1, 999_999),
            ("eval_samples", self.eval_samples, 1, 4096),
            ("eval_max_new_tokens", self.eval_max_new_tokens.unwrap_or(1), 1, 1 << 22),
        ] {
            ensure!((least..=most).contains(&value), "`{name}` is {value}; it must be from {least} to {most}");
        }
        for (name, value, zero_is_allowed, most) in [
            ("temperature", self.temperature, true, 100.0),
            ("eval_temperature", self.eval_temperature(), true, 100.0),
            ("top_p", self.top_p, false, 1.0),
            ("threshold", self.threshold, true, 1.0),
            ("loss_temperature", self.loss_temperature, false, 100.0),
            ("clip", self.clip, true, 1e9),
            ("teacher_ema", self.teacher_ema, true, 1.0),
            ("alpha", self.alpha, false, 1e9),
            ("lr", self.lr, true, 1.0),
            ("max_grad_norm", self.max_grad_norm, false, 1e30),
        ] {
            let least = if zero_is_allowed { "at least 0" } else { "above 0" };
            let is_in_range = (value > 0.0 || (zero_is_allowed && value == 0.0)) && value <= most;
            ensure!(is_in_range, "`{name}` is {value}; it must be {least} and at most {most:?}");
        }
        // TOML's integers are signed.
        ensure!(i64::try_from(self.seed).is_ok(), "`seed` must be below 2^63");
        ensure!(self.student_prompt.contains("{problem}"), "`student_prompt` must contain {{problem}}");
        ensure!(!self.student_prompt.contains("{solution}"), "only `teacher_prompt` can contain {{solution}}");
        ensure!(self.teacher_prompt.contains("{problem}"), "`teacher_prompt` must contain {{problem}}");
        Ok(())
    }
}
