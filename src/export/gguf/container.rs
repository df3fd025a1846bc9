//! The GGUF file format, version 3: typed keys, a list of tensors, and then their data.

use crate::export::precision::{Precision, size_in};
use anyhow::Result;
use std::io::{Read, Write};
use std::{fs::File, path::Path};

/// Each tensor's data starts at a multiple of this.
pub const ALIGNMENT: usize = 32;
const MAGIC: &[u8] = b"GGUF\x03\0\0\0";
/// Our first key holds the file's size, which tells an export from a file that another tool made of one.
const SIZE_KEY: &str = "uopsd.file_size";

/// Keys and their values, encoded.
#[derive(Clone, Default)]
pub struct Keys {
    count: u64,
    bytes: Vec<u8>,
}

pub struct TensorEntry {
    pub name: String,
    /// Rows first, as in a checkpoint.
    pub shape: Vec<usize>,
    pub precision: Precision,
}

pub trait Field {
    const TYPE: u32;
    fn put(&self, out: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($number:ty = $code:literal),*) => {$(
        impl Field for $number {
            const TYPE: u32 = $code;
            fn put(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }
        }
    )*};
}
numbers!(u32 = 4, i32 = 5, f32 = 6, u64 = 10);

impl Field for bool {
    const TYPE: u32 = 7;
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
}

impl Field for &str {
    const TYPE: u32 = 8;
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        out.extend(self.as_bytes());
    }
}

impl<T: Field> Field for Vec<T> {
    const TYPE: u32 = 9;
    fn put(&self, out: &mut Vec<u8>) {
        T::TYPE.put(out);
        (self.len() as u64).put(out);
        self.iter().for_each(|item| item.put(out));
    }
}

impl Keys {
    pub fn add<T: Field>(&mut self, key: &str, value: T) {
        self.count += 1;
        key.put(&mut self.bytes);
        T::TYPE.put(&mut self.bytes);
        value.put(&mut self.bytes);
    }
}

/// Writes all that comes before the data. The tensors must follow in this order, each padded to `ALIGNMENT`.
pub fn write_header(out: &mut impl Write, keys: &Keys, tensors: &[TensorEntry]) -> Result<()> {
    let (mut list, mut data_bytes) = (Vec::new(), 0);
    for TensorEntry { name, shape, precision } in tensors {
        name.as_str().put(&mut list);
        (shape.len() as u32).put(&mut list);
        shape.iter().rev().for_each(|&size| (size as u64).put(&mut list));
        let code: u32 = match precision {
            Precision::Auto | Precision::F32 => 0,
            Precision::F16 => 1,
            Precision::Q8_0 => 8,
            Precision::Bf16 => 30,
        };
        code.put(&mut list);
        (data_bytes as u64).put(&mut list);
        data_bytes += size_in(*precision, shape.iter().product()).next_multiple_of(ALIGNMENT);
    }
    let mut start = MAGIC.to_vec();
    [tensors.len() as u64, keys.count + 1].iter().for_each(|count| count.put(&mut start));
    let unpadded = start.len() + size_key(0).len() + keys.bytes.len() + list.len();
    let header_bytes = unpadded.next_multiple_of(ALIGNMENT);
    let (size, padding) = (size_key((header_bytes + data_bytes) as u64), vec![0; header_bytes - unpadded]);
    Ok([&start, &size, &keys.bytes, &list, &padding].into_iter().try_for_each(|part| out.write_all(part))?)
}

pub fn is_export(path: &Path) -> Option<bool> {
    let key = size_key(crate::formats::files::size_of(path).ok()?);
    let mut start = vec![0; MAGIC.len() + 2 * size_of::<u64>() + key.len()];
    File::open(path).ok()?.read_exact(&mut start).ok()?;
    Some(start.starts_with(MAGIC) && start.ends_with(&key))
}

fn size_key(size: u64) -> Vec<u8> {
    let mut key = Keys::default();
    key.add(SIZE_KEY, size);
    key.bytes
}
