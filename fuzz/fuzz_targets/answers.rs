//! No text may panic, hang or overflow the stack, and equality and grouping must keep their promises on any.
#![no_main]

use uopsd_core::answer::{AnswerKey, AnswerStyle, group, without_thinking};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for style in [AnswerStyle::Boxed, AnswerStyle::AnswerLine, AnswerStyle::LastNumber] {
        style.extract(&without_thinking(text, false), true);
        style.extract(text, false);
    }
    // The separators of the test tables, whose lines are the seed corpus.
    let answers = text.split("  ==  ").flat_map(|part| part.split("  !=  "));
    let mut keys: Vec<AnswerKey> = answers.take(4).map(AnswerKey::of).collect();
    let forwards = group(&keys);
    keys.reverse();
    let mut backwards = group(&keys);
    keys.reverse();
    backwards.reverse();
    for a in 0..keys.len() {
        for b in 0..=a {
            let (are_equal, are_grouped) = (keys[a] == keys[b], forwards[a] == forwards[b]);
            assert_eq!(are_equal, keys[b] == keys[a]);
            assert_eq!(are_grouped, backwards[a] == backwards[b]);
            assert!(are_equal || !are_grouped);
        }
    }
});
