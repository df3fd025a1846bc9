//! Rounding a matrix to f16, for cooperative attention. Its checks cover this.

use crate::device::handle_of;
use crate::kernel::{Choice, Engine, Launch, params};
use anyhow::Result;
use burn::tensor::Tensor;
use cubecl::server::Handle;

/// `choice` is that of the kernel that will read it.
pub(super) fn narrow(engine: &Engine, choice: Choice, x: &Tensor<2>) -> Result<Handle> {
    let entries: usize = x.dims().iter().product();
    let out = engine.scratch(2 * entries);
    let launch = Launch {
        shader: "narrow",
        constants: Vec::new(),
        groups: (entries / 8).div_ceil(choice.variant.lanes),
        buffers: vec![handle_of(x), out.clone()],
        params: params! { octets: entries / 8 },
        flops: 0,
        bytes: 6 * entries,
    };
    engine.launch(choice, launch).map(|()| out)
}
