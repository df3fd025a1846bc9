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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum KvCacheChoice {
    Auto,
    F16,
    Int8,
}

/// How many tokens speculative decoding drafts for each sequence and step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "toml::Value")]
pub enum SpeculativeTokens {
    /// As many as the device's spare arithmetic pays for.
    Auto,
    UpTo(usize),
}

impl SpeculativeTokens {
    const MOST: usize = 7;

    pub fn most(self) -> usize {
        match self {
            Self::Auto => Self::MOST,
            Self::UpTo(count) => count.min(Self::MOST),
        }
    }
}

impl std::str::FromStr for SpeculativeTokens {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(count @ 0..=Self::MOST) => Ok(Self::UpTo(count)),
            _ if text == "auto" => Ok(Self::Auto),
            _ => Err(format!("give auto, or a number from 0 to {}", Self::MOST)),
        }
    }
}

impl TryFrom<toml::Value> for SpeculativeTokens {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        value.as_str().map_or(value.to_string(), str::to_owned).parse()
    }
}

impl From<SpeculativeTokens> for toml::Value {
    fn from(tokens: SpeculativeTokens) -> Self {
        match tokens {
            SpeculativeTokens::Auto => "auto".into(),
            SpeculativeTokens::UpTo(count) => (count as i64).into(),
        }
    }
}

/// `auto` times every variant. Any other value uses that family for the ops that have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum KernelFamily {
    Auto,
    Direct,
    Tiled,
    Subgroup,
    // Stored runs may name `library`, which was CUDA's way to the tensor cores.
    #[serde(alias = "library")]
    #[value(alias = "library")]
    Cooperative,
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
