//! The library's interface.

use crate::fixtures::{DEMO_MODEL, DEMO_PROBLEMS, PROBLEM, fails_naming, uopsd};
use crate::{Suite, register};
use uopsd::{Settings, Training};

pub fn register(suite: &mut Suite) {
    register!(suite.add(&[]): samples_can_be_voted_on, an_extractor_decides_the_answers_and_is_needed_to_resume, a_resumed_run_keeps_its_settings);
}

fn settings() -> Settings {
    let (model, problems) = (DEMO_MODEL.into(), Some(DEMO_PROBLEMS.into()));
    Settings { model, problems, device: "cpu".parse().unwrap(), steps: 1, problems_per_step: 2, ..Settings::demo() }
}

fn samples_can_be_voted_on() {
    let texts = Vec::from_iter(uopsd::sample(&settings(), PROBLEM).unwrap().into_iter().map(|sample| sample.text));
    let vote = uopsd::vote(&settings(), PROBLEM, Some("52.0"), &texts);
    assert!(vote.rollouts.len() == 8 && vote.majority_correct == Some(true));
}

fn an_extractor_decides_the_answers_and_is_needed_to_resume() {
    let folder = tempfile::tempdir().unwrap();
    let training = |settings| Training::new(settings).with_extractor(|text, _| Some(text.len().to_string()));
    let run = training(settings()).run(folder.path(), |_| ()).unwrap();
    fails_naming(&mut uopsd(folder.path(), "resume . --steps 2"), "extractor");
    let run = training(Settings { steps: 2, ..run.settings().unwrap() }).resume(run, |_| ()).unwrap();
    let rollouts =
        run.rounds().into_iter().flat_map(|file| run.votes(file.round).unwrap()).flat_map(|vote| vote.rollouts);
    assert_eq!(rollouts.filter(|rollout| rollout.answer == Some(rollout.text.len().to_string())).count(), 32);
}

fn a_resumed_run_keeps_its_settings() {
    let folder = tempfile::tempdir().unwrap();
    let run = Training::new(settings()).run(folder.path(), |_| ()).unwrap();
    let (own, longer) = (run.settings().unwrap(), Settings { steps: 2, ..settings() });
    for (key, value) in [("lr", "0.5"), ("rank", "4"), ("seed", "1"), ("holdout", "3"), ("eval_temperature", "0.5")] {
        let error = Training::new(longer.with_value(key, value).unwrap()).resume(run.clone(), |_| ()).unwrap_err();
        assert!(error.to_string().contains(&format!("keeps its `{key}`")) && run.settings().unwrap() == own, "{error}");
    }
    assert_eq!(Training::new(longer).resume(run, |_| ()).unwrap().checkpoints(), [0, 1, 2]);
}
