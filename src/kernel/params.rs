//! A shader's parameters, by name and type, so that no launch depends on the order of its `Params` struct.

use super::Shader;
use anyhow::{Context, Result, ensure};
use naga::{Scalar, TypeInner};

/// `params! { rows, quads: width / 4 }`: a value for each field of `Params` but `first_group`.
macro_rules! params {
    ($($name:ident $(: $value:expr)?),* $(,)?) => {
        vec![$((stringify!($name), $crate::kernel::Param::from($crate::kernel::params!(@value $name $($value)?)))),*]
    };
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
}
pub(crate) use params;

pub type Params = Vec<(&'static str, Param)>;

#[derive(Clone, Copy)]
pub struct Param {
    scalar: Scalar,
    bits: u32,
}

impl From<usize> for Param {
    fn from(count: usize) -> Self {
        Self { scalar: Scalar::U32, bits: u32::try_from(count).expect("the memory plan keeps sizes within 32 bits") }
    }
}

impl From<bool> for Param {
    fn from(flag: bool) -> Self {
        usize::from(flag).into()
    }
}

impl From<f32> for Param {
    fn from(value: f32) -> Self {
        Self { scalar: Scalar::F32, bits: value.to_bits() }
    }
}

impl Shader {
    /// The words of its `Params` after `first_group`. A missing, unknown or mistyped parameter is an error.
    pub(super) fn pack(&self, params: &Params) -> Result<Vec<u32>> {
        let declared = self.module.types.iter().find(|(_, declared)| declared.name.as_deref() == Some("Params"));
        let Some(TypeInner::Struct { members, .. }) = declared.map(|(_, declared)| &declared.inner) else {
            unreachable!("every shader binds its parameters")
        };
        ensure!(members.len() == 1 + params.len(), "the shader {} has other parameters", self.name);
        let word_of = |member: &naga::StructMember| {
            let (name, scalar) =
                (member.name.as_deref().unwrap_or_default(), self.module.types[member.ty].inner.scalar());
            let given = params.iter().find(|(given, param)| *given == name && Some(param.scalar) == scalar);
            Ok(given.with_context(|| format!("the shader {} was given no `{name}` of its type", self.name))?.1.bits)
        };
        members[1..].iter().map(word_of).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_go_by_name_and_type() {
        let shader = Shader::parse("test", "struct Params { first_group: u32, rows: u32, scale: f32 }".into()).unwrap();
        let rows = 3_usize;
        assert_eq!(shader.pack(&params! { scale: 1.0_f32, rows }).unwrap(), [3, 1.0_f32.to_bits()]);
        for wrong in [params! { rows }, params! { rows, scale: rows }, params! { rows, scale: 1.0_f32, quads: rows }] {
            assert!(shader.pack(&wrong).is_err());
        }
    }
}
