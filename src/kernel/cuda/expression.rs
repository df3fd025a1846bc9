//! WGSL's expressions in C++. A pointer becomes the place that it points to.

use super::Body;
use super::types::{scalar_name, type_name};
use anyhow::{Result, bail, ensure};
use naga::{
    BinaryOperator, CooperativeRole, Expression, Handle, Literal, MathFunction, Module, ScalarKind, TypeInner,
    UnaryOperator,
};

impl Body<'_> {
    /// The variable that holds an expression, or else the expression itself.
    pub(super) fn value(&self, handle: Handle<Expression>) -> Result<String> {
        if self.evaluated.contains(&handle) { Ok(format!("value{}", handle.index())) } else { self.expression(handle) }
    }

    pub(super) fn values(&self, handles: impl IntoIterator<Item = Handle<Expression>>) -> Result<String> {
        Ok(handles.into_iter().map(|handle| self.value(handle)).collect::<Result<Vec<_>>>()?.join(", "))
    }

    pub(super) fn expression(&self, handle: Handle<Expression>) -> Result<String> {
        Ok(match self.function.expressions[handle] {
            Expression::Literal(value) => literal(value)?,
            Expression::Constant(constant) => global_constant(self.module, self.module.constants[constant].init)?,
            Expression::ZeroValue(_) => format!("{}{{}}", self.type_of(handle)?),
            Expression::FunctionArgument(index) => format!("argument{index}"),
            Expression::LocalVariable(local) => format!("local{}", local.index()),
            Expression::GlobalVariable(global) => {
                let variable = &self.module.global_variables[global];
                let is_open_array = matches!(
                    self.module.types[variable.ty].inner,
                    TypeInner::Array { size: naga::ArraySize::Dynamic, .. }
                );
                let is_pointed_to = variable.binding.is_some() && !is_open_array;
                format!("({}global{})", if is_pointed_to { "*" } else { "" }, global.index())
            }
            Expression::Load { pointer } => self.value(pointer)?,
            Expression::Access { base, index } => format!("{}[{}]", self.value(base)?, self.value(index)?),
            Expression::AccessIndex { base, index } => {
                let pointee = if let TypeInner::Pointer { base, .. } = self.inner_of(base) {
                    &self.module.types[*base].inner
                } else {
                    self.inner_of(base)
                };
                let access = if matches!(pointee, TypeInner::Struct { .. }) {
                    format!(".member{index}")
                } else {
                    format!("[{index}u]")
                };
                self.value(base)? + &access
            }
            Expression::Splat { size, value } => format!("splat<{}>({})", size as u8, self.value(value)?),
            Expression::Swizzle { size, vector, pattern } => {
                let vector = self.value(vector)?;
                let components: Vec<String> = pattern[..size as usize]
                    .iter()
                    .map(|&component| format!("{vector}[{}u]", component as u8))
                    .collect();
                format!("{}{{{{{}}}}}", self.type_of(handle)?, components.join(", "))
            }
            Expression::Compose { ref components, .. } => self.compose(handle, components)?,
            Expression::Unary { op, expr } => {
                let symbol = match op {
                    UnaryOperator::Negate => '-',
                    UnaryOperator::LogicalNot => '!',
                    UnaryOperator::BitwiseNot => '~',
                };
                format!("({symbol}{})", self.value(expr)?)
            }
            Expression::Binary { op, left, right } => self.binary(op, left, right)?,
            Expression::Select { condition, accept, reject } => {
                format!("select_of({})", self.values([reject, accept, condition])?)
            }
            Expression::Math { fun, arg, arg1, arg2, arg3 } => {
                format!("{}_of({})", math_name(fun)?, self.values([Some(arg), arg1, arg2, arg3].into_iter().flatten())?)
            }
            Expression::As { expr, convert, .. } => {
                let Some(scalar) = self.inner_of(handle).scalar() else {
                    bail!("only scalars and vectors can be converted")
                };
                format!(
                    "{}<{}>({})",
                    if convert.is_some() { "convert_to" } else { "bits_as" },
                    scalar_name(scalar)?,
                    self.value(expr)?
                )
            }
            Expression::CooperativeLoad { role, ref data, .. } => {
                let function = match (role, data.row_major) {
                    (CooperativeRole::A, true) => "load_left_by_rows",
                    (CooperativeRole::B, true) => "load_right_by_rows",
                    (CooperativeRole::B, false) => "load_right_by_columns",
                    other => bail!("the cooperative load {other:?} is not supported"),
                };
                format!("{function}({})", self.values([data.pointer, data.stride])?)
            }
            Expression::CooperativeMultiplyAdd { a, b, c } => format!("multiply_add({})", self.values([a, b, c])?),
            ref other => bail!("the expression {other:?} is not supported"),
        })
    }

    fn compose(&self, handle: Handle<Expression>, components: &[Handle<Expression>]) -> Result<String> {
        let mut parts = Vec::new();
        for &component in components {
            let value = self.value(component)?;
            match (self.inner_of(handle), self.inner_of(component)) {
                (TypeInner::Vector { .. }, &TypeInner::Vector { size, .. }) => {
                    parts.extend((0..size as u8).map(|index| format!("{value}[{index}u]")))
                }
                _ => parts.push(value),
            }
        }
        let (name, parts) = (self.type_of(handle)?, parts.join(", "));
        Ok(if matches!(self.inner_of(handle), TypeInner::Struct { .. }) {
            format!("{name}{{{parts}}}")
        } else {
            format!("{name}{{{{{parts}}}}}")
        })
    }

    fn binary(&self, op: BinaryOperator, left: Handle<Expression>, right: Handle<Expression>) -> Result<String> {
        let is_float = self.inner_of(left).scalar_kind() == Some(ScalarKind::Float);
        ensure!(!(is_float && op == BinaryOperator::Modulo), "the remainder of floats is not supported");
        let (left, symbol, right) = (self.value(left)?, naga::back::binary_operation_str(op), self.value(right)?);
        // WGSL shifts by the count modulo 32, where C++ leaves a larger count undefined.
        let is_shift = matches!(op, BinaryOperator::ShiftLeft | BinaryOperator::ShiftRight);
        Ok(if is_shift { format!("({left} {symbol} ({right} & 31u))") } else { format!("({left} {symbol} {right})") })
    }
}

