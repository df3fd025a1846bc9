//! Where an export goes. It is written in a hidden folder beside its place and then renamed, and it replaces nothing
//! but an earlier export that is as it was written.

use super::{Format, Request, gguf};
use crate::formats::exported::ExportManifest;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use uopsd_core::run::{EXPORT_MANIFEST, RunFolder, rename};
use xxhash_rust::xxh3::xxh3_64;

/// What file managers leave in a folder that they have shown.
const LITTER: [&str; 3] = [".DS_Store", "Thumbs.db", "desktop.ini"];

pub struct Destination {
    pub path: PathBuf,
    /// The last part of `path`.
    pub name: String,
    pub modelfile: Option<PathBuf>,
    is_folder: bool,
    force: bool,
    stage: PathBuf,
    /// Keeps a second export out of `stage`.
    _lock: File,
}

impl Destination {
    /// `inputs` are the folders that the export reads.
    pub fn claim(request: &Request, inputs: &[&Path]) -> Result<Self> {
        let out = &request.out;
        let path = if out.is_symlink() || out.ends_with("..") { out.canonicalize() } else { std::path::absolute(out) };
        let path: PathBuf = path.with_context(|| format!("cannot write {}", out.display()))?.components().collect();
        if let Ok(existing) = path.canonicalize() {
            let holds = |folder: &Path| folder.canonicalize().is_ok_and(|folder| folder.starts_with(&existing));
            ensure!(
                !inputs.iter().any(|input| holds(input)),
                "{} holds the adapter or its base model; choose another --out",
                out.display()
            );
            ensure!(!holds(Path::new(".")), "{} holds the working directory; name a folder inside it", out.display());
        }
        ensure!(!is_reserved(&path), "{} is where a run keeps files of its own; choose another --out", out.display());
        let name = path.to_str().and(path.file_name()).context("--out must end in a name, and be valid Unicode")?;
        let name = name.to_string_lossy().into_owned();
        let is_folder = matches!(request.format, Format::Peft | Format::Merged);
        let modelfile = (request.format == Format::Gguf).then(|| PathBuf::from(modelfile_of(&path.to_string_lossy())));
        if modelfile.is_some() {
            gguf::check_name(&name)?;
        }
        check_replaceable(&path, modelfile.as_deref(), is_folder, request.force)?;

        let stage = path.with_file_name(format!(".{name}.uopsd-partial"));
        let lock = fs::create_dir_all(&stage).and_then(|()| File::create(stage.join("lock")));
        let lock = lock.with_context(|| format!("cannot write {}", out.display()))?;
        let is_taken = matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock));
        ensure!(!is_taken, "another export is writing {}", out.display());
        let destination = Self { path, name, modelfile, is_folder, force: request.force, stage, _lock: lock };
        // An export that was killed leaves its files.
        if destination.work().exists() {
            fs::remove_dir_all(destination.work())?;
        }
        fs::create_dir_all(if is_folder { destination.staged() } else { destination.work() })?;
        Ok(destination)
    }

    fn work(&self) -> PathBuf {
        self.stage.join("work")
    }

    /// Where the file or the folder's files are to be written.
    pub fn staged(&self) -> PathBuf {
        self.work().join("new")
    }

    /// Adds a file to a folder.
    pub fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        write_file(&self.staged().join(name), |out| Ok(out.write_all(content)?))
    }

    pub fn write_modelfile(&self, body: &str) -> Result<()> {
        write_file(&self.work().join("Modelfile"), |out| Ok(write!(out, "{}\n{body}", signature(body))?))
    }

    /// Moves the export into place, and returns its size.
    pub fn publish(self, manifest: ExportManifest) -> Result<u64> {
        let (new, old) = (self.staged(), self.work().join("old"));
        let bytes = if self.is_folder {
            let manifest =
                ExportManifest { uopsd: env!("CARGO_PKG_VERSION").into(), files: sizes_in(&new)?, ..manifest };
            self.write(EXPORT_MANIFEST, &serde_json::to_vec_pretty(&manifest)?)?;
            manifest.files.values().sum()
        } else {
            fs::metadata(&new)?.len()
        };
        // Writing may have taken minutes.
        check_replaceable(&self.path, self.modelfile.as_deref(), self.is_folder, self.force)?;
        let failure = || format!("cannot write {}", self.path.display());
        // Renaming replaces a file, but not a folder.
        if self.is_folder && self.path.exists() {
            rename(&self.path, &old).with_context(failure)?;
        }
        rename(&new, &self.path).inspect_err(|_| drop(rename(&old, &self.path))).with_context(failure)?;
        if let Some(modelfile) = &self.modelfile {
            rename(&self.work().join("Modelfile"), modelfile).with_context(failure)?;
        }
        Ok(bytes)
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.stage).ok();
    }
}

