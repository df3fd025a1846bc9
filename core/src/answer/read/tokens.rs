//! Splits tidied text into tokens, nested by their brackets, and tells words from products of letters.

use super::numeral::Numeral;
use super::phrase::{is_word_letter, looks_like_a_word};
use super::symbols::greek_letter;
use super::tidy::{MATRIX, SET, TEXT, TIGHT_COMMA};
use super::unit_names::{common_unit, is_symbol, unit};
use super::vocabulary::{is_chinese, leading_scale, scale};
use crate::answer::budget::DEEPEST;
use crate::answer::math::Function;

/// The two signs that join answers in words.
pub const AND: char = '∧';
pub const OR: char = '∨';

/// Which way to take what can be read in two: `45,135`, `5 m`, `\log 2` and `2e-1`.
#[derive(Clone, Copy, PartialEq)]
pub enum Sense {
    /// One number, metres, base 10, Euler's number.
    Usual,
    /// Two numbers, a variable, base e, an exponent.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Token {
    Number(Box<Numeral>),
    Letter(char),
    /// In lower case, unless it is a symbol such as `mW`.
    Word(String),
    Function(Function),
    Fraction,
    Binomial,
    /// Any other command, by name.
    Command(String),
    Sign(char),
    /// The opening bracket, what it holds, and the closing one.
    Group(char, Vec<Token>, char),
}

/// `None` if brackets do not match or nest too deeply.
pub fn tokens(tidied: &str, sense: Sense) -> Option<Vec<Token>> {
    let mut lexer = Lexer { all: tidied, rest: tidied, sense, tokens: Vec::new(), outer: Vec::new(), open_texts: 0 };
    while let Some(next) = lexer.rest.chars().next() {
        lexer.step(next)?;
    }
    lexer.outer.is_empty().then_some(lexer.tokens)
}

struct Lexer<'a> {
    all: &'a str,
    rest: &'a str,
    sense: Sense,
    /// Those of the innermost open bracket.
    tokens: Vec<Token>,
    /// Each open bracket, with the tokens before it.
    outer: Vec<(char, Vec<Token>)>,
    open_texts: usize,
}

impl<'a> Lexer<'a> {
    fn step(&mut self, next: char) -> Option<()> {
        let after = &self.rest[next.len_utf8()..];
        let follows_letter = matches!(self.tokens.last(), Some(Token::Letter(_) | Token::Word(_) | Token::Number(_)));
        let starts_decimal = next == '.' && !follows_letter && after.starts_with(|digit: char| digit.is_ascii_digit());
        if next.is_ascii_digit() || starts_decimal {
            self.number();
        } else if let Some((word, rest)) = (!next.is_ascii()).then(|| leading_scale(self.rest)).flatten() {
            self.rest = rest;
            self.tokens.push(Token::Word(word.into()));
        } else if is_chinese(next) {
            self.chinese(next);
        } else if is_word_letter(next) {
            self.letters();
        } else {
            self.rest = after;
            self.symbol(next)?;
        }
        Some(())
    }

