//! Finding and comparing answers, on tables, on seeded random answers, and against other graders' verdicts.

use clap::ValueEnum;
use num_rational::Ratio;
use num_traits::{CheckedAdd, CheckedDiv, CheckedMul, CheckedSub};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::Value as Json;
use uopsd_core::answer::{AnswerKey, AnswerStyle, group};
use uopsd_core::problems::requested_style;

fn same(a: &str, b: &str) -> bool {
    let (a, b) = (AnswerKey::of(a), AnswerKey::of(b));
    assert_eq!(a.eq(&b), b.eq(&a), "{a:?} and {b:?}");
    a == b
}

fn groups(answers: &[&str]) -> Vec<usize> {
    group(&answers.iter().map(|answer| AnswerKey::of(answer)).collect::<Vec<_>>())
}

fn rows(table: &'static str, separator: &'static str) -> impl Iterator<Item = Vec<&'static str>> {
    table.lines().filter(|line| !line.starts_with('#')).map(move |line| line.split(separator).collect())
}

fn equal_rows() -> impl Iterator<Item = Vec<&'static str>> {
    rows(include_str!("answers/same.txt"), "  ==  ")
}

fn different_rows() -> impl Iterator<Item = Vec<&'static str>> {
    rows(include_str!("answers/different.txt"), "  !=  ")
}

