//! Tensors on the CPU.

use burn::backend::Flex;
use burn::tensor::{Device, Tensor, TensorData};
use std::ops::Deref;

pub fn host_tensor(values: Vec<f32>, shape: [usize; 2]) -> Tensor<2> {
    Tensor::from_data(TensorData::new(values, shape), &Device::flex())
}

pub fn host_values(tensor: &Tensor<2>) -> Vec<f32> {
    tensor.try_to_vec_as().expect("a tensor on the CPU can be read")
}

/// A tensor's entries, row by row. They are copied only if they are not stored so.
pub struct HostView(burn::backend::tensor::FloatTensor<Flex>);

impl HostView {
    pub fn of(tensor: &Tensor<2>) -> Self {
        let primitive = tensor.clone().try_into_primitive::<Flex>().expect("the tensor is on the CPU");
        Self(primitive.to_contiguous())
    }
}

impl Deref for HostView {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.0.storage()
    }
}
