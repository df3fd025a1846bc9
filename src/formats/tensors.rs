//! Safetensors files, read row by row. Only the rows in use are mapped into memory.

use super::files;
use crate::model::config::ModelConfig;
use crate::ops::weight::fill_randomly;
use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use half::{bf16, f16};
use memmap2::{Mmap, MmapOptions};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::{cell::RefCell, fs::File, io::Read, ops::Range};

pub const EMBEDDING: &str = "model.embed_tokens";
pub const HEAD: &str = "lm_head";

/// The list of tensors at the start of a file. Qwen3-32B's, in one file, would have 80 KiB.
const LARGEST_HEADER: ByteSize = ByteSize::mib(4);
/// About this many entries make a block.
const BLOCK_ENTRIES: usize = 1 << 21;

pub struct TensorFiles {
    /// None for random weights.
    files: Option<Vec<File>>,
    /// Each tensor's file, and its place in that.
    tensors: BTreeMap<String, (usize, TensorInfo)>,
    used: RefCell<BTreeSet<String>>,
}

/// A tensor's rows. A vector is one row.
pub enum Rows {
    Stored { bytes: Mmap, dtype: Dtype, width: usize },
    Random { seed: u64, width: usize },
    Ones { width: usize },
}

impl TensorFiles {
    pub fn random() -> Self {
        Self { files: None, tensors: BTreeMap::new(), used: RefCell::default() }
    }

    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let (mut files, mut tensors) = (Vec::new(), BTreeMap::new());
        for path in paths {
            let (file, data_start, header) = open_file(path)?;
            for (name, info) in header.tensors() {
                ensure!(!tensors.contains_key(&name), "{} holds the tensor {name} a second time", path.display());
                let data_offsets = (data_start + info.data_offsets.0, data_start + info.data_offsets.1);
                tensors.insert(name, (files.len(), TensorInfo { data_offsets, ..info.clone() }));
            }
            files.push(file);
        }
        Ok(Self { files: Some(files), tensors, used: RefCell::default() })
    }

    /// A tied model may store the head again. Where that copy differs, transformers uses it.
    pub fn has_own_head(&self, config: &ModelConfig) -> Result<bool> {
        let [embedding, head] = [EMBEDDING, HEAD].map(|name| format!("{name}.weight"));
        if !config.tied_head || !self.tensors.contains_key(&head) {
            return Ok(!config.tied_head);
        }
        let shape = [config.vocabulary, config.hidden];
        for block in blocks(&shape, 1) {
            let (left, right) = (self.block(&embedding, &shape, &block)?, self.block(&head, &shape, &block)?);
            if (0..block.len()).any(|row| left.bytes(row) != right.bytes(row)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn rows(&self, name: &str, shape: &[usize]) -> Result<Rows> {
        self.block(name, shape, &(0..row_count(shape)))
    }

    /// Some of a tensor's rows, numbered from 0.
    pub fn block(&self, name: &str, shape: &[usize], rows: &Range<usize>) -> Result<Rows> {
        let width = shape[shape.len() - 1];
        let Some(files) = &self.files else {
            let seed = BuildHasherDefault::<DefaultHasher>::new().hash_one(name);
            return Ok(if shape.len() == 1 { Rows::Ones { width } } else { Rows::Random { seed, width } });
        };
        let (file, info) = self.find(name, shape)?;
        let row_bytes = width * info.dtype.bitsize() / 8;
        let mut range = MmapOptions::new();
        range.offset((info.data_offsets.0 + rows.start * row_bytes) as u64).len(rows.len() * row_bytes);
        // SAFETY: nothing here writes to the file, and other programs replace model files rather than edit them.
        let bytes = unsafe { range.map(&files[*file]) }.with_context(|| format!("cannot read the tensor {name}"))?;
        Ok(Rows::Stored { bytes, dtype: info.dtype, width })
    }

    /// Checks that a tensor is there with this shape, and counts it as used.
    pub fn find(&self, name: &str, shape: &[usize]) -> Result<&(usize, TensorInfo)> {
        let found @ (_, info) = self.tensors.get(name).with_context(|| format!("the tensor {name} is missing"))?;
        ensure!(
            info.shape == shape,
            "the tensor {name} has the shape {:?}, but the config needs {shape:?}",
            info.shape
        );
        let is_float = [Dtype::BF16, Dtype::F16, Dtype::F32].contains(&info.dtype);
        ensure!(is_float, "the tensor {name} is {}; only BF16, F16 and F32 are supported", info.dtype);
        self.used.borrow_mut().insert(name.into());
        Ok(found)
    }

    /// The whole of a small tensor, unrounded.
    pub fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let rows = self.rows(name, shape)?;
        let values: Vec<f32> = (0..row_count(shape)).flat_map(|row| rows.floats(row)).collect();
        check_finite(name, values.iter().all(|value| value.is_finite()))?;
        Ok(values)
    }

    /// A tensor that nothing read stands for arithmetic that would be left out.
    pub fn check_all_used(&self) -> Result<()> {
        let used = self.used.borrow();
        match self.tensors.keys().find(|name| !used.contains(*name) && !name.ends_with("rotary_emb.inv_freq")) {
            Some(name) => bail!("the tensor {name} has no place in the model that the config describes"),
            None => Ok(()),
        }
    }
}

/// The file, where its tensors start, and their list.
fn open_file(path: &Path) -> Result<(File, usize, Metadata)> {
    let (size, name) = (files::size_of(path)?, path.display());
    let mut file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let cut_short = || format!("{name} is cut short, at {size} bytes; delete it and download it again");
    let mut start = [0; size_of::<u64>()];
    file.read_exact(&mut start).with_context(cut_short)?;
    ensure!(&start != b"version ", "{name} is a Git LFS pointer, not the weights; run `git lfs pull`");
    let header_bytes = u64::from_le_bytes(start);
    ensure!(header_bytes <= LARGEST_HEADER.0, "{name} is no safetensors file, or its header is over {LARGEST_HEADER}");
    let mut header = vec![0; header_bytes as usize];
    file.read_exact(&mut header).with_context(cut_short)?;
    let data_start = start.len() + header.len();
    let header: Metadata = serde_json::from_slice(&header).with_context(|| format!("{name} has a broken header"))?;
    let expected = header.data_len().saturating_add(data_start) as u64;
    ensure!(size >= expected, cut_short());
    ensure!(size == expected, "{name} has {size} bytes, but its header describes {expected}");
    Ok((file, data_start, header))
}

fn row_count(shape: &[usize]) -> usize {
    shape[..shape.len() - 1].iter().product()
}

/// Cuts a tensor's rows into ranges of a few megabytes, each starting at a multiple of `group`.
pub fn blocks(shape: &[usize], group: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let (rows, step) = (row_count(shape), BLOCK_ENTRIES.div_ceil(shape[shape.len() - 1]).next_multiple_of(group));
    (0..rows).step_by(step).map(move |start| start..rows.min(start + step))
}

pub fn check_finite(name: &str, is_finite: bool) -> Result<()> {
    ensure!(is_finite, "the tensor {name} holds values that are not numbers");
    Ok(())
}

impl Rows {
    pub fn floats(&self, row: usize) -> Vec<f32> {
        let Self::Stored { dtype, .. } = self else { return self.rounded(row).into_iter().map(bf16::to_f32).collect() };
        let bytes = self.bytes(row);
        match dtype {
            Dtype::F32 => bytemuck::pod_collect_to_vec(bytes),
            Dtype::F16 => bytes.as_chunks().0.iter().map(|&pair| f16::from_le_bytes(pair).to_f32()).collect(),
            _ => bytes.as_chunks().0.iter().map(|&pair| bf16::from_le_bytes(pair).to_f32()).collect(),
        }
    }

    pub fn rounded(&self, row: usize) -> Vec<bf16> {
        match *self {
            Self::Stored { dtype: Dtype::BF16, .. } => bytemuck::pod_collect_to_vec(self.bytes(row)),
            Self::Stored { .. } => self.floats(row).into_iter().map(bf16::from_f32).collect(),
            Self::Ones { width } => vec![bf16::ONE; width],
            Self::Random { seed, width } => {
                let mut values = vec![bf16::ZERO; width];
                fill_randomly(seed ^ row as u64, 0.035, &mut values);
                values
            }
        }
    }

    fn bytes(&self, row: usize) -> &[u8] {
        let Self::Stored { bytes, dtype, width } = self else { unreachable!("only stored rows have bytes") };
        let row_bytes = width * dtype.bitsize() / 8;
        &bytes[row * row_bytes..][..row_bytes]
    }
}