fn literal(value: Literal) -> Result<String> {
    Ok(match value {
        Literal::F32(value) => format!("({value:e}f)"),
        Literal::U32(value) => format!("{value}u"),
        Literal::I32(value) => format!("i32({value})"),
        Literal::Bool(value) => value.to_string(),
        other => bail!("the literal {other:?} is not supported"),
    })
}

fn global_constant(module: &Module, handle: Handle<Expression>) -> Result<String> {
    match module.global_expressions[handle] {
        Expression::Literal(value) => literal(value),
        Expression::Constant(constant) => global_constant(module, module.constants[constant].init),
        Expression::ZeroValue(ty) => Ok(format!("{}{{}}", type_name(module, &module.types[ty].inner)?)),
        ref other => bail!("the constant {other:?} is not supported"),
    }
}

fn math_name(function: MathFunction) -> Result<&'static str> {
    Ok(match function {
        MathFunction::Abs => "abs",
        MathFunction::Clamp => "clamp",
        MathFunction::Dot => "dot",
        MathFunction::Exp => "exp",
        MathFunction::Fma => "fma",
        MathFunction::InverseSqrt => "inverse_sqrt",
        MathFunction::Log => "log",
        MathFunction::Max => "max",
        MathFunction::Min => "min",
        MathFunction::Pack2x16float => "packed_halves",
        MathFunction::Round => "round",
        MathFunction::Unpack2x16float => "unpacked_halves",
        other => bail!("the function {other:?} is not supported"),
    })
}
