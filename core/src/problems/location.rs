//! Where problems are: in a file, or on the Hugging Face Hub under an address or a short name.

use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    File(PathBuf),
    /// `dataset` is `OWNER/NAME`. Its `files` are the shards of one set.
    Hub {
        dataset: String,
        files: Vec<String>,
    },
}

/// A public set that has a short name.
#[derive(Clone, Copy, Debug)]
pub struct NamedSet {
    pub name: &'static str,
    pub description: &'static str,
    pub dataset: &'static str,
    pub files: &'static [&'static str],
}

pub const NAMED_SETS: &[NamedSet] = &[
    NamedSet {
        name: "gsm8k-train",
        description: "7,473 grade-school word problems, to train on",
        dataset: "openai/gsm8k",
        files: &["main/train-00000-of-00001.parquet"],
    },
    NamedSet {
        name: "gsm8k",
        description: "1,319 grade-school word problems, to evaluate on",
        dataset: "openai/gsm8k",
        files: &["main/test-00000-of-00001.parquet"],
    },
    // MATH's original training split. MATH500 is drawn from its test split, as is part of the 12,000-problem variant.
    NamedSet {
        name: "math-train",
        description: "7,500 competition problems of MATH, to train on",
        dataset: "DigitalLearningGmbH/MATH-lighteval",
        files: &["data/train-00000-of-00001.parquet"],
    },
    NamedSet {
        name: "math500",
        description: "500 competition problems of MATH, to evaluate on",
        dataset: "HuggingFaceH4/MATH-500",
        files: &["test.jsonl"],
    },
    NamedSet {
        name: "aime24",
        description: "The 30 problems of AIME 2024",
        dataset: "HuggingFaceH4/aime_2024",
        files: &["data/train-00000-of-00001.parquet"],
    },
    NamedSet {
        name: "aime25",
        description: "The 30 problems of AIME 2025",
        dataset: "math-ai/aime25",
        files: &["test.jsonl"],
    },
    NamedSet {
        name: "hmmt25",
        description: "30 problems of HMMT February 2025",
        dataset: "MathArena/hmmt_feb_2025",
        files: &["data/train-00000-of-00001.parquet"],
    },
    NamedSet {
        name: "amc23",
        description: "40 problems of AMC 2023",
        dataset: "math-ai/amc23",
        files: &["test-00000-of-00001.parquet"],
    },
    NamedSet {
        name: "openthoughts",
        description: "29,434 problems of OpenThoughts with solutions, the paper's training set",
        dataset: "siyanzhao/Openthoughts_math_30k_opsd",
        files: &["data/train-00000-of-00002.parquet", "data/train-00001-of-00002.parquet"],
    },
];

const ADDRESS: &str = "hf://datasets/OWNER/NAME/FILE";

impl Location {
    /// `name` is a path, `hf://datasets/OWNER/NAME/FILE`, or a short name that no file here has.
    pub fn of(name: &Path) -> Result<Self> {
        let is_file = name.exists() && !name.is_dir();
        let Some(text) = name.to_str().filter(|_| !is_file) else { return Ok(Self::File(name.into())) };
        if let Some(address) = text.strip_prefix("hf://") {
            return Self::on_hub(address).with_context(|| format!("{text} is not of the form {ADDRESS}"));
        }
        ensure!(!text.contains("://"), "{text} cannot be fetched; download it, or give an address like {ADDRESS}");
        if let Some(set) = NAMED_SETS.iter().find(|set| set.name.eq_ignore_ascii_case(text)) {
            return Ok(Self::hub(set.dataset, set.files));
        }
        if !name.exists() && !text.contains(['.', '/', '\\']) {
            let names: Vec<&str> = NAMED_SETS.iter().map(|set| set.name).collect();
            bail!("`{text}` is neither a file nor one of the sets {}", names.join(", "));
        }
        Ok(Self::File(name.into()))
    }

    fn on_hub(address: &str) -> Result<Self> {
        let parts: Vec<&str> = address.split('/').collect();
        let ["datasets", owner, name, _, ..] = parts[..] else { bail!("a part is missing") };
        // The parts become a URL, and a path in the cache.
        for part in &parts {
            let is_plain = !part.contains(|sign: char| sign.is_control() || r"\:*?#%".contains(sign));
            ensure!(is_plain && !["", ".", ".."].contains(part), "`{part}` cannot be one of its parts");
        }
        ensure!(!name.contains('@'), "only the main revision can be read");
        Ok(Self::hub(&format!("{owner}/{name}"), &[&parts[3..].join("/")]))
    }

    fn hub(dataset: &str, files: &[&str]) -> Self {
        let files = files.iter().map(|file| file.to_string()).collect();
        Self::Hub { dataset: dataset.into(), files }
    }
}
