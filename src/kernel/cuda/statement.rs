//! WGSL's statements in C++.

use super::{Body, WARP};
use anyhow::{Result, bail, ensure};
use naga::{AtomicFunction, Block, CollectiveOperation, Expression, Handle, Statement, SubgroupOperation};

impl Body<'_> {
    pub(super) fn block(&mut self, block: &Block) -> Result<String> {
        block.iter().map(|statement| self.statement(statement)).collect()
    }

    fn nested(&mut self, block: &Block) -> Result<String> {
        self.depth += 1;
        let text = self.block(block);
        self.depth -= 1;
        text
    }

    fn statement(&mut self, statement: &Statement) -> Result<String> {
        Ok(match *statement {
            Statement::Emit(ref range) => {
                let mut text = String::new();
                for handle in range.clone() {
                    if self.inner_of(handle).pointer_space().is_none() {
                        text += &self.assign(Some(handle), self.expression(handle)?);
                    }
                }
                text
            }
            Statement::Block(ref block) => self.block(block)?,
            Statement::If { condition, ref accept, ref reject } => {
                format!(
                    "if ({}) {{\n{}}} else {{\n{}}}\n",
                    self.value(condition)?,
                    self.nested(accept)?,
                    self.nested(reject)?
                )
            }
            // The continuing block goes first, behind a flag, so that `continue` reaches it.
            Statement::Loop { ref body, ref continuing, break_if } => {
                let (body, mut continuing, flag) =
                    (self.nested(body)?, self.nested(continuing)?, format!("again{}", self.depth));
                if let Some(condition) = break_if {
                    continuing += &format!("if ({}) break;\n", self.value(condition)?);
                }
                format!("for (bool {flag} = false;; {flag} = true) {{\nif ({flag}) {{\n{continuing}}}\n{body}}}\n")
            }
            Statement::Break => "break;\n".into(),
            Statement::Continue => "continue;\n".into(),
            Statement::Return { value } => format!("return {};\n", self.values(value)?),
            Statement::ControlBarrier(_) => "__syncthreads();\n".into(),
            Statement::Store { pointer, value } => format!("{} = {};\n", self.value(pointer)?, self.value(value)?),
            Statement::Call { function, ref arguments, result } => self
                .assign(result, format!("function{}({})", function.index(), self.values(arguments.iter().copied())?)),
            Statement::Atomic { pointer, fun: AtomicFunction::Add, value, result } => {
                self.assign(result, format!("atomicAdd(&{}, {})", self.value(pointer)?, self.value(value)?))
            }
            Statement::SubgroupCollectiveOperation {
                op: SubgroupOperation::Add,
                collective_op: CollectiveOperation::Reduce,
                argument,
                result,
            } => {
                // The warp's shuffles name all 32 lanes.
                ensure!(
                    self.depth == 0 && self.lanes.is_multiple_of(WARP),
                    "every lane of a whole warp must reach a subgroup operation"
                );
                self.assign(Some(result), format!("warp_sum({})", self.value(argument)?))
            }
            Statement::CooperativeStore { target, ref data } if data.row_major => {
                format!("store_by_rows({});\n", self.values([target, data.pointer, data.stride])?)
            }
            ref other => bail!("the statement {other:?} is not supported"),
        })
    }

    fn assign(&mut self, result: Option<Handle<Expression>>, value: String) -> String {
        let Some(handle) = result else { return format!("{value};\n") };
        self.evaluated.insert(handle);
        format!("value{} = {value};\n", handle.index())
    }
}
