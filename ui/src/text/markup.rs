//! Finding the maths, bold text and headings in a model's text. Everything is a byte range of the source, so that
//! what is drawn can be traced to its tokens.

use std::ops::Range;

/// A delimiter that is not closed within this many bytes is plain text. This keeps the scan linear.
const LONGEST_FORMULA: usize = 3000;
/// A longer paragraph is cut, so that only the part in view is laid out.
const LONGEST_BLOCK: usize = 2000;

#[derive(Clone, Debug, PartialEq)]
pub enum Span {
    Text {
        range: Range<usize>,
        is_bold: bool,
    },
    Bullet {
        at: usize,
    },
    /// `range` has the delimiters, and `tex` is what lies between them.
    Maths {
        range: Range<usize>,
        tex: Range<usize>,
        is_display: bool,
    },
}

impl Span {
    pub fn start(&self) -> usize {
        match self {
            Self::Text { range, .. } | Self::Maths { range, .. } => range.start,
            Self::Bullet { at } => *at,
        }
    }
}

/// A line of the source, or a displayed formula. A blank line has no spans.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub range: Range<usize>,
    pub spans: Vec<Span>,
}

/// With `is_raw`, the text is only cut into lines.
pub fn blocks(text: &str, is_raw: bool) -> Vec<Block> {
    let (mut blocks, mut at) = (Vec::<Block>::new(), 0);
    while at < text.len() {
        let block = if is_raw { raw_block(text, at) } else { marked_block(text, at) };
        at = block.range.end;
        let is_blank = |block: &Block| block.spans.is_empty();
        if is_raw || !is_blank(&block) || !blocks.last().is_none_or(is_blank) {
            blocks.push(block);
        }
    }
    blocks
}

/// Where the line at `start` ends, and where the next begins.
fn line_end(text: &str, start: usize) -> (usize, usize) {
    let window = &text[start..text.floor_char_boundary(start + LONGEST_BLOCK)];
    let is_cut = start + window.len() < text.len();
    match window.find('\n').or_else(|| window.rfind(' ').filter(|_| is_cut)) {
        Some(length) => (start + window[..length].trim_end_matches('\r').len(), start + length + 1),
        None => (start + window.len(), start + window.len()),
    }
}

fn raw_block(text: &str, start: usize) -> Block {
    let (end, next) = line_end(text, start);
    Block { range: start..next, spans: vec![Span::Text { range: start..end, is_bold: false }] }
}

fn marked_block(text: &str, start: usize) -> Block {
    let (mut end, mut next) = line_end(text, start);
    let line = text[start..end].trim_start();
    let (mut spans, mut at) = (Vec::new(), end - line.len());
    if matches!(line.trim_end(), "" | "---") {
        return Block { range: start..next, spans };
    }
    let title = line.strip_prefix('#').and_then(|rest| rest.trim_start_matches('#').strip_prefix(' '));
    if let Some(title) = title {
        at = end - title.len();
    } else if line.starts_with("- ") || line.starts_with("* ") {
        spans.push(Span::Bullet { at });
        at += 2;
    }

    let (mut run, mut is_bold) = (at, false);
    let close_run = |spans: &mut Vec<Span>, range: Range<usize>, is_bold: bool| {
        spans.extend((!range.is_empty()).then(|| Span::Text { range, is_bold: is_bold || title.is_some() }));
    };
    while at < end {
        let rest = &text[at..end];
        if let Some((range, tex, is_display)) = maths_at(text, at) {
            close_run(&mut spans, run..at, is_bold);
            if is_display && !spans.is_empty() {
                return Block { range: start..at, spans };
            }
            (at, run) = (range.end, range.end);
            spans.push(Span::Maths { range, tex, is_display });
            if at > end {
                (end, next) = line_end(text, at);
            }
            if is_display || at - start > LONGEST_BLOCK {
                let is_last = text[at..end].trim().is_empty();
                return Block { range: start..if is_last { next } else { at }, spans };
            }
        } else if rest.starts_with("**") && (is_bold || opens_bold(&text[start..at], &rest[2..])) {
            close_run(&mut spans, run..at, is_bold);
            (at, run, is_bold) = (at + 2, at + 2, !is_bold);
        } else if rest.starts_with("\\$") {
            close_run(&mut spans, run..at, is_bold);
            (run, at) = (at + 1, at + 2);
        } else {
            at += rest.chars().next().map_or(1, char::len_utf8);
        }
    }
    close_run(&mut spans, run..end, is_bold);
    Block { range: start..next, spans }
}

/// `2**3 + 4**5` has no bold text.
fn opens_bold(before: &str, after: &str) -> bool {
    !before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == ')')
        && !after.starts_with(' ')
        && after.contains("**")
}