fn assert_every_pair(rows: impl Iterator<Item = Vec<&'static str>>, expected: bool) {
    let mut wrong = String::new();
    for row in rows {
        assert!(row.len() > 1, "{row:?}");
        for (at, a) in row.iter().enumerate() {
            wrong.extend(row[..at].iter().filter(|b| same(a, b) != expected).map(|b| format!("\n{b}    {a}")));
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn equal_answers_are_equal() {
    assert_every_pair(equal_rows(), true);
}

#[test]
fn different_answers_are_not() {
    assert_every_pair(different_rows(), false);
}

#[test]
fn each_style_finds_the_whole_answer() {
    let mut wrong = String::new();
    for row in rows(include_str!("answers/extracted.txt"), "  |  ") {
        let found = AnswerStyle::from_str(row[0], false).unwrap().extract(&row[1].replace('⏎', "\n"), true);
        if found.as_deref().unwrap_or("∅") != row[2] {
            wrong += &format!("\n{row:?} gave {found:?}");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn a_cut_off_completion_gives_no_partial_answer() {
    use AnswerStyle::*;
    for (style, text, expected) in [
        (LastNumber, "so 12", None),
        (LastNumber, "#### 12", None),
        (LastNumber, "#### 12\nAnd 3", Some("12")),
        (AnswerLine, "Answer: 12", None),
        (AnswerLine, "Answer: 12\nAnd", Some("12")),
        (Boxed, r"\boxed{12} and", Some("12")),
        (Boxed, "The answer is 12", None),
    ] {
        assert_eq!(style.extract(text, false).as_deref(), expected, "{text}");
    }
}

/// At this length, quadratic time would be minutes.
#[test]
fn long_repetitions_do_not_hide_the_answer() {
    let pieces = [
        r"\boxed{",
        r"\boxed{}",
        r"\boxed{1}, ",
        r"\boxed{1}, not ",
        r"\frac{1",
        "####\n",
        "Answer:",
        "Answer: \\[",
        "<answer>",
        "1,",
        " ",
    ];
    for piece in pieces {
        let text = piece.repeat(400_000 / piece.len()) + "\n\nThe final answer is \\boxed{7}";
        for style in AnswerStyle::value_variants() {
            assert_eq!(style.extract(&text, true).as_deref(), Some("7"), "{piece}");
            assert_ne!(style.extract(text.trim_end_matches("{7}"), true).as_deref(), Some("7"), "{piece}");
        }
    }
}

#[test]
fn the_right_completions_are_graded_right_and_vote_together() {
    for line in include_str!("answers/grading.jsonl").lines() {
        let case: Json = serde_json::from_str(line).unwrap();
        let style = requested_style(case["problem"].as_str().unwrap()).unwrap_or(AnswerStyle::Boxed);
        let completions = case["completions"].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
        let answers: Vec<String> = completions.map(|text| style.extract(text, true).expect(text)).collect();
        let groups = groups(&answers.iter().map(String::as_str).collect::<Vec<_>>());
        for (at, answer) in answers.iter().enumerate() {
            assert_eq!(case["right"][at], same(answer, case["answer"].as_str().unwrap()), "{}: {answer}", case["id"]);
            // Each case starts with a right completion.
            assert_eq!(case["right"][at], groups[at] == groups[0], "{}: {answer}", case["id"]);
        }
    }
}

#[test]
fn a_go_between_joins_one_side_only() {
    assert_eq!(groups(&["0.5", "50%", "50", r"\frac12", "50"]), [0, 1, 1, 0, 1]);
    assert_eq!(groups(&["5 cm", "5", "5 kg", "5 kg", "5.0"]), [0, 1, 1, 1, 1]);
    assert_eq!(groups(&[]), [0; 0]);
}

#[test]
fn groups_are_cliques_whatever_the_order() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let tangled = ["50%", "50", "0.5", "1/2", "50 cm", "50 m", "0.5 m", "x=50", "y=50", "(A) 50", "A", "50°", "5π/18"];
    for _ in 0..200 {
        let mut answers: Vec<(usize, &str)> = (0..12).map(|id| (id, *tangled.choose(&mut rng).unwrap())).collect();
        let numbers_of = |answers: &[(usize, &str)]| groups(&answers.iter().map(|pair| pair.1).collect::<Vec<_>>());
        let before = numbers_of(&answers);
        answers.shuffle(&mut rng);
        let after = numbers_of(&answers);
        for (a, &(a_id, a_text)) in answers.iter().enumerate() {
            assert!(after[a] <= after[..a].iter().max().map_or(0, |highest| highest + 1), "{after:?}");
            for (b, &(b_id, b_text)) in answers[..a].iter().enumerate() {
                assert_eq!(after[a] == after[b], before[a_id] == before[b_id], "{answers:?}");
                assert!(after[a] != after[b] || same(a_text, b_text), "{a_text} and {b_text}");
            }
        }
    }
}

/// Random arithmetic in mixed notation, with its value unless that overflows or divides by zero.
fn arithmetic(rng: &mut ChaCha8Rng, depth: usize) -> (String, Option<Ratio<i128>>) {
    if depth == 0 {
        let number = rng.random_range(0..2000);
        return match rng.random_range(0..3) {
            0 => (format!("{}.{:02}", number / 100, number % 100), Some(Ratio::new(number, 100))),
            1 => (format!(r"\sqrt{{{}}}", number * number), Some(number.into())),
            _ => (number.to_string(), Some(number.into())),
        };
    }
    let shallower = rng.random_range(0..depth);
    let ((a, x), (b, y)) = (arithmetic(rng, depth - 1), arithmetic(rng, shallower));
    let (text, operation): (_, fn(&_, &_) -> _) = match rng.random_range(0..6) {
        0 => (format!("{a} + {b}"), Ratio::checked_add),
        1 => (format!(r"{a} − \left({b}\right)"), Ratio::checked_sub),
        2 => (format!(r"({a}) \times ({b})"), Ratio::checked_mul),
        3 => (format!("({a})[{b}]"), Ratio::checked_mul),
        4 => (format!(r"\dfrac{{{a}}}{{{b}}}"), Ratio::checked_div),
        _ => (format!("({a})/({b})"), Ratio::checked_div),
    };
    (text, x.zip(y).and_then(|(x, y)| operation(&x, &y)))
}

#[test]
fn arithmetic_equals_its_value_and_nothing_near_it() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let cases: Vec<_> = (0..500).map(|_| arithmetic(&mut rng, 4)).filter_map(|(a, x)| Some((a, x?))).collect();
    assert!(cases.len() > 400);
    for (text, value) in cases {
        assert!(same(&text, &value.to_string()), "{text} is {value}");
        assert!(!same(&text, &format!("{value} + 10^{{-40}}")), "{text}");
    }
}

#[test]
fn a_product_equals_its_expansion_and_no_other() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for _ in 0..200 {
        let base =
            ["x", r"\theta", r"\sqrt{7}", r"\pi", "i", r"\sqrt[3]{5}", r"\ln 3", "2^n"].choose(&mut rng).unwrap();
        let (mut product, mut coefficients) = (String::new(), vec![1i64]);
        for _ in 0..rng.random_range(1..5) {
            let shift = rng.random_range(-9..10);
            product += &format!("({base} {shift:+})");
            coefficients.insert(0, 0);
            (1..coefficients.len()).for_each(|power| coefficients[power - 1] += shift * coefficients[power]);
        }
        let expanded = |coefficients: &[i64]| -> String {
            coefficients.iter().enumerate().map(|(power, factor)| format!(r"{factor:+}\cdot({base})^{power}")).collect()
        };
        assert!(same(&product, &expanded(&coefficients)), "{product}");
        *coefficients.iter_mut().nth_back(rng.random_range(0..2)).unwrap() += 1;
        assert!(!same(&product, &expanded(&coefficients)), "{product}");
    }
}

#[test]
fn dividing_by_radicals_is_exact() {
    let mut rng = ChaCha8Rng::seed_from_u64(6);
    for _ in 0..200 {
        let term = |_| format!(r"+{}\sqrt{{{}}}", rng.random_range(1..9), rng.random_range(-3..31));
        let sum: String = (0..3).map(term).collect();
        let one = format!(r"\frac{{1}}{{1{sum}}} \cdot (1{sum})");
        assert!(same(&format!("{one} + 10^{{-30}}"), "1 + 0.1^{30}"), "{one}");
    }
}

#[test]
fn order_matters_in_tuples_but_not_in_sets() {
    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let mut members = ["1", r"\frac12", "-3", r"\sqrt2", "x+1", "(1, 2)", r"\{4, 5\}", r"\text{odd}", "[0, 1)"];
    for _ in 0..100 {
        let before = members.join(", ");
        members.shuffle(&mut rng);
        let after = members.join(", ");
        assert!(same(&format!(r"\{{{before}\}}"), &after), "{after}");
        assert_eq!(same(&format!("({before})"), &format!("({after})")), before == after);
    }
}

#[test]
fn spliced_answers_equal_themselves_in_any_wrapping() {
    let mut rng = ChaCha8Rng::seed_from_u64(5);
    let answers: Vec<&str> = equal_rows().chain(different_rows()).flatten().collect();
    let mut parsed = 0;
    for _ in 0..5000 {
        let [a, b] = [(); 2].map(|()| answers.choose(&mut rng).unwrap());
        let [a_cut, b_cut] = [a, b].map(|text| text.floor_char_boundary(rng.random_range(0..=text.len())));
        let spliced = [&a[..a_cut], &b[b_cut..]].concat();
        assert!(same(&spliced, &format!(" {spliced}\n")), "{spliced}");
        if AnswerKey::of(&spliced).is_parsed() && !spliced.ends_with('\\') && !spliced.starts_with('*') {
            assert!(same(&spliced, &format!(r"$\displaystyle {spliced}$")), "{spliced}");
            parsed += 1;
        }
        // For the symmetry that `same` asserts.
        same(&spliced, a);
    }
    assert!(parsed > 1000, "{parsed}");
}

#[test]
fn huge_and_deep_answers_fit_a_small_stack() {
    let nests = [
        ("{", "}"),
        ("(", ")"),
        (r"\{1,", r"\}"),
        (r"\{\pm1\pm1\pm", r"\}"),
        (r"\frac{1}{1+", "}"),
        (r"\sqrt", ""),
        (r"\sin ", ""),
        (r"\log_2^2 ", ""),
        ("9^", ""),
        ("9^{", "}"),
        ("-", ""),
        ("|", "|"),
        ("", "!"),
        ("f(", ")"),
        ("x=(", ")"),
        ("(x,y)=(1,", ")"),
        ("(A)", ""),
        ("A. ", ""),
        (r"1\over", ""),
        (r"\text{", "}"),
        ("2999!/2998!+", ""),
        ("(x+y)^{99}", ""),
        ("9", "9"),
    ];
    let check = move || {
        for ((before, after), count) in nests.iter().flat_map(|nest| [15, 31, 300, 10_000].map(|count| (nest, count))) {
            let nested = |core: &str| before.repeat(count) + core + &after.repeat(count);
            assert!(same(&nested("7"), &nested("7")) && !same(&nested("7"), "z"), "{before} {count} times");
        }
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();
}

fn test_data(file: &str) -> Vec<Json> {
    let folder = std::env::var("UOPSD_TEST_DATA").expect("UOPSD_TEST_DATA is set");
    let text = std::fs::read_to_string(format!("{folder}/{file}")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The share of verdicts agreed with, and the pairs that are equal here but not there.
fn agreement(file: &str) -> (f64, Vec<[String; 2]>) {
    let rows = test_data(file);
    let pair = |row: &Json| ["gold", "answer"].map(|side| row[side].as_str().unwrap().to_owned());
    let disputed: Vec<&Json> = rows.iter().filter(|row| row["equal"] != same(&pair(row)[0], &pair(row)[1])).collect();
    println!("{file}: {} of {}", rows.len() - disputed.len(), rows.len());
    let merged = disputed.iter().filter(|row| row["equal"] == false).map(|row| pair(row)).collect();
    (1.0 - disputed.len() as f64 / rows.len() as f64, merged)
}

#[test]
#[ignore = "needs UOPSD_TEST_DATA"]
fn agrees_with_math_verify_on_real_answers() {
    let (share, merged) = agreement("answers/math500_qwen3.jsonl");
    assert!(share >= 0.998, "{share}");
    // The twelfth grade is a right answer that math-verify misses.
    assert!(merged.iter().all(|[_, answer]| answer.ends_with("grade")), "{merged:?}");
}

#[test]
#[ignore = "needs UOPSD_TEST_DATA"]
fn agrees_with_the_test_tables_of_other_graders() {
    let (share, merged) = agreement("answers/grader_cases.jsonl");
    assert!(share >= 0.974 && merged.len() <= 1, "{share}, {merged:?}");
    // The tables call this pair equal the other way round.
    assert!(merged.iter().all(|[gold, _]| gold == r"x \in [-2,7]"), "{merged:?}");
}

#[test]
#[ignore = "needs UOPSD_TEST_DATA"]
fn grades_whole_completions_as_their_own_grader_did() {
    let (mut agreed, mut total) = (0, 0);
    for row in test_data("completions/qwen25_math_cot_100x8.jsonl") {
        for (completion, score) in row["code"].as_array().unwrap().iter().zip(row["score"].as_array().unwrap()) {
            let answer = AnswerStyle::Boxed.extract(completion.as_str().unwrap(), true);
            agreed +=
                usize::from(*score == answer.is_some_and(|answer| same(&answer, row["answer"].as_str().unwrap())));
            total += 1;
        }
    }
    println!("{agreed} of {total} completions");
    assert!(total == 800 && agreed >= 791, "{agreed} of {total}");
}
