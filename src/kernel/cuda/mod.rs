//! Lowering a shader from naga's IR to CUDA C++, so that no kernel is written twice.
//!
//! It covers the WGSL that our shaders use, and any other construct is an error. A shader becomes one struct whose
//! members are its buffers and whose methods are its functions; `prelude.h` has WGSL's types and built-ins.

mod expression;
mod statement;
mod types;

use super::Shader;
use anyhow::{Context, Result, bail, ensure};
use naga::valid::FunctionInfo;
use naga::{AddressSpace, Binding, BuiltIn, Expression, Function, Handle, Module, TypeInner};
use std::collections::BTreeSet;
use types::{struct_definitions, type_name};

pub const ENTRY_POINT: &str = "run_shader";
/// Part of the source of a shader that has cooperative matrices.
pub const COOPERATIVE_PRELUDE: &str = include_str!("cooperative.h");
const WARP: u32 = 32;

pub fn lower(shader: &Shader) -> Result<String> {
    lower_module(shader).with_context(|| format!("cannot lower the shader {} to CUDA", shader.name))
}

fn lower_module(shader: &Shader) -> Result<String> {
    let (module, entry) = (&shader.module, &shader.module.entry_points[0]);
    ensure!(entry.workgroup_size[1..] == [1, 1], "workgroups must be one-dimensional");
    let (mut shared, mut buffers) = (String::new(), Vec::new());
    for (handle, global) in module.global_variables.iter() {
        let (name, inner) = (format!("global{}", handle.index()), &module.types[global.ty].inner);
        match (global.space, &global.binding) {
            (AddressSpace::WorkGroup, _) => {
                shared += &format!("alignas(16) __shared__ {} {name};\n", type_name(module, inner)?)
            }
            (AddressSpace::Storage { .. }, Some(binding)) => {
                let element = if let TypeInner::Array { base, size: naga::ArraySize::Dynamic, .. } = inner {
                    &module.types[*base].inner
                } else {
                    inner
                };
                buffers.push((binding.binding, format!("{}* {name}", type_name(module, element)?), name));
            }
            (space, _) => bail!("variables in {space:?} are not supported"),
        }
    }
    buffers.sort();
    let (declarations, names): (Vec<_>, Vec<_>) =
        buffers.into_iter().map(|(_, declaration, name)| (declaration, name)).unzip();

    let mut methods = String::new();
    for (handle, function) in module.functions.iter() {
        methods +=
            &Body::new(shader, function, &shader.validation[handle]).method(&format!("function{}", handle.index()))?;
    }
    methods += &Body::new(shader, &entry.function, shader.validation.get_entry_point(0)).method("entry")?;
    let arguments =
        entry.function.arguments.iter().map(|argument| built_in(shader, argument.ty, argument.binding.as_ref()));
    let is_cooperative = module.types.iter().any(|(_, ty)| matches!(ty.inner, TypeInner::CooperativeMatrix { .. }));
    Ok(format!(
        "{prelude}\n{cooperative}\n{structs}{shared}\nstruct Shader {{\n{members};\n{methods}}};\n\
         extern \"C\" __global__ void __launch_bounds__({lanes}) {ENTRY_POINT}({parameters}) {{\nShader{{{names}}}.entry({arguments});\n}}\n",
        prelude = include_str!("prelude.h"),
        cooperative = if is_cooperative { COOPERATIVE_PRELUDE } else { "" },
        structs = struct_definitions(module)?,
        members = declarations.join(";\n"),
        lanes = shader.lanes(),
        parameters = declarations.join(", "),
        names = names.join(", "),
        arguments = arguments.collect::<Result<Vec<_>>>()?.join(", "),
    ))
}

