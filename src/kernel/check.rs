//! Comparing what a kernel computes with what it should.

use super::{Engine, Kernel, Size, TooLarge, Variant};
use anyhow::{Result, ensure};
use uopsd_core::settings::KernelFamily;

/// An entry may be off by `relative` of the largest in its row, plus `absolute`.
pub struct Tolerance {
    pub relative: f32,
    pub absolute: f32,
}

impl Engine {
    /// Compares a variant with the plain form. False if it is too large for the device to run.
    pub fn check(&self, kernel: &dyn Kernel, variant: Variant, size: Size) -> Result<bool> {
        self.check_against(&Engine::plain(), kernel, variant, size)
    }

    pub(super) fn check_against(
        &self,
        oracle: &Engine,
        kernel: &dyn Kernel,
        variant: Variant,
        size: Size,
    ) -> Result<bool> {
        let mut tolerance = kernel.tolerance();
        if variant.family == KernelFamily::Cooperative {
            tolerance.relative = 1e-2;
        }
        match self.forcing(kernel, variant).compare(oracle, kernel, size, tolerance) {
            Err(error) if error.is::<TooLarge>() => Ok(false),
            compared => compared.map(|()| true),
        }
    }

    /// Fails at the first entry in which this engine's results differ from the oracle's.
    pub fn compare(&self, oracle: &Engine, kernel: &dyn Kernel, size: Size, tolerance: Tolerance) -> Result<()> {
        let [results, expected] = [self, oracle].map(|engine| kernel.exercise(engine, size)?(engine));
        for (index, (result, expected)) in results?.iter().zip(expected?).enumerate() {
            ensure!(result.dims() == expected.dims(), "result {index} has the wrong shape");
            let (values, expected_values, width) =
                (self.device().read(result)?, oracle.device().read(&expected)?, result.dims()[1]);
            for (row, (values, expected)) in values.chunks(width).zip(expected_values.chunks(width)).enumerate() {
                let largest = expected.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
                let allowed = tolerance.relative * largest + tolerance.absolute;
                for (column, (value, expected)) in values.iter().zip(expected).enumerate() {
                    ensure!(
                        (value - expected).abs() <= allowed,
                        "result {index} is {value} at ({row}, {column}), not {expected}"
                    );
                }
            }
        }
        Ok(())
    }
}