/// Creates a file, and returns once what `fill` wrote is on the disk.
pub fn write_file<T>(path: &Path, fill: impl FnOnce(&mut BufWriter<File>) -> Result<T>) -> Result<T> {
    let write = || -> Result<T> {
        let mut out = BufWriter::new(File::create(path)?);
        let result = fill(&mut out)?;
        out.into_inner()?.sync_all()?;
        Ok(result)
    };
    write().context("nothing was exported")
}

/// The Modelfile that lies beside a GGUF file.
pub fn modelfile_of(gguf: &str) -> String {
    format!("{}.Modelfile", gguf.strip_suffix(".gguf").unwrap_or(gguf))
}

/// An export there would be taken for a checkpoint, or be in the trainer's way.
fn is_reserved(path: &Path) -> bool {
    path.ancestors().any(|place| {
        let name = place.file_name().unwrap_or_default().to_string_lossy();
        RunFolder::reserves(&name) && place.parent().is_some_and(RunFolder::is_at)
    })
}

fn check_replaceable(path: &Path, modelfile: Option<&Path>, is_folder: bool, force: bool) -> Result<()> {
    let check = |path: &Path, is_export: fn(&Path) -> Option<bool>| {
        if path.symlink_metadata().is_ok() {
            let name = path.display();
            ensure!(
                is_export(path) == Some(true),
                "{name} already exists and is not an unchanged export, so even --force leaves it; choose another --out"
            );
            ensure!(force, "{name} already exists; add --force to replace this earlier export");
        }
        Ok(())
    };
    if is_folder {
        ensure!(!path.is_file(), "{} already exists and is a file, but this format is a folder", path.display());
        let is_empty = sizes_in(path).is_ok_and(|files| files.is_empty());
        return if is_empty { Ok(()) } else { check(path, is_exported_folder) };
    }
    ensure!(
        !path.is_dir(),
        "{} is a folder, but this format is a file; give a name such as model.gguf",
        path.display()
    );
    check(path, gguf::is_export)?;
    modelfile.map_or(Ok(()), |modelfile| check(modelfile, is_exported_modelfile))
}

fn is_exported_folder(path: &Path) -> Option<bool> {
    let (written, mut found) = (ExportManifest::read(path)?.files, sizes_in(path).ok()?);
    found.remove(EXPORT_MANIFEST);
    Some(found.iter().all(|(name, size)| written.get(name) == Some(size)))
}

fn is_exported_modelfile(path: &Path) -> Option<bool> {
    let text = crate::formats::files::read_text(path).ok()?;
    text.split_once('\n').map(|(first, body)| first == signature(body))
}

/// A Modelfile's first line, which shows whether the rest has been edited.
fn signature(body: &str) -> String {
    format!("# Written by uopsd export ({:016x})", xxh3_64(body.as_bytes()))
}

fn sizes_in(folder: &Path) -> Result<BTreeMap<String, u64>> {
    let mut sizes = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        sizes.insert(entry.file_name().to_string_lossy().into_owned(), entry.metadata()?.len());
    }
    sizes.retain(|name, _| !LITTER.contains(&name.as_str()));
    Ok(sizes)
}