/// The value of an entry point's argument.
fn built_in(shader: &Shader, ty: Handle<naga::Type>, binding: Option<&Binding>) -> Result<String> {
    let inner = &shader.module.types[ty].inner;
    Ok(match (binding, inner) {
        (None, TypeInner::Struct { members, .. }) => {
            let values = members.iter().map(|member| built_in(shader, member.ty, member.binding.as_ref()));
            format!("{}{{{}}}", type_name(&shader.module, inner)?, values.collect::<Result<Vec<_>>>()?.join(", "))
        }
        (Some(Binding::BuiltIn(BuiltIn::WorkGroupId)), _) => "Vec<u32, 3>{{blockIdx.x, 0u, 0u}}".into(),
        (Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex)), _) => "threadIdx.x".into(),
        (Some(Binding::BuiltIn(BuiltIn::SubgroupId)), _) => format!("threadIdx.x / {WARP}u"),
        (Some(Binding::BuiltIn(BuiltIn::SubgroupInvocationId)), _) => format!("threadIdx.x % {WARP}u"),
        (Some(Binding::BuiltIn(BuiltIn::NumSubgroups)), _) => format!("{}u", shader.lanes().div_ceil(WARP)),
        (other, _) => bail!("the input {other:?} is not supported"),
    })
}

/// One function as it is being written.
struct Body<'a> {
    module: &'a Module,
    function: &'a Function,
    info: &'a FunctionInfo,
    lanes: u32,
    /// Expressions that have been evaluated into a variable.
    evaluated: BTreeSet<Handle<Expression>>,
    /// Enclosing branches and loops.
    depth: usize,
}

impl<'a> Body<'a> {
    fn new(shader: &'a Shader, function: &'a Function, info: &'a FunctionInfo) -> Self {
        Self { module: &shader.module, function, info, lanes: shader.lanes(), evaluated: BTreeSet::new(), depth: 0 }
    }

    fn method(mut self, name: &str) -> Result<String> {
        let name_of = |ty: Handle<naga::Type>| type_name(self.module, &self.module.types[ty].inner);
        let result = self.function.result.as_ref().map_or(Ok("void".into()), |result| name_of(result.ty))?;
        let parameters = self
            .function
            .arguments
            .iter()
            .enumerate()
            .map(|(index, argument)| Ok(format!("{} argument{index}", name_of(argument.ty)?)));
        let parameters = parameters.collect::<Result<Vec<_>>>()?.join(", ");
        let mut variables = String::new();
        for (handle, local) in self.function.local_variables.iter() {
            let value = local.init.map_or(Ok("{}".into()), |init| self.value(init))?;
            variables += &format!("{} local{} = {value};\n", name_of(local.ty)?, handle.index());
        }
        let statements = self.block(&self.function.body)?;
        // All at the top, as a loop's continuing block sees the values of its body.
        for &handle in &self.evaluated {
            variables += &format!("{} value{};\n", self.type_of(handle)?, handle.index());
        }
        Ok(format!("__device__ __forceinline__ {result} {name}({parameters}) {{\n{variables}{statements}}}\n"))
    }

    fn inner_of(&self, handle: Handle<Expression>) -> &TypeInner {
        self.info[handle].ty.inner_with(&self.module.types)
    }

    fn type_of(&self, handle: Handle<Expression>) -> Result<String> {
        type_name(self.module, self.inner_of(handle))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lower_body(globals: &str, body: &str) -> Result<String> {
        let wgsl = format!(
            "{globals} @group(0) @binding(0) var<storage, read_write> out: array<f32>;
             @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) lane: u32) {{ {body} }}"
        );
        lower(&Shader::parse("test", wgsl).unwrap())
    }

    #[test]
    fn what_is_not_covered_is_an_error() {
        assert!(lower_body("", "out[lane] = exp(out[lane]);").unwrap().contains("exp_of("));
        for (globals, body, cause) in [
            ("", "out[lane] = tanh(out[lane]);", "Tanh"),
            ("", "out[lane] = out[0] % out[1];", "remainder"),
            ("", "out[lane] = f32(arrayLength(&out));", "ArrayLength"),
            ("", "switch (lane) { default: { out[0] = 1.0; } }", "Switch"),
            ("", "out[lane] = (mat2x2f() * vec2f(out[0])).x;", "Matrix"),
            ("", "out[lane] = subgroupMax(out[lane]);", "Max"),
            ("", "if (lane > 3u) { out[lane] = subgroupAdd(out[lane]); }", "every lane"),
            ("var<private> count: f32;", "out[lane] = count;", "Private"),
        ] {
            let error = format!("{:#}", lower_body(globals, body).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
