//! One notion of "the same answer", for voting and for grading.

use super::read::{self, Senses};
use super::value::Value;

/// Longer answers compare as text. In bytes, once tidied.
const LONGEST_PARSED: usize = 4096;

/// An answer, read once so that it can be compared many times.
///
/// `==` is reflexive and symmetric but not transitive: `50%` equals both `50` and `0.5`. To sort many answers into
/// classes, use [`group`](super::group).
#[derive(Clone, Debug)]
pub struct AnswerKey {
    /// Everything else follows from this.
    pub(super) tidied: String,
    text: String,
    usual: Option<Value>,
    /// The other sense of an ambiguous answer, such as the two numbers in `45,135`.
    other: Option<Value>,
    /// The size of a plain number or expression, which tells most pairs apart at once.
    estimate: Option<f64>,
}

impl AnswerKey {
    pub fn of(answer: &str) -> Self {
        let tidied = read::tidy(answer);
        let Senses { usual, other } =
            if tidied.len() <= LONGEST_PARSED { Senses::of(&tidied) } else { Senses::default() };
        let plain = read::plain_text(&tidied);
        let text = if read::is_phrase(&plain) { read::spelling(&plain) } else { read::bare_text(&tidied) };
        let estimate =
            if let (Some(Value::Scalar(scalar)), None) = (&usual, &other) { scalar.estimate() } else { None };
        Self { text, tidied, usual, other, estimate }
    }

    /// Whether the answer was understood. If not, it equals only answers with the same tidied text.
    pub fn is_parsed(&self) -> bool {
        self.usual.is_some()
    }

    /// Whether this is a list or the like, with `part` in it.
    pub(super) fn has_member(&self, part: &Self) -> bool {
        let (Some(Value::Many(_, members)), Some(part)) = (&self.usual, &part.usual) else { return false };
        members.iter().any(|member| member.same(part))
    }
}

impl PartialEq for AnswerKey {
    fn eq(&self, other: &Self) -> bool {
        if self.estimate.zip(other.estimate).is_some_and(|(a, b)| (a - b).abs() > 1e-6 * a.max(b)) {
            return false;
        }
        // Members of sets are paired greedily, so a fixed order of the two sides is what makes this symmetric.
        let (a, b) = if self.tidied <= other.tidied { (self, other) } else { (other, self) };
        let same = |a: &Option<Value>, b: &Option<Value>| matches!((a, b), (Some(a), Some(b)) if a.same(b));
        // Never both in their other sense: `135,450` is not `450,135`.
        a.text == b.text || same(&a.usual, &b.usual) || same(&a.usual, &b.other) || same(&a.other, &b.usual)
    }
}
