//! One spelling for the many ways to typeset the same thing, in time linear in the text.

use super::symbols::{command_symbol, greek_letter, plain_symbol};

/// Marks in tidied text, for what LaTeX spells with several characters.
pub const TEXT: [char; 2] = ['⟪', '⟫'];
pub const SET: [char; 2] = ['⦃', '⦄'];
pub const MATRIX: [char; 2] = ['⟦', '⟧'];
pub const NEW_ROW: char = '⏎';
/// A comma typeset as a thousands separator.
pub const TIGHT_COMMA: char = '⸴';

const SUPERSCRIPTS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ";
const SUBSCRIPTS: &str = "₀₁₂₃₄₅₆₇₈₉₊₋ₙ";
const ON_THE_LINE: &str = "0123456789+-n";

/// Runs of characters with a plainer spelling.
const PHRASES: [(&str, &str); 16] = [
    ("{,}", "⸴"),
    (r",\!", "⸴"),
    ("...", "…"),
    ("<=", "≤"),
    (">=", "≥"),
    ("+/-", "±"),
    ("**", "^"),
    ("a.m", "am"),
    ("p.m", "pm"),
    ("A.M", "am"),
    ("P.M", "pm"),
    (r"\left.", ""),
    (r"\right.", ""),
    (r"\mathbb{R}", "ℝ"),
    (r"\mathbb R", "ℝ"),
    (r"\not=", "≠"),
];

