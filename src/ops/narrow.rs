//! Rounding a matrix to 16 bits, for the variants that take it so. Their checks cover it.

use crate::kernel::{Choice, Engine, Launch, params};
use anyhow::Result;
use cubecl::server::Handle;

pub(super) struct Narrowing {
    /// A buffer of f32, or those of a shard of int8 weights.
    pub source: Vec<Handle>,
    pub is_weight: bool,
    pub shape: [usize; 2],
    /// The source's width, and the first column that is taken.
    pub stride: usize,
    pub offset: usize,
    /// Otherwise to bf16.
    pub to_f16: bool,
}

impl Narrowing {
    /// `choice` is that of the kernel that will read it.
    pub fn launch(self, engine: &Engine, choice: Choice) -> Result<Handle> {
        let Self { source, is_weight, shape: [rows, width], stride, offset, to_f16 } = self;
        let out = engine.scratch(2 * rows * width);
        let launch = Launch {
            shader: "narrow",
            constants: vec![("packed", is_weight.into()), ("int8", is_weight.into()), ("to_f16", to_f16.into())],
            groups: (rows * width / 8).div_ceil(choice.variant.lanes),
            buffers: [source, vec![out.clone()]].concat(),
            params: params! { rows, octets: width / 8, source_stride: stride / 8, source_offset: offset / 8 },
            flops: 0,
            bytes: if is_weight { 3 } else { 6 } * rows * width,
        };
        engine.launch(choice, launch).map(|()| out)
    }
}
