//! The lines that load an export in the tools that it is for.

use super::destination::modelfile_of;
use super::{Format, Origin};
use serde_json::json;
use uopsd_core::naming::{file_name, for_shell};

/// `base` and `path` are how the reader of these lines reaches the base model and the export.
pub fn lines(format: Format, origin: &Origin, base: &str, path: &str) -> String {
    let name = short_name(path);
    let reasoning = match origin.thinking() {
        Some(true) => " --reasoning on",
        Some(false) => " --reasoning off",
        None => "",
    };
    let thinking = match origin.thinking() {
        Some(true) => "\n# Pass enable_thinking=True to apply_chat_template.",
        Some(false) => "\n# Pass enable_thinking=False to apply_chat_template.",
        None => "",
    };
    match format {
        Format::Peft => format!(
            "from peft import PeftModel\nfrom transformers import AutoModelForCausalLM\n\
             model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained({}), {}){thinking}\n\
             # Or serve it: vllm serve {} --enable-lora --max-lora-rank {} --lora-modules {}",
            json!(base),
            json!(path),
            for_shell(base).replace(['\n', '\r'], " "),
            // vLLM takes only certain ranks as its limit.
            origin.adapter.rank.next_power_of_two().max(8),
            for_shell(&format!("{name}={path}")).replace(['\n', '\r'], " "),
        ),
        Format::Merged => format!(
            "from transformers import AutoModelForCausalLM\n\
             model = AutoModelForCausalLM.from_pretrained({}, dtype=\"auto\"){thinking}",
            json!(path)
        ),
        Format::GgufLora => format!(
            "# BASE.gguf is a GGUF file of {}.\nllama-cli --model BASE.gguf --lora {}{reasoning}",
            json!(origin.base_name()),
            // llama.cpp reads this option as a line of CSV.
            for_shell(&if path.contains([',', '"']) {
                format!("\"{}\"", path.replace('"', "\"\""))
            } else {
                path.into()
            })
        ),
        Format::Gguf => format!("llama-cli --model {}{reasoning}", for_shell(path)),
    }
}

/// What follows the lines of a whole GGUF model.
pub fn for_ollama(path: &str, is_suited: bool, has_template: bool) -> String {
    let name = short_name(path);
    if is_suited && !has_template {
        format!(
            "\n# For Ollama, first add a TEMPLATE to {}: the model's own could not be translated.",
            json!(modelfile_of(path))
        )
    } else if is_suited {
        format!("\nollama create {name} --file {}\nollama run {name}", for_shell(&modelfile_of(path)))
    } else {
        "\n# Ollama would misread its prompts: it assumes Qwen's own tokenizer for a model of this layout.".into()
    }
}

/// A name that Ollama and vLLM take.
fn short_name(path: &str) -> String {
    let file = file_name(path);
    let words = file.trim_end_matches(".gguf").split(|c: char| !c.is_ascii_alphanumeric());
    let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").to_lowercase();
    name.truncate(80);
    if name.is_empty() { "uopsd".into() } else { name }
}
