//! A made-up run of the paper's size: 150 steps of 32 problems, each with 8 rollouts of 2,000 tokens.

use anyhow::Result;
use rand::RngExt;
use std::path::Path;
use uopsd_core::problems::Problem;
use uopsd_core::random::{Purpose, generator};
use uopsd_core::run::{Phase, Round, RunKind, RunWriter, Status, StepRecord};
use uopsd_core::settings::{Preset, Settings};
use uopsd_core::vote::{Correction, Rollout, Vote};

const TOKENS: usize = 2000;

pub fn write(path: &Path) -> Result<()> {
    let settings = Preset::Paper.settings();
    let writer = RunWriter::create(path, RunKind::Train, |_| Ok(settings.clone()))?;
    for step in 1..=settings.steps {
        let votes: Vec<Vote> = (0..settings.problems_per_step).map(|slot| vote(&settings, step, slot)).collect();
        writer.write_votes(Round::training(step), &votes)?;
        writer.write_step(&StepRecord { loss: Some(1.0 / (step as f64 + 9.0)), ..StepRecord::of(step, &votes) })?;
    }
    writer.write_status(&Status {
        phase: Phase::Finished,
        step: settings.steps,
        steps: settings.steps,
        ..Status::default()
    })
}

fn vote(settings: &Settings, step: usize, slot: usize) -> Vote {
    let rng = &mut generator(0, Purpose::Vote, step, slot);
    let (number, skill) = (rng.random_range(2..2000), rng.random_range(0.2..1.0));
    let text = format!(
        r"Let $f(x) = \frac{{x^2 + {number}}}{{\sqrt{{x + 1}}}}$. Find the least integer $n$ for which $f(n) > {}$.",
        3 * number
    );
    let problem =
        Problem { id: number.to_string(), problem: text, gold: Some(number.to_string()), ..Problem::default() };
    let rollouts = (0..settings.rollouts).map(|_| {
        let (mut text, answer) = (String::new(), number + if rng.random_bool(skill) { 0 } else { rng.random_range(1..4) });
        while text.len() < 3 * TOKENS {
            let [a, b] = [(); 2].map(|()| rng.random_range(2..999));
            text += &format!("Take $x = {a}$, so that **the bound** on $\\sqrt{{x + {b}}}$ gives\n$$\\frac{{{a}^2 + {b}}}{{n}} \\le \\sum_{{k=1}}^{{{b}}} k$$\nand we go on from there.\n\n");
        }
        let tokens = (0..TOKENS).map(|_| rng.random_range(0..151_000)).collect();
        let extract = |text: &str, finished| settings.answer_style.extract(text, finished);
        Rollout::read(format!("{text}So it is $\\boxed{{{answer}}}$."), tokens, true, false, extract)
    });
    let mut vote = Vote::hold(&problem, rollouts.collect(), settings, rng);
    vote.record(uopsd_core::method::select_among_rollouts(&vote, settings, rng));
    for &rollout in &vote.targets {
        let chunks = vote.rollouts[rollout].text.as_bytes().chunks(3);
        let pieces: Vec<String> = chunks.map(|chunk| String::from_utf8_lossy(chunk).into()).collect();
        let kl = pieces.iter().map(|_| 4.0 * rng.random::<f32>().powi(60)).collect();
        let teacher =
            pieces.iter().map(|piece| [(" so".into(), 0.7), (piece.clone(), 0.2), (" then".into(), 0.05)]).collect();
        vote.corrections.push(Correction { rollout, pieces, kl, teacher });
    }
    vote
}
