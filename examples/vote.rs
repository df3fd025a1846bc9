//! Votes on completions, with no model:  cargo run --release --example vote

use uopsd::Settings;

fn main() {
    let completions = [r"One in two: \boxed{\frac12}", r"\boxed{0.5}", r"\boxed{\frac{1}{4}}", "I cannot tell."];
    let vote = uopsd::vote(&Settings::default(), "What is the chance of heads?", Some("1/2"), &completions);
    println!("{:?} wins; the outcome is `{}`", vote.majority, vote.outcome.label());
    for (index, rollout) in vote.rollouts.iter().enumerate() {
        let role = match index {
            _ if vote.reference == Some(index) => "reference",
            _ if vote.targets.contains(&index) => "target",
            _ => "",
        };
        println!("{role:10} group {:?}, right {:?}: {}", rollout.group, rollout.correct, rollout.text);
    }
}
