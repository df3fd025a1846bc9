//! The model card. Names and prompts are set as code, so that nothing in them is read as Markdown or HTML.

use super::origin::{Origin, Run};
use super::{Format, Rounding, usage};
use crate::formats::source::Source;
use anyhow::Result;
use serde_json::json;
use std::fmt::Write;
use uopsd_core::intervals::Estimate;
use uopsd_core::naming::file_name;
use uopsd_core::run::DEMO_CAVEAT;

/// The settings that shape the result. Listing them keeps out every one that holds a path.
const SETTINGS: &str = "method holdout labels answer_style system_prompt student_prompt teacher_prompt \
    student_thinking teacher_thinking weights rollouts temperature top_p top_k max_new_tokens seed steps \
    problems_per_step threshold reference target targets loss_temperature clip beta loss_top_k teacher_ema rank alpha \
    lr max_grad_norm eval_samples eval_temperature eval_max_new_tokens eval_thinking";

/// `name` is that of the export's folder.
pub fn text(format: Format, origin: &Origin, name: &str, rounding: Rounding) -> Result<String> {
    let (base, is_adapter, adapter) = (origin.base_name(), format == Format::Peft, &origin.adapter);
    let mut card = String::from("---\n");
    // The Hub refuses a card whose base is not one of its ids.
    if let Source::Hub(_) = origin.source {
        let relation = if is_adapter { "adapter" } else { "finetune" };
        writeln!(card, "base_model: {}\nbase_model_relation: {relation}", json!(base))?;
    }
    let library = if is_adapter { "peft" } else { "transformers" };
    writeln!(card, "library_name: {library}\npipeline_tag: text-generation\ntags: [lora, uopsd]\n---\n")?;
    writeln!(card, "# {}\n", code(name))?;
    let lora = format!("LoRA adapter of rank {} and alpha {}", adapter.rank, adapter.alpha);
    if is_adapter {
        write!(card, "A {lora} for {}.", code(&base))?;
    } else {
        write!(card, "The model {} with a {lora} merged in, in {}.", code(&base), rounding.precision)?;
    }
    if let Some(drift) = rounding.drift {
        write!(card, " The rounding error is {:.1}% of the adapter's change to the weights.", 100.0 * drift)?;
    }
    writeln!(card, " The base model's licence applies.\n")?;
    writeln!(card, "{}", block("python", &usage::lines(format, origin, &base, name)))?;
    if let Some(run) = &origin.run {
        write_training(&mut card, run, run.choice.step)?;
        write_results(&mut card, run, run.choice.step)?;
    }
    writeln!(card, "Exported by uopsd {}.", env!("CARGO_PKG_VERSION"))?;
    Ok(card)
}

fn write_training(card: &mut String, Run { settings, .. }: &Run, step: usize) -> Result<()> {
    writeln!(card, "## Training\n")?;
    write!(card, "This is step {step} of a uopsd run")?;
    if let Some(problems) = &settings.problems {
        write!(card, " on {}", code(&file_name(problems)))?;
    }
    if let Some(adapter) = &settings.adapter {
        write!(card, ", which began from the adapter {}", code(&file_name(adapter)))?;
    }
    let method = settings.method.algorithm().description();
    let thinking = on_or_off(settings.student_thinking);
    writeln!(card, ". The method is {method}.\n")?;
    writeln!(card, "Thinking mode was **{thinking}**. Use the same, with `student_prompt` around each problem.\n")?;
    let all = json!(settings);
    let set = SETTINGS.split_whitespace().filter(|&key| !all[key].is_null());
    let lines: Vec<String> = set.map(|key| format!("{key} = {}", all[key])).collect();
    Ok(writeln!(card, "{}", block("toml", &lines.join("\n")))?)
}

fn write_results(card: &mut String, Run { folder, settings, evals, .. }: &Run, step: usize) -> Result<()> {
    writeln!(card, "## Results\n")?;
    let own: Vec<_> = evals.iter().filter(|record| record.step == step).collect();
    if own.is_empty() {
        return Ok(writeln!(card, "This step was not evaluated.\n")?);
    }
    writeln!(
        card,
        "Measured by uopsd with the adapter unmerged and thinking mode {}, in percent: right samples (avg), right \
         majorities (maj), and problems with any right sample (pass).\n",
        on_or_off(settings.eval_thinking)
    )?;
    for record in own {
        let file = code(&file_name(&record.file));
        writeln!(card, "On {file}, with {} problems and {} samples of each:\n", record.problems, record.samples)?;
        writeln!(card, "| Step | avg | maj | pass |\n|---|---|---|---|")?;
        let start = evals.iter().find(|other| other.step == 0 && step > 0 && other.file == record.file);
        for row in start.into_iter().chain([record]) {
            let (label, accuracy) = (if row.step == 0 { " (before training)" } else { "" }, &row.accuracy);
            writeln!(
                card,
                "| {}{label} | {:.1} | {:.1} | {:.1} |",
                row.step, accuracy.avg, accuracy.maj, accuracy.pass
            )?;
        }
        if let Some(change) = &record.change {
            let [avg, maj, pass] = [change.avg, change.maj, change.pass]
                .map(|Estimate { value, interval: [low, high] }| format!("{value:+.1} ({low:+.1} to {high:+.1})"));
            writeln!(card, "| Change, with its 95% interval | {avg} | {maj} | {pass} |")?;
        }
        writeln!(card)?;
    }
    if folder.is_demo(settings) {
        writeln!(card, "{DEMO_CAVEAT}\n")?;
    }
    Ok(())
}

fn on_or_off(is_on: bool) -> &'static str {
    if is_on { "on" } else { "off" }
}

fn code(text: &str) -> String {
    let (fence, text) = (fence_for(text, 1), text.replace(char::is_control, " "));
    let padding = if text.contains('`') { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

fn block(language: &str, text: &str) -> String {
    let fence = fence_for(text, 3);
    format!("{fence}{language}\n{text}\n{fence}\n")
}

/// More backticks than `text` has in a row.
fn fence_for(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}
