//! The settings' own types.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    Uopsd,
    Opsd,
    Sft,
    Grpo,
    Ttrl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ReferenceRule {
    Longest,
    Shortest,
    Random,
    // The majority's answer alone.
    Answer,
    // The controls: the first target itself, another problem's winning solution, and nothing.
    Dissent,
    OtherProblem,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum TargetRule {
    Longest,
    Shortest,
    Random,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum WeightFormat {
    Bf16,
    Int8,
}

/// `auto` times every variant. Any other value uses that family for the ops that have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum KernelFamily {
    Auto,
    Direct,
    Tiled,
    Subgroup,
    Cooperative,
    Library,
}

/// A number of bytes, written with its unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct MemorySize(pub u64);

impl std::str::FromStr for MemorySize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<bytesize::ByteSize>() {
            Ok(size) if text.ends_with(char::is_alphabetic) => Ok(Self(size.0)),
            _ => Err(format!("`{text}` is no size; give a number and a unit, such as 6GiB")),
        }
    }
}

impl TryFrom<String> for MemorySize {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<MemorySize> for String {
    fn from(size: MemorySize) -> Self {
        format!("{} B", size.0)
    }
}

/// A value's name in a config or a flag.
pub fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}

/// One count for all files, or one for each.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or a list with one for each file")]
pub enum PerFile {
    All(usize),
    Each(Vec<usize>),
}

impl PerFile {
    pub fn counts(&self) -> &[usize] {
        match self {
            Self::All(count) => std::slice::from_ref(count),
            Self::Each(counts) => counts,
        }
    }

    /// `file` counts from 0. A file past the list, as the held-out problems are, takes the last count.
    pub fn of(&self, file: usize) -> usize {
        self.counts()[file.min(self.counts().len() - 1)]
    }
}

impl std::str::FromStr for PerFile {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let counts: Vec<usize> = text.split(',').map(|count| count.trim().parse()).collect::<Result<_, _>>()?;
        Ok(if let [count] = counts[..] { Self::All(count) } else { Self::Each(counts) })
    }
}
