//! Reads the words between two boxes: are they parts of one answer, or does the later one replace the earlier?

use super::pattern;
use crate::answer::read::{plain_text, tidy};
use regex::Regex;
use std::sync::LazyLock;

/// More words than this between two boxes are working.
const LONGEST_LINK: usize = 12;

static CORRECTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-u:\b)(?:no|not|but|wait|oops|sorry|actually|rather|instead|however|mean|meant|mistake|wrong|error|",
        r"hm+|revis\w*|updated|fixed|correct\w*|final answers?)(?-u:\b)|不对|错|应该|但|最终",
    ))
});

/// What the text between two boxes makes of them.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    /// The later one corrects, concludes or restates.
    Replaces,
    /// The later one is only a rounding or a rejected answer.
    Aside,
    /// Two parts, and what to write between them.
    Joins(&'static str),
    /// Two parts that the text names, as in `the width is … and the height is …`.
    JoinsNamed,
    /// Two parts unless they are the same, and what to write between them.
    MayRestate(&'static str),
}

pub fn link(between: &str) -> Link {
    static ASIDE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(?:[a-z]+,)?[ ,(]*(?:(?:or|which is|and|but) )?",
            r"(?:≈|approximately|approx\.?|about|roughly|not|rather than|instead of|约为?|而不是)[ (]*$",
        ))
    });
    static CONCLUDES: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?-u:\b)(?:so|thus|therefore|hence|then|finally|which|that|i\.e|means",
            r"|gives?|giving|get|yields?|leaves|leaving|",
            r"total|altogether|their sum|we|adding|subtracting|multiplying|dividing|",
            r"result|step|simplif\w*|equivalent\w*|check\w*|indeed|again|option|choice|after|",
            r"donc|also ist|entonces)(?-u:\b)|所以|因此|即|故|共|[→⇒]|\\(?:implies|rightarrow|therefore)",
        ))
    });
    static LIST_ITEM: LazyLock<Regex> = LazyLock::new(|| pattern(r"\n\s*(?:[-*•]|[0-9]+[.)]) "));
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\b[a-z](?:_\{?\w+\}?)? ?&?=|\(?\b[a-h]\)) *$"));

    // The bar keeps a closing full stop from being tidied away.
    let words = plain_text(&tidy(&[&between.replace("**", "").replace(r"\\", " "), "|"].concat())).to_lowercase();
    let words = words.trim_end_matches(['|', ' ']);
    if opens_later_part(between) {
        return Link::JoinsNamed;
    }
    if CORRECTS.is_match(words) && !ASIDE.is_match(words) {
        return Link::Replaces;
    }
    let unnamed = NAME.replace(words, "");
    let is_named = unnamed.len() < words.len();
    let words: Vec<&str> = unnamed.split([' ', ',', ';', '.', '&']).filter(|word| !word.is_empty()).collect();
    let has_any = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    let has_comma = unnamed.contains([',', ';']);
    let ends_sentence = unnamed.contains(". ") || unnamed.contains(['!', '?']);
    match words[..] {
        _ if words.len() > LONGEST_LINK => Link::Replaces,
        _ if ASIDE.is_match(&unnamed) => Link::Aside,
        [] if has_comma => Link::Joins(", "),
        [] if is_named || !unnamed.contains('.') => Link::MayRestate(", "),
        ["/"] | ["}{"] => Link::Joins("/"),
        [":"] => Link::Joins(": "),
        ["and" | "和" | "与" | "及" | "et" | "und" | "y" | "e" | "и"] | ["as", "well", "as"] => Link::Joins(", "),
        [.., "or" | "或" | "或者" | "ou" | "oder" | "o" | "или"] if !ends_sentence => Link::MayRestate(" or "),
        _ if CONCLUDES.is_match(&unnamed) || unnamed.contains('=') => Link::Replaces,
        _ if LIST_ITEM.is_match(between)
            || (has_any(&["second", "third", "other", "another"]) && !has_any(&["per"])) =>
        {
            Link::JoinsNamed
        }
        _ if ends_sentence || has_any(&["answer", "answer:"]) || unnamed.contains("答案") => Link::Replaces,
        _ if has_any(&["and", "while", "whereas"]) || unnamed.contains('和') => Link::JoinsNamed,
        _ if has_comma && words.len() <= 4 && !has_any(&["it", "it's", "i"]) => Link::JoinsNamed,
        // Lines such as `Width: …` and `Height: …`.
        [.., last] if last.ends_with(':') && words.len() <= 4 && between.matches('\n').count() == 1 => Link::JoinsNamed,
        _ => Link::Replaces,
    }
}

/// Whether a line such as `(b) …` comes next, with no correction and no new `(a)` before it.
fn opens_later_part(between: &str) -> bool {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\n[#* ]*(?:(?:part |for )?\(?([a-h]|i+|iv)\)|part ([a-h1-9])\b|[(（]([1-9])[)）])"));
    let between = between.to_lowercase();
    PART.captures(&between).is_some_and(|part| {
        let is_first = part.iter().skip(1).flatten().any(|name| ["a", "i", "1"].contains(&name.as_str()));
        !is_first && !CORRECTS.is_match(&between[..part.get_match().start()]) && !between.contains("final answer")
    })
}
