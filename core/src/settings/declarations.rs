//! Settings by name and as text, for a form.

use super::Settings;
use anyhow::{Context, Result, anyhow};
use clap::{Arg, ArgAction, Command, FromArgMatches};
use std::{error::Error, sync::LazyLock};
use toml::Value;

#[derive(Clone, Debug)]
pub struct Declaration {
    pub key: String,
    pub help: String,
    /// The group that it belongs to.
    pub heading: String,
    pub input: Input,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// `true` or `false`.
    Switch,
    Choice(Vec<String>),
    /// A value on each line.
    List,
    Text,
}

impl Declaration {
    fn of(flag: &Arg) -> Self {
        let choices: Vec<String> = flag.get_possible_values().iter().map(|value| value.get_name().into()).collect();
        Self {
            key: flag.get_id().to_string(),
            help: flag.get_help().expect("every setting has help").to_string(),
            heading: flag.get_help_heading().expect("every setting has a group").into(),
            input: match flag.get_action() {
                ArgAction::SetTrue => Input::Switch,
                ArgAction::Append => Input::List,
                _ if choices.is_empty() => Input::Text,
                _ => Input::Choice(choices),
            },
        }
    }

    /// The arguments that give it the value `text`. The `=` keeps a value that starts with a dash a value.
    fn flags(&self, text: &str) -> Vec<String> {
        let values = if self.input == Input::List { text.lines().collect() } else { vec![text] };
        let values = values.into_iter().filter(|value| !value.trim().is_empty());
        values.map(|value| format!("--{}={value}", self.key.replace('_', "-"))).collect()
    }
}

impl Settings {
    /// In the order of the help.
    pub fn declarations() -> &'static [Declaration] {
        static ALL: LazyLock<Vec<Declaration>> =
            LazyLock::new(|| Settings::declared().get_arguments().map(Declaration::of).collect());
        &ALL
    }

    pub(super) fn table(&self) -> toml::Table {
        toml::Table::try_from(self).expect("checked settings are flat TOML")
    }

    /// Each setting's value as [`Self::with_value`] takes it, in the order of the declarations; empty if it is unset.
    pub fn texts(&self) -> Vec<String> {
        fn text_of(value: &Value) -> String {
            match value {
                Value::String(text) => text.clone(),
                Value::Float(number) => format!("{number:?}"),
                Value::Array(values) => {
                    let separator = if values.iter().all(Value::is_str) { "\n" } else { "," };
                    values.iter().map(text_of).collect::<Vec<_>>().join(separator)
                }
                other => other.to_string(),
            }
        }
        let table = self.table();
        Self::declarations().iter().map(|declared| table.get(&declared.key).map(text_of).unwrap_or_default()).collect()
    }

    /// Sets one setting from text; an empty text unsets it. Ranges are left to [`Self::mistakes`].
    pub fn with_value(&self, key: &str, text: &str) -> Result<Self> {
        let declaration = Self::declarations().iter().find(|declaration| declaration.key == key);
        let flags = declaration.with_context(|| format!("there is no setting `{key}`"))?.flags(text);
        if flags.is_empty() {
            let mut table = self.table();
            match table.get_mut(key) {
                Some(Value::Array(values)) => values.clear(),
                _ => drop(table.remove(key)),
            }
            return table.try_into().ok().with_context(|| format!("`{key}` needs a value"));
        }
        let command = self.add_flags(Command::new("settings").no_binary_name(true), |_| true);
        let matches = command.try_get_matches_from(flags).map_err(|error| {
            anyhow!("`{key}` cannot be `{text}`{}", error.source().map_or(String::new(), |cause| format!(": {cause}")))
        })?;
        let mut changed = self.clone();
        changed.update_from_arg_matches(&matches)?;
        toml::Table::try_from(&changed).ok().with_context(|| format!("`{key}` is too large"))?;
        Ok(changed)
    }

    /// The flags that turn `base` into these settings. No flag can unset a setting.
    pub fn flags_from(&self, base: &Self) -> Vec<String> {
        let pairs = Self::declarations().iter().zip(self.texts()).zip(base.texts());
        let changed = pairs.filter(|((_, text), base_text)| text != base_text);
        changed.flat_map(|((declaration, text), _)| declaration.flags(&text)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::{PerFile, Preset};

    fn unusual() -> Settings {
        Settings {
            eval_problems: vec!["a b.csv".into(), "-c".into()],
            eval_samples: PerFile::Each(vec![12, 4]),
            memory: Some("6GiB".parse().unwrap()),
            student_prompt: "--\n{problem}".into(),
            ..Preset::PaperThinking.settings()
        }
    }

    #[test]
    fn texts_read_back_in_both_directions() {
        for (from, to) in [(Settings::default(), unusual()), (unusual(), Settings::default())] {
            let values = Settings::declarations().iter().zip(to.texts());
            let read =
                values.fold(from, |settings, (declared, text)| settings.with_value(&declared.key, &text).unwrap());
            assert_eq!(read, to);
        }
    }

    #[test]
    fn the_flags_rebuild_the_settings() {
        let base = Settings::default();
        let command = base.add_flags(Command::new("test").no_binary_name(true), |_| true);
        assert_eq!(base.flags_from(&base), [""; 0]);
        assert_eq!(base.clone().with_flags(&command.get_matches_from(unusual().flags_from(&base))).unwrap(), unusual());
    }

    #[test]
    fn a_bad_text_names_its_setting() {
        for (key, text) in [("steps", "many"), ("steps", ""), ("method", "ppo"), ("seed", "18446744073709551615")] {
            assert!(Settings::default().with_value(key, text).unwrap_err().to_string().contains(key));
        }
    }
}
