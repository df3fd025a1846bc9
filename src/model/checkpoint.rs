//! Safetensors files, mapped into memory and read row by row.

use crate::ops::weight::fill_randomly;
use anyhow::{Context, Result, bail, ensure};
use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors, tensor::TensorInfo};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::{cell::RefCell, fs::File, path::PathBuf};

pub struct Checkpoint {
    /// None for random weights.
    files: Option<Vec<Mmap>>,
    /// Each tensor's file, and its place in that.
    tensors: BTreeMap<String, (usize, TensorInfo)>,
    used: RefCell<BTreeSet<String>>,
}

/// A tensor's rows. A vector is one row.
#[derive(PartialEq)]
pub enum Rows<'a> {
    Stored { bytes: &'a [u8], dtype: Dtype, width: usize },
    Random { seed: u64, width: usize },
    Ones { width: usize },
}

impl Checkpoint {
    pub fn random() -> Self {
        Self { files: None, tensors: BTreeMap::new(), used: RefCell::default() }
    }

    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let (mut files, mut tensors) = (Vec::new(), BTreeMap::new());
        for path in paths {
            // SAFETY: nothing here writes to the file, and other programs replace model files rather than edit them.
            let file = File::open(path)
                .and_then(|file| unsafe { Mmap::map(&file) })
                .with_context(|| format!("cannot read {}", path.display()))?;
            let (header_bytes, header) = SafeTensors::read_metadata(&file)
                .with_context(|| format!("{} is cut short or is no safetensors file", path.display()))?;
            let data_start = size_of::<u64>() + header_bytes;
            for (name, info) in header.tensors() {
                let data_offsets = (data_start + info.data_offsets.0, data_start + info.data_offsets.1);
                tensors.insert(name, (files.len(), TensorInfo { data_offsets, ..info.clone() }));
            }
            files.push(file);
        }
        Ok(Self { files: Some(files), tensors, used: RefCell::default() })
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    pub fn rows(&self, name: &str, shape: &[usize]) -> Result<Rows<'_>> {
        let width = shape[shape.len() - 1];
        let Some(files) = &self.files else {
            let seed = BuildHasherDefault::<DefaultHasher>::new().hash_one(name);
            return Ok(if shape.len() == 1 { Rows::Ones { width } } else { Rows::Random { seed, width } });
        };
        let (file, info) = self.tensors.get(name).with_context(|| format!("the tensor {name} is missing"))?;
        ensure!(
            info.shape == shape,
            "the tensor {name} has the shape {:?}, but the config needs {shape:?}",
            info.shape
        );
        let is_float = [Dtype::BF16, Dtype::F16, Dtype::F32].contains(&info.dtype);
        ensure!(is_float, "the tensor {name} is {}; only BF16, F16 and F32 are supported", info.dtype);
        self.used.borrow_mut().insert(name.into());
        Ok(Rows::Stored { bytes: &files[*file][info.data_offsets.0..info.data_offsets.1], dtype: info.dtype, width })
    }

    /// The whole of a small tensor, unrounded.
    pub fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let rows = self.rows(name, shape)?;
        let values: Vec<f32> =
            (0..shape[..shape.len() - 1].iter().product()).flat_map(|row| rows.floats(row)).collect();
        ensure!(values.iter().all(|value| value.is_finite()), "the tensor {name} holds values that are not numbers");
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

impl Rows<'_> {
    fn floats(&self, row: usize) -> Vec<f32> {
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
