//! How many targets are trained on at once, and how many layers need gradient checkpointing.

use super::{Shortfall, Sizes};
use serde::Serialize;

/// Beyond these, a larger batch or chunk of the loss is no cheaper for each token.
const MOST_BATCH_TOKENS: usize = 2048;
const LOSS_ROWS: [usize; 3] = [192, 64, 16];

#[derive(Clone, Copy, Debug)]
pub struct UpdateLoad {
    pub targets: usize,
    /// A prompt and a target.
    pub student_tokens: usize,
    pub teacher_tokens: usize,
    pub teacher_has_adapter: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct UpdatePlan {
    pub gradient_bytes: usize,
    pub activation_bytes: usize,
    /// Targets are batched up to this many student tokens, and up to `teacher_tokens`. A longer one goes alone.
    pub batch_tokens: usize,
    pub teacher_tokens: usize,
    /// Rows whose logits exist at once.
    pub loss_rows: usize,
    /// For the longest target.
    pub recomputed_layers: usize,
    #[serde(skip)]
    pub sizes: Sizes,
}

impl UpdatePlan {
    /// How many layers of a batch of `tokens` need no recomputing.
    pub fn kept_layers(&self, tokens: usize) -> usize {
        (0..=self.sizes.layers).rfind(|&kept| self.student_bytes(tokens, kept) <= self.activation_bytes).unwrap_or(0)
    }

    pub(super) fn bytes(&self) -> usize {
        self.gradient_bytes + self.activation_bytes
    }

    /// A recomputed layer reuses the buffers of a kept one that is done. The loss and a layer's gradients take turns.
    fn student_bytes(&self, tokens: usize, kept_layers: usize) -> usize {
        let sizes = &self.sizes;
        let held = kept_layers.max(1) * sizes.tape + sizes.staging + (sizes.layers - kept_layers + 4) * sizes.hidden;
        let loss = self.loss_rows.min(tokens) * (2 * sizes.logits + sizes.head_staging + 5 * sizes.hidden);
        tokens * held + loss.max(tokens * sizes.tape)
    }

    fn teacher_bytes(&self, tokens: usize) -> usize {
        tokens * (self.sizes.passing() + self.sizes.staging + self.sizes.hidden)
    }
}

impl UpdateLoad {
    pub(super) fn longest(&self) -> usize {
        self.teacher_tokens.max(self.student_tokens)
    }

    /// It takes more than `wanted` only if one target needs that.
    pub(super) fn plan(&self, sizes: &Sizes, room: usize, wanted: usize) -> Result<UpdatePlan, Shortfall> {
        if self.longest() > sizes.bindable_tokens() {
            return Err(Shortfall::Binding { tokens: self.longest() });
        }
        let gradient_bytes = sizes.adapter * (1 + usize::from(self.teacher_has_adapter));
        let smallest = |loss_rows| {
            let plan = UpdatePlan {
                gradient_bytes,
                activation_bytes: 0,
                batch_tokens: 0,
                teacher_tokens: 0,
                loss_rows,
                recomputed_layers: 0,
                sizes: *sizes,
            };
            UpdatePlan {
                activation_bytes: plan
                    .teacher_bytes(self.teacher_tokens)
                    .max(plan.student_bytes(self.student_tokens, 0)),
                ..plan
            }
        };
        let fits = |plan: &UpdatePlan| plan.loss_rows * sizes.logits <= sizes.binding && plan.bytes() <= room;
        let mut plan = LOSS_ROWS.map(smallest).into_iter().find(fits).ok_or(Shortfall::Memory)?;
        let allowance = plan.activation_bytes.max(wanted.min(room).saturating_sub(gradient_bytes));

        let most_tokens = MOST_BATCH_TOKENS.min(sizes.bindable_tokens()).min(self.targets * self.student_tokens);
        plan.batch_tokens =
            (1..=most_tokens).take_while(|&tokens| plan.student_bytes(tokens, sizes.layers) <= allowance).count();
        let most_teacher_tokens =
            (4 * plan.batch_tokens).min(sizes.bindable_tokens()).min(self.targets * self.teacher_tokens);
        plan.teacher_tokens = most_teacher_tokens.min(allowance / plan.teacher_bytes(1));

        // Where the longest target has layers recomputed, a shorter one keeps more and may fill the allowance.
        let longest = plan.batch_tokens.max(self.student_tokens);
        let teacher_bytes = plan.teacher_bytes(plan.teacher_tokens.max(self.teacher_tokens));
        plan.activation_bytes = plan.student_bytes(longest, sizes.layers).min(allowance).max(teacher_bytes);
        plan.recomputed_layers = sizes.layers - plan.kept_layers(longest);
        Ok(plan)
    }
}