    fn take_while(&mut self, accepts: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.len() - self.rest.trim_start_matches(accepts).len());
        self.rest = rest;
        taken
    }

    fn symbol(&mut self, symbol: char) -> Option<()> {
        match symbol {
            ' ' => {}
            '.' if matches!(self.tokens.last(), Some(Token::Word(_))) => {}
            // As in `tea-cups` and `baker's`.
            '-' | '\'' | '’' if self.joins_words() => {}
            'Ω' if !self.tokens.is_empty() => match self.tokens.last_mut() {
                Some(Token::Word(prefix)) if prefix.len() == 1 => prefix.push(symbol),
                _ => self.tokens.push(Token::Word(symbol.into())),
            },
            '\\' => {
                let name = self.take_while(|letter| letter.is_ascii_alphabetic());
                self.tokens.push(known_name(name, self.sense).unwrap_or_else(|| Token::Command(name.to_owned())));
            }
            _ if symbol == TEXT[0] => self.open_texts += 1,
            _ if symbol == TEXT[1] => self.open_texts = self.open_texts.saturating_sub(1),
            _ if ['(', '[', '{', '⟨', '⌊', '⌈', SET[0], MATRIX[0]].contains(&symbol) => {
                self.outer.push((symbol, std::mem::take(&mut self.tokens)));
                return (self.outer.len() <= DEEPEST).then_some(());
            }
            _ if [')', ']', '}', '⟩', '⌋', '⌉', SET[1], MATRIX[1]].contains(&symbol) => {
                return self.close(symbol);
            }
            TIGHT_COMMA => self.tokens.push(Token::Sign(',')),
            'ℝ' => self.tokens.push(Token::Sign(symbol)),
            _ if symbol.is_alphabetic() => self.tokens.push(Token::Letter(symbol)),
            _ => self.tokens.push(Token::Sign(symbol)),
        }
        Some(())
    }

    fn joins_words(&self) -> bool {
        let before = &self.all[..self.all.len() - self.rest.len()];
        matches!(self.tokens.last(), Some(Token::Word(_)))
            && before.chars().nth_back(1).is_some_and(is_word_letter)
            && self.rest.starts_with(is_word_letter)
    }

    fn close(&mut self, close: char) -> Option<()> {
        let (open, before) = self.outer.pop()?;
        let inside = std::mem::replace(&mut self.tokens, before);
        match [open, close] {
            ['{', '}'] if inside.len() <= 1 => self.tokens.extend(inside),
            ['(' | '[', ')' | ']'] | ['{', '}'] | ['⟨', '⟩'] | ['⌊', '⌋'] | ['⌈', '⌉'] | SET | MATRIX => {
                self.tokens.push(Token::Group(open, inside, close));
            }
            _ => return None,
        }
        Some(())
    }

    fn number(&mut self) {
        // As in `\frac12` and `\log_28`.
        let is_one_digit = match self.tokens[..] {
            [.., Token::Fraction | Token::Binomial] | [.., Token::Fraction | Token::Binomial, _] => true,
            [.., Token::Function(_), Token::Sign('_')] => !self.rest.starts_with("10"),
            _ => false,
        };
        let (numeral, rest) = if is_one_digit && !self.rest.starts_with('.') {
            (Numeral::of_digits(&self.rest[..1]), &self.rest[1..])
        } else {
            Numeral::read(self.rest, self.outer.last().is_some_and(|(open, _)| *open != '{'), self.sense)
        };
        self.rest = rest;
        self.tokens.push(Token::Number(Box::new(numeral)));
    }

    fn letters(&mut self) {
        let before = self.all[..self.all.len() - self.rest.len()].chars().next_back();
        let run = self.take_while(|letter| is_word_letter(letter) && !is_chinese(letter));
        let is_seconds =
            run == "sec" && self.rest.chars().next().is_none_or(|next| [',', '.', TEXT[1]].contains(&next));
        if let Some(token) = known_name(run, self.sense).filter(|_| !is_seconds) {
            self.tokens.push(token);
        } else if let Some(function) = function_of_a_letter(run, self.sense) {
            self.tokens.extend([function].into_iter().chain(run.chars().last().map(Token::Letter)));
        } else if self.is_micro_unit(run) {
            self.tokens.pop();
            self.tokens.push(Token::Word(format!("µ{run}")));
        } else if run == "U" && matches!(self.tokens.last(), Some(Token::Group(..))) && !self.rest.is_empty() {
            self.tokens.push(Token::Sign('∪'));
        } else if (!run.is_ascii() && run.chars().count() > 1) || self.is_word(run, before) {
            self.tokens.push(Token::Word(if is_symbol(run) { run.to_owned() } else { run.to_lowercase() }));
        } else {
            self.tokens.extend(run.chars().map(Token::Letter));
        }
    }

    fn is_word(&self, run: &str, before: Option<char>) -> bool {
        let (follows_space, last) = (before == Some(' '), self.tokens.last());
        // `\text{2xy}` is still a product.
        let in_text = self.open_texts > 0 && !before.is_some_and(|before| before.is_ascii_digit());
        if matches!(self.tokens[..], [.., Token::Word(_)] | [.., Token::Word(_), Token::Sign('/' | '*')]) {
            return true;
        }
        let follows_amount = matches!(last, Some(Token::Number(_) | Token::Group(..) | Token::Letter('π')));
        if run.chars().count() == 1 {
            let is_unit = follows_amount && ("mgshlLNJWVK".contains(run) || !run.is_ascii() || (in_text && run == "A"));
            let ends_plain_number =
                matches!(self.tokens[..], [Token::Number(_)] | [.., Token::Sign('='), Token::Number(_)])
                    && (self.rest.is_empty() || self.rest.starts_with("/s"));
            let is_spaced = follows_space && ends_plain_number && self.sense == Sense::Usual;
            return (is_unit && (in_text || is_spaced)) || (last == Some(&Token::Sign('°')) && "CF".contains(run));
        }
        if in_text || self.is_bare_unit(run, follows_space) {
            return true;
        }
        let stands_apart = match last {
            None => self.outer.last().is_none_or(|(open, before)| *open != '{' && (before.is_empty() || run.len() > 3)),
            Some(Token::Sign(sign)) => [',', ';', '=', '°', '%', AND, OR].contains(sign),
            // `\frac12 abh` is a product.
            Some(_) => follows_space && follows_amount && (run.len() > 3 || self.is_short_noun(run)),
        };
        stands_apart && looks_like_a_word(run)
    }

    /// Whether these letters end a unit such as `\mu m`.
    fn is_micro_unit(&self, run: &str) -> bool {
        let follows_mu = matches!(self.tokens[..], [.., Token::Number(_), Token::Letter('μ')]);
        follows_mu && self.sense == Sense::Usual && unit(&format!("µ{run}")).is_some()
    }

    /// `men` and `red`, with a vowel in the middle, or three letters that another word follows.
    fn is_short_noun(&self, run: &str) -> bool {
        let is_followed =
            self.rest.strip_prefix(' ').is_some_and(|next| next.bytes().take_while(u8::is_ascii_lowercase).count() > 2);
        let has_middle_vowel = run.as_bytes().get(1).is_some_and(|middle| b"aeiou".contains(middle));
        self.sense == Sense::Usual && matches!(self.tokens[..], [Token::Number(_)]) && (is_followed || has_middle_vowel)
    }

    /// Whether these letters, outside `\text`, are a known unit or end an ordinal. `3mg` and `2\pi hr` are likelier products.
    fn is_bare_unit(&self, run: &str, follows_space: bool) -> bool {
        let is_in_place = match self.tokens[..] {
            [.., Token::Sign(':'), Token::Number(_)] => true,
            [.., Token::Number(_) | Token::Group(..)] => follows_space || !["am", "pm", "mg"].contains(&run),
            [.., Token::Letter('π')] => run.len() > 2 || run == "cm",
            [] => matches!(self.outer.last(), Some(('(', before)) if matches!(before[..], [Token::Number(_)])),
            _ => false,
        };
        let last_digit =
            if let [Token::Number(numeral)] = &self.tokens[..] { numeral.whole.chars().last() } else { None };
        let is_ordinal = matches!(last_digit.zip(Some(run)), Some(('1', "st") | ('2', "nd") | ('3', "rd") | (_, "th")));
        let may_be_a_unit = self.sense == Sense::Usual && (follows_space || is_symbol(run));
        let is_rare_unit = may_be_a_unit && (unit(run).is_some() || scale(run).is_some());
        is_ordinal || (is_in_place && (is_rare_unit || common_unit(run).is_some()))
    }

    fn chinese(&mut self, first: char) {
        let is_joint = |character| "或和且与及".contains(character);
        let token = if is_joint(first) {
            self.rest = self.rest.strip_prefix("或者").unwrap_or(&self.rest[first.len_utf8()..]);
            Token::Sign(if first == '或' { OR } else { AND })
        } else {
            Token::Word(self.take_while(|character| is_chinese(character) && !is_joint(character)).to_owned())
        };
        self.tokens.push(token);
    }
}

/// What means the same with or without a backslash.
fn known_name(name: &str, sense: Sense) -> Option<Token> {
    Some(match name {
        "frac" => Token::Fraction,
        "binom" => Token::Binomial,
        "sqrt" => Token::Sign('√'),
        "inf" | "infinity" | "Infinity" => Token::Sign('∞'),
        "and" => Token::Sign(AND),
        "or" => Token::Sign(OR),
        "log" if sense == Sense::Other => Token::Function(Function::Ln),
        // `mu` and `psi` are more often a product and a unit.
        _ if name == "pi" || name.len() > 3 => {
            greek_letter(name).map(Token::Letter).or(Function::named(name).map(Token::Function))?
        }
        _ => Token::Function(Function::named(name)?),
    })
}

/// The function in `sinx`.
fn function_of_a_letter(run: &str, sense: Sense) -> Option<Token> {
    known_name(run.strip_suffix(['x', 'y'])?, sense).filter(|token| matches!(token, Token::Function(_)))
}

pub fn is_math_name(run: &str) -> bool {
    known_name(run, Sense::Usual).or_else(|| function_of_a_letter(run, Sense::Usual)).is_some()
}
