//! Noticing that a run's model or problems have changed since it began.

use super::Experiment;
use crate::device::host_values;
use anyhow::{Result, ensure};
use uopsd_core::run::{Inputs, RunFolder, RunWriter};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

fn hex(hash: u64) -> String {
    format!("{hash:016x}")
}

impl Experiment {
    /// The same for an evaluation that would give the same result, as long as the model's files stay.
    pub fn identity(&self) -> Result<String> {
        Ok(hex(xxh3_64(&serde_json::to_vec(&(&self.settings, self.problem_hashes(true)?, self.adapter_hash()))?)))
    }

    pub(crate) fn record_inputs(&self, writer: &RunWriter) -> Result<()> {
        if writer.folder().inputs()?.is_some() {
            return Ok(());
        }
        let inputs = Inputs {
            model: self.source.fingerprint()?,
            problems: self.problem_hashes(true)?,
            adapter: self.adapter_hash(),
            extractor: self.extractor.is_some(),
            clock: Some(self.clock.to_string()),
        };
        writer.write_inputs(&inputs, &self.data.split)
    }

    /// Refuses to go on with other inputs than `folder` began with.
    pub(crate) fn check_inputs(&self, folder: &RunFolder) -> Result<()> {
        let Some(began_with) = folder.inputs()? else { return Ok(()) };
        ensure!(
            began_with.extractor == self.extractor.is_some(),
            "a run keeps the answer extractor that it began with, so only the program that began it can resume it"
        );
        let changed = |what: &str| format!("{what} has changed since this run began; restore it, or start a new run");
        // Before 0.3.0, which also added the clock, a problem was only its text, its gold and its solution.
        let is_current = began_with.clock.is_some();
        let (problems, sets) =
            (self.problem_hashes(is_current)?, [&self.data.training].into_iter().chain(&self.data.evaluation));
        ensure!(problems.len() == began_with.problems.len(), changed("the list of evaluation files"));
        for ((now, then), set) in problems.iter().zip(&began_with.problems).zip(sets) {
            ensure!(
                now == then || is_current,
                "{} has changed since this run began, or has parts that its release did not read, such as choices; \
                 restore it, or go on in a new run with --adapter",
                set.name
            );
            ensure!(now == then, changed(&set.name));
        }
        ensure!(self.adapter_hash() == began_with.adapter, changed("the adapter"));
        ensure!(self.source.fingerprint()? == began_with.model, changed(&format!("the model {}", self.settings.model)));
        Ok(())
    }

    fn problem_hashes(&self, with_extras: bool) -> Result<Vec<String>> {
        let hash_of = |set: &super::ProblemSet| {
            let mut hasher = Xxh3::new();
            for problem in &set.problems {
                serde_json::to_writer(&mut hasher, &(&problem.problem, &problem.gold, &problem.solution))?;
                problem
                    .extras()
                    .filter(|_| with_extras)
                    .map_or(Ok(()), |extras| serde_json::to_writer(&mut hasher, &extras))?;
            }
            Ok(hex(hasher.digest()))
        };
        [&self.data.training].into_iter().chain(&self.data.evaluation).map(hash_of).collect()
    }

    fn adapter_hash(&self) -> Option<String> {
        let adapter = self.adapter.as_ref().filter(|_| self.plan.update.is_none())?;
        let mut hasher = Xxh3::with_seed(adapter.alpha.to_bits());
        adapter.factors.iter().for_each(|factor| hasher.update(bytemuck::cast_slice(&host_values(factor))));
        Some(hex(hasher.digest()))
    }
}
