//! Which problems a run trains on, and which it is measured on.

use super::history::History;
use super::problems::{ProblemSet, read, read_beside, resolved};
use anyhow::{Context, Result, ensure};
use uopsd_core::problems::{ProblemKey, overlap_with};
use uopsd_core::run::Split;
use uopsd_core::settings::{ReferenceRule, Settings, name_of};

pub struct Data {
    /// Empty for an evaluation.
    pub training: ProblemSet,
    pub evaluation: Vec<ProblemSet>,
    /// What the user should know of them.
    pub remarks: Vec<String>,
    pub(super) split: Split,
}

impl Data {
    /// Also resolves the paths in `settings`.
    pub(super) fn read(settings: &mut Settings, history: &History) -> Result<Self> {
        let (columns, trains) = (settings.columns(), history.trains);
        let mut data = Self {
            training: ProblemSet::new(String::new(), Vec::new()),
            evaluation: Vec::new(),
            remarks: Vec::new(),
            split: Split::default(),
        };
        let mut held_out = None;
        if trains || settings.holdout > 0 {
            let name = settings.problems.as_mut().context("there is nothing to train on; give --problems FILE")?;
            let mut problems = read(name, &columns)?.problems;
            *name = resolved(name)?;
            if settings.holdout > 0 {
                let held;
                (problems, held) = history.split(problems, settings.holdout, &name.to_string_lossy())?;
                data.split.held_out = ProblemKey::of_each(&held);
                held_out = Some(ProblemSet::new(format!("{} (held out)", name.display()), held));
            }
            if trains {
                data.training = ProblemSet::new(name.display().to_string(), problems);
            }
        }
        for name in &mut settings.eval_problems {
            let problems = read_beside(name, &columns)?.problems;
            *name = resolved(name)?;
            let set = ProblemSet::new(name.display().to_string(), problems);
            ensure!(data.evaluation.iter().all(|other| other.name != set.name), "{} is given twice", set.name);
            data.evaluation.push(set);
        }
        data.evaluation.extend(held_out);
        ensure!(trains || !data.evaluation.is_empty(), "there is nothing to evaluate on; give --problems FILE");
        if trains {
            data.keep_usable(settings)?;
        }
        data.split.training = [&history.trained[..], &ProblemKey::of_each(&data.training.problems)].concat();
        data.check_evaluation(trains)?;
        Ok(data)
    }

    /// A method with labels can only train on problems that have one.
    fn keep_usable(&mut self, settings: &Settings) -> Result<()> {
        let has_others = self.training.problems.windows(2).any(|pair| pair[0].problem != pair[1].problem);
        ensure!(
            has_others || settings.reference != ReferenceRule::OtherProblem,
            "the reference `other-problem` needs different problems"
        );
        let Some(needed) = settings.needs().label else { return Ok(()) };
        let (ProblemSet { name, problems, .. }, method, label) =
            (&mut self.training, name_of(&settings.method), needed.name());
        let count = problems.len();
        problems.retain(|problem| needed.is_in(problem));
        ensure!(
            !problems.is_empty(),
            "{method} needs each problem's {label}, and {name} has none; see --{label}-column"
        );
        let left_out = count - problems.len();
        self.remarks.extend(
            (left_out > 0)
                .then(|| format!("{left_out} of {count} problems have no {label}, so {method} leaves them out.")),
        );
        Ok(())
    }

    fn check_evaluation(&mut self, trains: bool) -> Result<()> {
        for set in &self.evaluation {
            ensure!(
                !trains || set.has_answers(),
                "{} has no `answer` or `target`, so it cannot measure accuracy",
                set.name
            );
            let (shared, count) = (overlap_with(&self.split.training, &set.problems), set.problems.len());
            self.remarks.extend((shared > 0).then(|| {
                format!(
                    "{shared} of the {count} problems of {} are also training problems, so it overstates any gain.",
                    set.name
                )
            }));
        }
        Ok(())
    }
}
