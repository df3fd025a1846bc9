//! A folder whose files are the shards of one set.

use super::format::{EXTENSIONS, extension};
use super::table::listed;
use crate::naming::file_name;
use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The shards in `path` in the order of their numbers, or the file itself.
pub fn of(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    in_folder(path).with_context(|| format!("in the folder {}", path.display()))
}

fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let pattern = |pattern| Regex::new(pattern).expect("valid");
    // What tools leave beside data, such as Excel's lock file.
    let is_aside = pattern(r"(?i)^(?:[._]|~\$|readme|licen[sc]e|dataset_(?:infos?|dict)\.json|state\.json)");
    let mut files: Vec<PathBuf> = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.retain(|file| {
        !file.is_dir() && EXTENSIONS.contains(&extension(file).as_str()) && !is_aside.is_match(&file_name(file))
    });
    ensure!(!files.is_empty(), "there is no problem file; choose a file, or the folder that has the shards");

    let formats = Vec::from_iter(BTreeSet::from_iter(files.iter().map(|file| extension(file))));
    ensure!(formats.len() == 1, "the files have several formats ({}); choose one file", listed(&formats));
    let split = pattern(r"(?:^|[^a-z])(train|test|validation|valid|val|dev|eval)(?:[^a-z]|$)");
    let split_of = |file| Some(split.captures(&file_name(file).to_lowercase())?[1].to_owned());
    let splits = Vec::from_iter(BTreeSet::from_iter(files.iter().filter_map(split_of)));
    ensure!(
        splits.len() <= 1,
        "the files are of several splits ({}); choose one file, or give each split a folder",
        listed(&splits)
    );
    let number = pattern("[0-9]+");
    let padded = |number: &Captures| format!("{:0>20}", &number[0]);
    files.sort_by_cached_key(|file| (number.replace_all(&file_name(file), padded).into_owned(), file.clone()));
    Ok(files)
}