pub fn tidy(answer: &str) -> String {
    // Backslashes doubled by JSON escaping. In a matrix, a pair of them ends a row.
    let is_escaped = !answer.contains(r"\begin") || answer.contains(r"\\begin");
    let answer = if is_escaped { answer.replace(r"\\", r"\") } else { answer.to_owned() };
    let answer = answer.trim();
    let rest = (answer.strip_prefix("**").or_else(|| answer.strip_prefix('*').filter(|italic| italic.ends_with('*'))))
        .map_or(answer, |bold| bold.trim_end_matches('.').trim_end_matches('*'));
    let mut tidier = Tidier { rest, out: String::with_capacity(rest.len()), closers: Vec::new() };
    while let Some(next) = tidier.rest.chars().next() {
        tidier.step(next);
    }
    let mut out = tidier.out;
    let content = out.trim_end_matches([' ', '.', TEXT[1]]).len();
    let closing_marks: String = out.drain(content..).filter(|&mark| mark == TEXT[1]).collect();
    out + &closing_marks
}

struct Tidier<'a> {
    rest: &'a str,
    out: String,
    /// What the `}` of each open brace becomes.
    closers: Vec<Option<char>>,
}

impl Tidier<'_> {
    fn step(&mut self, next: char) {
        let may_start_phrase = "{,.<>+*apAP\\".contains(next);
        if may_start_phrase && let Some((from, to)) = PHRASES.iter().find(|(from, _)| self.rest.starts_with(from)) {
            self.rest = &self.rest[from.len()..];
            return self.out.push_str(to);
        }
        for (script, sign) in [(SUPERSCRIPTS, '^'), (SUBSCRIPTS, '_')] {
            if !next.is_ascii() && script.contains(next) {
                let run = self.take_while(|character| script.contains(character)).to_owned();
                let lowered = run
                    .chars()
                    .filter_map(|raised| ON_THE_LINE.chars().zip(script.chars()).find(|pair| pair.1 == raised));
                return self.out.extend([sign, '{'].into_iter().chain(lowered.map(|pair| pair.0)).chain(['}']));
            }
        }
        self.rest = &self.rest[next.len_utf8()..];
        match next {
            '\\' => self.command(),
            '{' => {
                self.closers.push(Some('}'));
                self.out.push('{');
            }
            '}' => self.out.extend(self.closers.pop().unwrap_or(Some('}'))),
            '!' if self.rest.starts_with('=') && self.out.ends_with(' ') => {
                self.rest = &self.rest[1..];
                self.out.push('≠');
            }
            '$' | '\u{200b}' | '\u{feff}' => {}
            '°' | 'º' | '∘' => self.degree(),
            _ if next.is_whitespace() || next == '~' => self.space(),
            _ => match plain_symbol(next) {
                Some(plain) => self.out.push_str(plain),
                // The full-width forms of Chinese text.
                None if ('！'..='～').contains(&next) => self.out.extend(char::from_u32(u32::from(next) - 0xfee0)),
                None => self.out.push(next),
            },
        }
    }

    fn take_while(&mut self, accepts: impl Fn(char) -> bool) -> &str {
        let (taken, rest) = self.rest.split_at(self.rest.len() - self.rest.trim_start_matches(accepts).len());
        self.rest = rest;
        taken
    }

    fn space(&mut self) {
        if !self.out.is_empty() && !self.out.ends_with([' ', TIGHT_COMMA]) {
            self.out.push(' ');
        }
    }

    /// `^\circ` and `^{\circ}` lose their caret.
    fn degree(&mut self) {
        let before = self.out.trim_end();
        if let Some(number) = before.strip_suffix("^{") {
            self.out.truncate(number.len());
            self.closers.pop();
            self.closers.push(None);
        } else {
            self.out.truncate(before.strip_suffix('^').unwrap_or(before).len());
        }
        self.out.push('°');
    }

    fn command(&mut self) {
        let name = self.take_while(|character| character.is_ascii_alphabetic()).to_owned();
        match name.as_str() {
            "" => self.escape(),
            "text" | "textbf" | "textit" | "textrm" | "textnormal" | "texttt" | "textsf" | "textsc" | "emph"
            | "mbox" | "mathrm" => {
                self.unwrap(Some(TEXT));
            }
            "boxed" | "fbox" | "underline" | "mathbf" | "mathit" | "mathsf" | "boldsymbol" | "bm" | "operatorname" => {
                self.unwrap(None)
            }
            "begin" | "end" if self.environment_edge(name == "begin") => {}
            "circ" | "degree" | "textdegree" => self.degree(),
            "quad" | "qquad" => self.space(),
            _ => match (command_symbol(&name), greek_letter(&name)) {
                (Some(symbol), _) => self.out.push_str(symbol),
                (None, Some(letter)) => self.out.push(letter),
                (None, None) => self.out.extend(["\\", &name, " "]),
            },
        }
    }

    fn escape(&mut self) {
        let Some(next) = self.rest.chars().next() else { return };
        self.rest = &self.rest[next.len_utf8()..];
        match next {
            '{' => self.out.push(SET[0]),
            '}' => self.out.push(SET[1]),
            '\\' => self.out.push(NEW_ROW),
            ',' | ';' | ':' | ' ' | '\n' => self.space(),
            '!' | '(' | ')' | '[' | ']' => {}
            // An accent, as in `Bras\'{i}lia`.
            '\'' | '"' | '`' | '~' | '^' => self.unwrap(None),
            _ => self.out.push(next),
        }
    }

    /// Replaces the braces of a command's argument by `marks`.
    fn unwrap(&mut self, marks: Option<[char; 2]>) {
        if let Some(rest) = self.rest.trim_start().strip_prefix('{') {
            self.rest = rest;
            self.out.extend(marks.map(|marks| marks[0]));
            self.closers.push(marks.map(|marks| marks[1]));
        }
    }

    fn environment_edge(&mut self, is_start: bool) -> bool {
        if let Some(rest) = self.rest.strip_prefix("{cases}") {
            self.rest = rest;
            self.out.push(if is_start { '{' } else { '}' });
            return true;
        }
        let kinds = ["{pmatrix}", "{bmatrix}", "{matrix}", "{smallmatrix}", "{array}"];
        let Some(rest) = kinds.iter().find_map(|kind| self.rest.strip_prefix(kind)) else { return false };
        let has_alignments = is_start && self.rest.starts_with("{array}");
        let alignments = rest.strip_prefix('{').filter(|_| has_alignments);
        self.rest =
            alignments.and_then(|rest| rest.trim_start_matches(['l', 'c', 'r']).strip_prefix('}')).unwrap_or(rest);
        self.out.push(MATRIX[usize::from(!is_start)]);
        true
    }
}

/// Tidied text without the marks of `\text`, with single spaces.
pub fn plain_text(tidied: &str) -> String {
    tidied.replace(TEXT, "").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Tidied text as it is compared: without spaces, text marks, capitals that only start a word, or braces that hold
/// one character. What keeps two numbers apart stays, for `1 1/2` is not `11/2`.
pub fn bare_text(tidied: &str) -> String {
    let characters: Vec<char> = tidied.chars().filter(|character| !TEXT.contains(character)).collect();
    let (mut text, mut rest) = (String::with_capacity(tidied.len()), &characters[..]);
    let starts_with_digit = |rest: &[char]| rest.first().is_some_and(char::is_ascii_digit);
    loop {
        let (kept, after) = match rest {
            [] => return text,
            [' ', after @ ..] => {
                let parts_digits = starts_with_digit(after) && text.ends_with(|last: char| last.is_ascii_digit());
                (parts_digits.then_some(' '), after)
            }
            ['{', only, '}', after @ ..] if only.is_alphanumeric() && !starts_with_digit(after) => (Some(*only), after),
            [first, 'a'..='z', 'a'..='z', ..] => (Some(first.to_ascii_lowercase()), &rest[1..]),
            [first, after @ ..] => (Some(*first), after),
        };
        text.extend(kept);
        rest = after;
    }
}