/// The formula that starts at `at`: its whole range, its TeX, and whether it is displayed.
fn maths_at(text: &str, at: usize) -> Option<(Range<usize>, Range<usize>, bool)> {
    if !text[at..].starts_with(['$', '\\']) {
        return None;
    }
    let rest = &text[at..text.floor_char_boundary(at + LONGEST_FORMULA)];
    let between = |open: usize, length: usize, close: usize, is_display| {
        Some((at..at + open + length + close, at + open..at + open + length, is_display))
    };
    for (open, close, is_display) in [("$$", "$$", true), ("\\[", "\\]", true), ("\\(", "\\)", false)] {
        if let Some(inside) = rest.strip_prefix(open) {
            return between(2, inside.find(close)?, 2, is_display);
        }
    }
    if let Some(inside) = rest.strip_prefix('$') {
        let (length, _) = inside.match_indices('$').find(|(index, _)| !inside[..*index].ends_with('\\'))?;
        return between(1, length, 1, false).filter(|_| !is_money(&inside[..length], &inside[length + 1..]));
    }
    if let Some((name, _)) = rest.strip_prefix("\\begin{").and_then(|inside| inside.split_once('}')) {
        let close = format!("\\end{{{name}}}");
        return between(0, rest.find(&close)? + close.len(), 0, true);
    }
    let mut depth = 1;
    let length = rest.strip_prefix("\\boxed{")?.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })?;
    between(0, "\\boxed{}".len() + length, 0, false)
}

/// Whether two dollar signs around `inside` are prices, as in "$5 and $10".
fn is_money(inside: &str, after: &str) -> bool {
    let starts_with_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    let has_word = inside.split(' ').any(|word| word.len() >= 3 && word.chars().all(|c| c.is_ascii_alphabetic()));
    inside.contains('\n')
        || starts_with_digit(after)
        || (starts_with_digit(inside.trim_start()) && has_word && !inside.contains('\\'))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Blocks joined by `|`, with ⟨inline⟩ and ⟦displayed⟧ maths and «bold» text.
    fn sketch(text: &str) -> String {
        let span = |span: &Span| match span.clone() {
            Span::Text { range, is_bold: false } => text[range].into(),
            Span::Text { range, is_bold: true } => format!("«{}»", &text[range]),
            Span::Bullet { .. } => "•".into(),
            Span::Maths { tex, is_display: false, .. } => format!("⟨{}⟩", &text[tex]),
            Span::Maths { tex, is_display: true, .. } => format!("⟦{}⟧", &text[tex]),
        };
        let lines = blocks(text, false).into_iter().map(|block| block.spans.iter().map(span).collect::<String>());
        lines.collect::<Vec<_>>().join("|")
    }

    #[test]
    fn maths_is_found_in_every_usual_delimiter() {
        assert_eq!(sketch(r"Let $x$, $ b > 9 $ and \(y\)."), "Let ⟨x⟩, ⟨ b > 9 ⟩ and ⟨y⟩.");
        assert_eq!(sketch("So \\[\na=1\n\\]\nand $$b$$ too"), "So |⟦\na=1\n⟧|and |⟦b⟧|too");
        assert_eq!(sketch(r"It is \boxed{\frac{1}{2}}."), r"It is ⟨\boxed{\frac{1}{2}}⟩.");
        assert_eq!(sketch(r"\begin{cases}a\end{cases}"), r"⟦\begin{cases}a\end{cases}⟧");
    }

    #[test]
    fn prices_and_powers_stay_text() {
        for text in ["It costs $5 and $10.", "Pay $ 9.05 for one and $ 2 more", "2**3 + 4**5", r"open \( $ \boxed{1"] {
            assert_eq!(sketch(text), text);
        }
        assert_eq!(sketch(r"\$5 or $\$6$"), r"$5 or ⟨\$6⟩");
    }

    #[test]
    fn headings_bullets_and_bold_are_marked() {
        assert_eq!(sketch("### Step 1\r\n\r\n\r\n---\n- a **b** 中"), "«Step 1»||•a «b» 中");
    }

    #[test]
    fn any_text_is_covered_in_order() {
        let parts =
            ["$", "$$", "\\(", "\\)", "\\[", "\\]", "**", "\n", "\r", " ", "中", "x", "\\boxed{", "}", "# ", "- "];
        let mut state = 1_u64;
        for length in (0..400).map(|case| if case % 100 == 0 { 5000 } else { 24 }) {
            let mut draw = || {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                parts[(state >> 60) as usize]
            };
            let text: String = (0..length).map(|_| draw()).collect();
            let raw = blocks(&text, true);
            assert_eq!(raw.iter().map(|block| &text[block.range.clone()]).collect::<String>(), text);
            let starts: Vec<usize> =
                blocks(&text, false).iter().flat_map(|block| &block.spans).map(Span::start).collect();
            assert!(starts.is_sorted_by(|a, b| a < b), "{text:?}");
        }
    }
}
