//! WGSL's types in C++.

use anyhow::{Result, bail};
use naga::{ArraySize, CooperativeRole, CooperativeSize, Module, Scalar, TypeInner};

pub fn scalar_name(scalar: Scalar) -> Result<&'static str> {
    Ok(match scalar {
        Scalar::F16 => "f16",
        Scalar::F32 => "f32",
        Scalar::U32 => "u32",
        Scalar::I32 => "i32",
        Scalar::BOOL => "bool",
        other => bail!("the type {other:?} is not supported"),
    })
}

pub fn type_name(module: &Module, inner: &TypeInner) -> Result<String> {
    Ok(match *inner {
        TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => scalar_name(scalar)?.into(),
        TypeInner::Vector { size, scalar } => format!("Vec<{}, {}>", scalar_name(scalar)?, size as u8),
        TypeInner::Array { base, size: ArraySize::Constant(count), .. } => {
            format!("Array<{}, {count}>", type_name(module, &module.types[base].inner)?)
        }
        TypeInner::Pointer { base, .. } => format!("{}&", type_name(module, &module.types[base].inner)?),
        TypeInner::Struct { .. } => {
            let (handle, _) =
                module.types.iter().find(|(_, ty)| ty.inner == *inner).expect("a struct is one of the module's types");
            format!("Struct{}", handle.index())
        }
        TypeInner::CooperativeMatrix { rows: CooperativeSize::Sixteen, role, .. } => match role {
            CooperativeRole::A => "LeftTile".into(),
            CooperativeRole::B => "RightTile".into(),
            CooperativeRole::C => "SumTile".into(),
        },
        ref other => bail!("the type {other:?} is not supported"),
    })
}

/// Each carries a check that C++ gives it WGSL's size, as buffers hold them.
pub fn struct_definitions(module: &Module) -> Result<String> {
    let mut text = String::new();
    for (handle, ty) in module.types.iter() {
        let TypeInner::Struct { members, span } = &ty.inner else { continue };
        // One that fits a widest load is aligned for it.
        let alignment = if *span == 16 { "alignas(16) " } else { "" };
        text += &format!("struct {alignment}Struct{} {{\n", handle.index());
        for (index, member) in members.iter().enumerate() {
            text += &format!("{} member{index};\n", type_name(module, &module.types[member.ty].inner)?);
        }
        text += "};\n";
        if members.iter().all(|member| member.binding.is_none()) {
            text += &format!(
                "static_assert(sizeof(Struct{}) == {span}, \"WGSL lays this struct out differently\");\n",
                handle.index()
            );
        }
    }
    Ok(text)
}
