//! Settings as command-line flags that override a base.

use super::Settings;
use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};

impl Settings {
    pub(super) fn declared() -> Command {
        Self::augment_args_for_update(Command::new("settings"))
    }

    /// Adds a flag for every setting, showing these values as the defaults. Those not `shown` are left out of the help.
    pub fn add_flags(&self, command: Command, shown: impl Fn(&str) -> bool) -> Command {
        let defaults = self.table();
        let command = Self::add_flags_without_defaults(command, shown);
        command.mut_args(|flag| match defaults.get(flag.get_id().as_str()) {
            Some(default) => with_default(flag, default),
            None => flag,
        })
    }

    pub fn add_flags_without_defaults(command: Command, shown: impl Fn(&str) -> bool) -> Command {
        command.args(Self::declared().get_arguments().map(|flag| {
            let flag = flag.clone().hide(!shown(flag.get_id().as_str()));
            match flag.get_action() {
                ArgAction::SetTrue => {
                    flag.action(ArgAction::Set).num_args(0..=1).default_missing_value("true").value_name("BOOL")
                }
                _ => flag.allow_negative_numbers(true),
            }
        }))
    }

    /// These settings, overridden by the flags that were given.
    pub fn with_flags(mut self, matches: &ArgMatches) -> Result<Self> {
        self.update_from_arg_matches(matches)?;
        self.check()?;
        Ok(self)
    }

    /// The keys of the settings that were given as flags.
    pub fn given(matches: &ArgMatches) -> Vec<&'static str> {
        let keys = Self::declarations().iter().map(|declaration| declaration.key.as_str());
        keys.filter(|key| matches.value_source(key) == Some(ValueSource::CommandLine)).collect()
    }
}

/// The default goes in the help only: as clap's own default it would override a config file.
fn with_default(flag: Arg, default: &toml::Value) -> Arg {
    let shown = match default {
        toml::Value::String(text) if !text.contains('\n') && !text.is_empty() => text.clone(),
        toml::Value::Integer(_) | toml::Value::Float(_) | toml::Value::Boolean(true) => default.to_string(),
        _ => return flag,
    };
    let help = format!("{} [default: {shown}]", flag.get_help().expect("every setting has help"));
    flag.help(help)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(base: &Settings, line: &str) -> Result<Settings> {
        let command = base.add_flags(Command::new("test").no_binary_name(true), |_| true);
        base.clone().with_flags(&command.try_get_matches_from(line.split_whitespace())?)
    }

    #[test]
    fn flags_override_only_what_they_name() {
        let base = Settings { teacher_thinking: true, eval_problems: vec!["a".into()], ..Settings::demo() };
        assert_eq!(parse(&base, "").unwrap(), base);
        let changed = parse(&base, "--student-thinking --top-k 3 --teacher-thinking false").unwrap();
        assert_eq!(changed, Settings { student_thinking: true, top_k: 3, teacher_thinking: false, ..base });
    }

    #[test]
    fn impossible_values_are_named() {
        for (line, name) in [
            ("--threshold 1.5", "threshold"),
            ("--temperature -1", "temperature"),
            ("--lr nan", "lr"),
            ("--top-p 0", "top_p"),
            ("--rank 0", "rank"),
            ("--student-prompt hello", "{problem}"),
        ] {
            assert!(parse(&Settings::default(), line).unwrap_err().to_string().contains(name), "{line}");
        }
    }
}
