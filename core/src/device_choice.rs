//! The value of `--device`: an API, and optionally which of its adapters.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Vulkan,
    Metal,
    Dx12,
    Cuda,
    Cpu,
}

impl fmt::Display for Api {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.to_possible_value().expect("no variant is hidden").get_name())
    }
}

/// With no API, the best real GPU or else the CPU. With no index, the API's best adapter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DeviceChoice {
    pub api: Option<Api>,
    pub index: Option<usize>,
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown =
            || format!("`{text}` is no device; use auto, vulkan, metal, dx12, cuda or cpu, optionally with :N");
        let (name, index) = match text.split_once(':') {
            Some((name, index)) => (name, Some(index.parse().map_err(|_| unknown())?)),
            None => (text, None),
        };
        let api = if name == "auto" { None } else { Some(Api::from_str(name, true).map_err(|_| unknown())?) };
        Ok(Self { api, index })
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.api {
            Some(api) => write!(formatter, "{api}")?,
            None => formatter.write_str("auto")?,
        }
        self.index.map_or(Ok(()), |index| write!(formatter, ":{index}"))
    }
}

impl TryFrom<String> for DeviceChoice {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<DeviceChoice> for String {
    fn from(choice: DeviceChoice) -> Self {
        choice.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_as_it_is_written() {
        for text in ["auto", "cpu", "vulkan:1", "dx12", "cuda:0"] {
            assert_eq!(text.parse::<DeviceChoice>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn refuses_other_names() {
        for text in ["gpu", "vulkan:x", "vulkan:-1", ""] {
            assert!(text.parse::<DeviceChoice>().unwrap_err().contains("is no device"));
        }
    }
}
