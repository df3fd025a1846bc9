//! Settings as a flat TOML file.

use super::{Input, KvCacheChoice, Preset, Settings, name_of};
use crate::{placeholders, text};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use std::path::Path;
use toml::Value;

impl Settings {
    /// A preset's settings, overridden by the keys of a file. Without `preset`, the file may name one.
    pub fn from_file(path: &Path, preset: Option<Preset>) -> Result<Self> {
        Self::from_toml(&text::read(path)?, preset).with_context(|| format!("in {}", path.display()))
    }

    /// A run's own settings. Where an earlier release had no such setting, the run goes on as that release ran it.
    pub fn from_run_config(path: &Path) -> Result<Self> {
        let earlier =
            Self { force_answers: false, adaptive_rollouts: false, kv_cache: KvCacheChoice::F16, ..Self::default() };
        let read = || {
            let given: toml::Table = text::read(path)?.parse()?;
            let is_earlier = !given.contains_key("force_answers");
            let mut settings = earlier.overridden_by(given)?;
            for prompt in
                [&mut settings.student_prompt, &mut settings.teacher_prompt].into_iter().filter(|_| is_earlier)
            {
                *prompt = placeholders::without_columns(prompt);
            }
            anyhow::Ok(settings)
        };
        read().with_context(|| format!("in {}", path.display()))
    }

    /// Whether a config gives `key` a value of its own.
    pub fn is_set_in(path: &Path, key: &str) -> bool {
        text::read(path).is_ok_and(|text| text.parse::<toml::Table>().is_ok_and(|given| given.contains_key(key)))
    }

    fn from_toml(text: &str, preset: Option<Preset>) -> Result<Self> {
        let mut given: toml::Table = text.parse()?;
        let named = given.remove("preset").map(|name| {
            let names: Vec<String> = Preset::value_variants().iter().map(name_of).collect();
            anyhow::Ok(Preset::value_variants()[position_among("preset", &name, &names)?])
        });
        preset.or(named.transpose()?).unwrap_or_default().settings().overridden_by(given)
    }

    fn overridden_by(&self, given: toml::Table) -> Result<Self> {
        let mut merged = self.table();
        for (key, value) in given {
            let declarations = Self::declarations().iter();
            let nearest = declarations.min_by_key(|known| strsim::levenshtein(&known.key, &key)).expect("keys");
            ensure!(nearest.key == key, "there is no setting `{key}`; the nearest is `{}`", nearest.key);
            if let Input::Choice(choices) = &nearest.input {
                position_among(&key, &value, choices)?;
            }
            let is_lone_item = nearest.input == Input::List && value.is_str();
            merged.insert(key, if is_lone_item { vec![value].into() } else { value });
        }
        Ok(merged.try_into()?)
    }
}

fn position_among(key: &str, value: &Value, choices: &[String]) -> Result<usize> {
    let given = value.as_str().map_or(value.to_string(), str::to_owned);
    let (position, nearest) =
        choices.iter().enumerate().min_by_key(|(_, choice)| strsim::levenshtein(choice, &given)).expect("choices");
    ensure!(*nearest == given, "`{key}` cannot be `{given}`; the nearest of {} is `{nearest}`", choices.join(", "));
    Ok(position)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_config_reads_back() {
        let settings = Settings { memory: Some("1.5GiB".parse().unwrap()), ..Settings::demo() };
        assert_eq!(Settings::from_toml(&toml::to_string(&settings).unwrap(), None).unwrap(), settings);
    }

    #[test]
    fn a_file_overrides_only_its_keys_of_a_preset() {
        let text = "preset = 'paper'\nalpha = 8\neval_problems = 'a.jsonl'";
        for (given, used) in [(None, Preset::Paper), (Some(Preset::LaptopThinking), Preset::LaptopThinking)] {
            let expected = Settings { alpha: 8.0, eval_problems: vec!["a.jsonl".into()], ..used.settings() };
            assert_eq!(Settings::from_toml(text, given).unwrap(), expected);
        }
    }

    #[test]
    fn an_earlier_run_keeps_its_behaviour() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "student_prompt = '{problem} Reply as {letter}.'").unwrap();
        let settings = Settings::from_run_config(file.path()).unwrap();
        assert_eq!(
            (settings.force_answers, settings.adaptive_rollouts, settings.kv_cache),
            (false, false, KvCacheChoice::F16)
        );
        assert_eq!(placeholders::fill(&settings.student_prompt, |_| "X"), "X Reply as {letter}.");
        std::fs::write(&file, toml::to_string(&settings).unwrap()).unwrap();
        assert_eq!(Settings::from_run_config(file.path()).unwrap(), settings);
    }

    #[test]
    fn mistakes_in_a_file_are_named() {
        let error = |text| Settings::from_toml(text, None).unwrap_err().to_string();
        assert!(error("temprature = 1").contains("nearest is `temperature`"));
        assert!(error("reference = 'other_problem'").ends_with("is `other-problem`"));
        assert!(error("preset = 'papr'").ends_with("is `paper`"));
        assert!(error("steps = 'many'").contains("steps"));
        assert!(error("speculative_tokens = 8").contains("from 0 to 7"));
        assert!(error("memory = '6'").contains("6GiB"));
    }
}
