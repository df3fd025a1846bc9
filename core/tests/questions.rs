//! Questions outside mathematics: how they are read, asked and graded.

mod common;

use common::{case, on_file};
use serde_json::{Value, json};
use uopsd_core::answer::AnswerStyle;
use uopsd_core::grading::options;
use uopsd_core::problems::{self, Completed, Problem, ReadyCompletion, read_completions};
use uopsd_core::{prompt, settings::Settings, vote::Vote};

fn read_with(settings: &Settings, text: &str) -> Result<Vec<Problem>, String> {
    let name = if text.starts_with('{') { "a.jsonl" } else { "a.csv" };
    on_file(name, text, |path| Ok(problems::read(path, &settings.columns())?.problems))
}

fn read(text: &str) -> Vec<Problem> {
    read_with(&Settings::default(), text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn read_case(name: &str) -> Vec<Problem> {
    problems::read(&case(name), &Default::default()).unwrap().problems
}

fn set(pairs: &[(&str, &str)]) -> Settings {
    pairs.iter().fold(Settings::default(), |settings, (key, text)| settings.with_value(key, text).unwrap())
}

fn golds(problems: &[Problem]) -> Vec<&str> {
    problems.iter().map(|problem| problem.gold.as_deref().unwrap_or("-")).collect()
}

/// A row for each gold, with the same choices.
fn with_golds(choices: Value, golds: Value) -> String {
    let row = |gold| json!({"question": "q", "choices": choices, "answer": gold}).to_string() + "\n";
    golds.as_array().unwrap().iter().map(row).collect()
}

/// The answer that `text` votes with, and whether that is right.
fn graded(settings: &Settings, problem: &Problem, text: &str) -> (Option<String>, bool) {
    let completions = vec![ReadyCompletion { text: text.into(), finished: true }];
    let rollout =
        Vote::on_completions(Completed { problem: problem.clone(), completions }, 0, settings).rollouts.remove(0);
    (rollout.answer, rollout.correct == Some(true))
}

#[test]
fn mmlu_and_cmmlu_get_lettered_choices() {
    let (mmlu, cmmlu) = (read_case("choices_index.jsonl"), read_case("choices_columns.csv"));
    assert_eq!(mmlu[1].problem, "Which of the following is a prime?\nA. 21\nB. 23\nC. 25\nD. 27");
    assert_eq!(cmmlu[0].problem, "下面哪一个数是质数\nA. 21\nB. 23\nC. 25\nD. 27");
    assert_eq!((golds(&mmlu), golds(&cmmlu)), (vec!["C", "B"], vec!["B", "D"]));
    assert_eq!(options(&Settings::default(), &mmlu[0]), ["A", "B", "C", "D"]);
    assert_eq!(problems::read(&case("choices_index.jsonl"), &Default::default()).unwrap().unused, ["subject"]);
    let error = read_completions(&case("choices_index.jsonl"), &Default::default()).unwrap_err();
    assert!(format!("{error:#}").contains("no column `completions`"), "{error:#}");
}

#[test]
fn every_shape_of_choices_gives_the_same_question() {
    for text in [
        r#"{"question": "q", "options": ["gold", "tin", "zinc"], "answer": "Tin"}"#,
        r#"{"question": "q", "options": ["A)gold", "B)tin", "C)zinc"], "correct": "B"}"#,
        r#"{"question": "q", "options": {"A": "gold", "B": "tin", "C": "zinc"}, "answer": "(b)"}"#,
        r#"{"question": "q", "choices": {"text": ["gold", "tin", "zinc"], "label": ["1", "2", "3"]}, "answerKey": "2"}"#,
        r#"{"question": {"stem": "q", "choices": [{"label": "A", "text": "gold"}, {"label": "B", "text": "tin"}, {"label": "C", "text": "zinc"}]}, "answerKey": "B"}"#,
        r#"{"question": "q", "choices": [{"text": "gold"}, {"text": "tin", "correct": true}, {"text": "zinc"}]}"#,
        r#"{"ctx": "q", "endings": ["gold", "tin", "zinc"], "label": "1"}"#,
        r#"{"question": "q", "opa": "gold", "opb": "tin", "opc": "zinc", "answer": "B. tin"}"#,
        r#"{"question": "q", "distractor1": "zinc", "distractor2": "gold", "correct_answer": "tin"}"#,
        r#"{"question": "q", "incorrect_answers": ["zinc", "gold"], "correct_answer": "tin"}"#,
        r#"{"question": "q\nA. gold\nB. tin\nC. zinc", "answer": "tin"}"#,
        r#"{"question": "q\nA. gold\nB. tin\nC. zinc", "choices": ["gold", "tin", "zinc"], "answer": 1}"#,
        r#"{"question": "q\nA. gold\nB. tin\nC. zinc", "choices": ["A", "B", "C"], "answer": "B"}"#,
        "Question,Option A,Option B,Option C,Option D,Correct Answer\nq,gold,tin,zinc,,Option B",
        "question,option1,option2,option3,answer\nq,gold,tin,zinc,2",
        "question,a,b,c,answer\nq,gold,tin,zinc,b",
        "question,choices,answer\nq,\"['gold', 'tin', 'zinc']\",1",
        "question,choices,answer\nq,['gold' 'tin' 'zinc'],1",
        "question,options,answer\nq,gold | tin | zinc,tin",
        "question,options,answer\nq,\"a ) gold , b ) tin , c ) zinc\",b",
    ] {
        let Problem { problem, gold, choices, .. } = read(text).remove(0);
        assert_eq!(
            (&*problem, gold.as_deref(), choices.len()),
            ("q\nA. gold\nB. tin\nC. zinc", Some("B"), 3),
            "{text}"
        );
    }
    let unusual = "question,left,right,all,answer\nq,gold,tin,gold;tin,tin";
    for (key, names) in [("choices_column", "left\nright"), ("choices_column", "all")] {
        assert_eq!(read_with(&set(&[(key, names)]), unusual).unwrap()[0].problem, "q\nA. gold\nB. tin");
    }
    let named = r#"{"item": {"stem": "q"}, "options": ["gold", "tin"], "key": "B"}"#;
    let settings = set(&[("problem_column", "item.stem\noptions"), ("answer_column", "key")]);
    assert_eq!(read_with(&settings, named).unwrap()[0].problem, "q\nA. gold\nB. tin");
}

#[test]
fn what_only_resembles_choices_is_left_alone() {
    for text in [
        "problem,a,b,answer\nAdd 1 and 1,1,1,2",
        "problem,options,answer\nAdd 1 and 1,none,2",
        r#"{"problem": "Add 1 and 1", "answer": 2, "choices": [{"message": {"content": "2"}}, {"message": {"content": "3"}}]}"#,
        r#"{"problem": "A. Add 1 and 1.\nB. Check it.", "answer": "2 exactly"}"#,
        r#"{"problem": "Start at A. Go to B. End at C. How many legs?", "answer": 2}"#,
    ] {
        let problem = read(text).remove(0);
        assert!(problem.extras().is_none() && problem.gold.unwrap().starts_with('2'), "{text}");
    }
}

#[test]
fn the_whole_file_decides_what_its_golds_mean() {
    let (metals, numbers) = (json!(["gold", "tin", "zinc"]), json!(["3", "1", "2"]));
    for (choices, given, expected) in [
        (&metals, json!([0, 2, -1]), ["A", "C", "-"]),
        (&metals, json!([1, 3, 2]), ["A", "C", "B"]),
        (&metals, json!(["zinc", "a", null]), ["C", "A", "-"]),
        (&metals, json!(["CA", ["A", "B"], "b"]), ["AC", "AB", "B"]),
        (&numbers, json!([0, 1, 2]), ["A", "B", "C"]),
        (&json!(["1", "5", "2"]), json!([1, 5, 2]), ["A", "B", "C"]),
        (&json!(["O", "A", "B"]), json!(["A", "O", "B"]), ["B", "A", "C"]),
        (&json!(["gold", null, "zinc"]), json!([2, 0, 0]), ["C", "A", "A"]),
    ] {
        assert_eq!(golds(&read(&with_golds(choices.clone(), given.clone()))), expected, "{given}");
    }
    for (text, cause) in [
        (
            with_golds(numbers, json!([1, 3])),
            "line 1: the answer `1` is B if read as a choice's text, but A if counted from 1",
        ),
        ("question,A,B,C,answer\nq,x,y,z,2".into(), "is C if counted from 0, but B if counted from 1"),
        (with_golds(metals.clone(), json!([0, 1, 0, 3])), "line 4: the answer `3` is none of the 3 choices"),
        (with_golds(metals.clone(), json!(["A", "E"])), "line 2: the answer `E` is none"),
        (with_golds(metals, json!([[0, 1, 0]])), "is none of the 3 choices"),
        (with_golds(json!(Vec::from_iter(0..27)), json!([0])), "the limit is 26"),
        ("question,picks,answer\nq,x|y,A\nr,x|y,B".into(), "--choices-column (perhaps: picks)"),
    ] {
        let error = read_with(&Settings::default(), &text).expect_err(cause);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn shards_share_one_reading() {
    let folder = tempfile::tempdir().unwrap();
    for (name, gold) in [("1.jsonl", 1), ("2.jsonl", 2)] {
        std::fs::write(folder.path().join(name), with_golds(json!(["gold", "tin"]), json!([gold]))).unwrap();
    }
    assert_eq!(golds(&problems::read(folder.path(), &Default::default()).unwrap().problems), ["A", "B"]);
}

#[test]
fn a_choice_votes_with_its_letter_however_it_is_named() {
    let problem = read(&with_golds(json!(["E. coli", "1/2", "carbon dioxide", "AB"]), json!(["C"]))).remove(0);
    for (text, letter) in [
        (r"\boxed{C}", "C"),
        (r"\boxed{\text{Carbon Dioxide}}", "C"),
        (r"\boxed{\textbf{(C)}\ CO_2}", "C"),
        (r"\boxed{c}", "C"),
        (r"\boxed{\text{Option C}}", "C"),
        (r"\boxed{0.5}", "B"),
        (r"\boxed{E. coli}", "A"),
        (r"\boxed{AB}", "D"),
        (r"\boxed{C, A}", "AC"),
        (r"\boxed{B. 1/2, C. carbon dioxide}", "BC"),
        ("Plants breathe.\nThe answer is (C).", "C"),
        ("**C**", "C"),
        ("Carbon dioxide.", "C"),
        (r"\boxed{E}", ""),
        (r"\boxed{oxygen}", ""),
        ("A plant needs light.", ""),
        ("The answer is a gas.", ""),
        ("A. E. coli\nB. 1/2", ""),
    ] {
        let expected = (Some(letter.to_owned()).filter(|letter| !letter.is_empty()), letter == "C");
        assert_eq!(graded(&Settings::default(), &problem, text), expected, "{text}");
    }
    let typed = Problem { problem: "Which? (A) 4 (B) 6 (C) 8".into(), gold: Some("6".into()), ..Problem::default() };
    assert_eq!(graded(&Settings::default(), &typed, r"\boxed{B}"), (Some("B".into()), true));
    assert_eq!(graded(&Settings::default(), &typed, r"\boxed{7}"), (Some("7".into()), false));
}

#[test]
fn labels_are_found_where_the_file_shows_them() {
    let labels = |golds: &str| {
        let rows: String = golds.split(' ').enumerate().map(|(row, gold)| format!("q{row},{gold}\n")).collect();
        options(&Settings::default(), &read(&format!("text,label\n{rows}"))[0]).join(" ")
    };
    for (golds, expected) in [
        ("Yes", "yes no"),
        ("TRUE FALSE", "true false"),
        ("maybe no", "yes no maybe"),
        ("spam ham ham Spam ham spam", "ham spam"),
        ("Paris Rome Paris Oslo Rome Bern", ""),
        ("0 1 0 1 0 1 0 1", ""),
    ] {
        assert_eq!(labels(golds), expected, "{golds}");
    }
    assert_eq!(read("system,question\nAnswer yes or no.,Is it?")[0].labels, ["yes", "no"]);
    assert_eq!(read("question\nIs it?")[0].labels, [""; 0]);
}

#[test]
fn given_labels_are_the_only_answers() {
    let (yes_no, moods) = (set(&[("labels", "yes, no")]), set(&[("labels", "very_bad,fine,good")]));
    assert_eq!(golds(&read_with(&yes_no, "text,label\na,1\nb,0\nc,True").unwrap()), ["yes", "no", "yes"]);
    assert_eq!(golds(&read_with(&moods, "text,label\na,2\nb,0").unwrap()), ["good", "very_bad"]);
    let error = read_with(&yes_no, "text,label\na,yes\nb,perhaps").unwrap_err();
    assert!(error.contains("line 3: the answer `perhaps` is none of --labels"), "{error}");

    let problem = Problem { problem: "Is it?".into(), gold: Some("no".into()), ..Problem::default() };
    assert!(prompt::student(&yes_no, &problem).user.ends_with(r"put your final answer (yes or no) within \boxed{}."));
    for (settings, text, label) in [
        (&yes_no, r"\boxed{\text{NO}}", Some("no")),
        (&yes_no, r"\boxed{False}", Some("no")),
        (&yes_no, "No, it is not.\nIt never was.", Some("no")),
        (&yes_no, "No one doubts it.\n\nYes", Some("yes")),
        (&yes_no, "No one doubts it.", None),
        (&yes_no, r"\boxed{yes, no}", None),
        (&yes_no, r"\boxed{42}", None),
        (&moods, r"\boxed{\text{Very bad}}", Some("very_bad")),
    ] {
        assert_eq!(graded(settings, &problem, text), (label.map(String::from), label == Some("no")), "{text}");
    }
    for labels in ["yes", "yes,,no", "yes,Yes"] {
        assert!(set(&[("labels", labels)]).check().unwrap_err().to_string().contains("`labels`"));
    }
}

#[test]
fn any_accepted_spelling_is_right() {
    for text in [
        r#"{"question": "q", "answer": ["Kyiv", "Kiev"]}"#,
        r#"{"question": "q", "answer": {"value": "Kyiv", "aliases": ["Kyiv", "Kiev"]}}"#,
        r#"{"question": "q", "answers": {"text": ["Kyiv", "Kiev", "Kyiv"], "answer_start": [1, 2, 1]}}"#,
        r#"{"question": "q", "answers": [{"text": "Kyiv"}, {"text": "Kiev"}]}"#,
        "question,answer\nq,Kyiv | Kiev",
        "question,answers\nq,Kyiv; Kiev",
        "question,answer\nq,\"['Kyiv', 'Kiev']\"",
        "question,answer,aliases\nq,Kyiv,Kiev",
    ] {
        let problem = read(text).remove(0);
        let is_right = |city| graded(&Settings::default(), &problem, &format!("\\boxed{{{city}}}")).1;
        assert_eq!(
            (["Kyiv", "Kiev", "Lviv"].map(is_right), problem.gold.as_deref()),
            ([true, true, false], Some("Kyiv")),
            "{text}"
        );
    }
    let whole = ["|x|", "P(rain|cloud)", "3|12", "[1, 2]", "['a', 'b']"];
    let rows = whole.map(|gold| json!({"problem": "p", "answer": gold}).to_string());
    assert_eq!(golds(&read(&rows.join("\n"))), whole);
    assert_eq!(golds(&read("problem,answer\np,As 3|12 holds #### 4")), ["4"]);
}

#[test]
fn an_empty_column_never_wins_over_a_full_one() {
    for text in [
        "problem,text,answer,label\n,q,,7",
        "question,answer,target\nq,N/A,7",
        "question,solution,label\nq,,7",
        "question,answer,solution\nq,,So \\boxed{7}",
        "question,A,B,answer\nq,,,7",
        r#"{"prompt": [], "messages": [{"role": "user", "content": "q"}], "answer": [], "gold": 7, "choices": []}"#,
    ] {
        let Problem { problem, gold, .. } = read(text).remove(0);
        assert_eq!((&*problem, gold.as_deref()), ("q", Some("7")), "{text}");
    }
    assert_eq!(read("input,context,question\n,c,q")[0].problem, "c\nq");
}

#[test]
fn every_part_of_a_problem_is_kept_once() {
    for text in [
        "instruction,context\nWhy so?,It rains.",
        "instruction,question\nIt rains.,Why so?",
        "input,question\nIt rains.,Why so?",
        "passage,prompt\nIt rains.,\"It rains.\nWhy so?\"",
        "input,question\n\"It rains.\nWhy so?\",Why so?",
    ] {
        assert_eq!(read(text)[0].problem, "It rains.\nWhy so?", "{text}");
    }
}

#[test]
fn system_messages_reach_student_and_teacher() {
    let (problem, own) = (read_case("system_message.jsonl").remove(0), "All numbers are in base 8. Answer in base 8.");
    let given = set(&[("system_prompt", "Be brief.")]);
    for (settings, system) in [(&Settings::default(), own.to_owned()), (&given, format!("Be brief.\n\n{own}"))] {
        for conversation in [prompt::student(settings, &problem), prompt::teacher(settings, &problem, "8")] {
            assert_eq!(conversation.system.as_ref(), Some(&system));
            assert!(conversation.user.starts_with("Problem: What is 7 + 1?"));
        }
    }
    assert_eq!(read(&format!("System prompt,question\n{own},q"))[0].system, problem.system);
}

#[test]
fn prompts_ask_once_for_the_form_that_is_read() {
    let open = read("problem\nAdd 1 and 1.").remove(0);
    let closed = read_case("choices_index.jsonl").remove(0);
    let instructed = read("problem\nAdd 1 and 1. End with a line of the form Answer: X").remove(0);
    let by_system = Problem { system: Some("End with a line of the form Answer: X".into()), ..open.clone() };
    let own_request = set(&[("student_prompt", "{problem}\nEnd with a line of the form Answer: X")]);
    let boxed_by_hand =
        set(&[("student_prompt", "{problem}\nBox your final answer."), ("answer_style", "answer-line")]);
    for (settings, problem, mark, answer) in [
        (&Settings::default(), &open, "\\boxed{", "2"),
        (&Settings::default(), &closed, "\\boxed{", "C"),
        (&Settings::default(), &instructed, "Answer:", "2"),
        (&Settings::default(), &by_system, "Answer:", "2"),
        (&own_request, &open, "Answer:", "2"),
        (&boxed_by_hand, &open, "Answer:", "2"),
        (&set(&[("answer_style", "answer-line")]), &closed, "Answer:", "C"),
        (&set(&[("answer_style", "last-number")]), &open, "####", "2"),
        (&set(&[("answer_style", "last-number")]), &closed, "####", "C"),
    ] {
        for asked in
            [prompt::student(settings, problem), prompt::teacher(settings, problem, "")].map(|one| one.to_string())
        {
            let marks = ["\\boxed{", "Box ", "Answer:", "####"].iter().flat_map(|mark| asked.matches(mark));
            assert_eq!(Vec::from_iter(marks), [mark], "{asked}");
            assert_eq!(asked.contains("the letter of"), answer == "C", "{asked}");
        }
        let reference = prompt::bare_answer(settings, problem, answer);
        assert!(reference.starts_with(mark) && graded(settings, problem, &reference).0.unwrap() == answer);
    }
    assert_eq!(prompt::student(&Settings::default(), &instructed).user, format!("Problem: {}", instructed.problem));
    assert_eq!(prompt::answer_style(&set(&[("answer_style", "last-number")]), &instructed), AnswerStyle::LastNumber);
    assert_eq!(prompt::student(&Settings::demo(), &open).user, open.problem);
}

#[test]
fn any_column_is_a_placeholder() {
    let asked = |pairs: &[(&str, &str)], text| {
        let settings = set(pairs);
        settings.check().unwrap();
        let problem = read_with(&settings, text)?.remove(0);
        Ok::<_, String>([prompt::student(&settings, &problem), prompt::teacher(&settings, &problem, "{hint}")])
    };
    let capital = "What is the capital of {Country}?\nPut your answer in \\boxed{answer}.";
    let [student, teacher] = asked(&[("student_prompt", capital)], "country,answer\nPeru,Lima").unwrap();
    assert_eq!(student.user, capital.replace("{Country}", "Peru"));
    assert!(teacher.user.starts_with("Problem: What is the capital of Peru?\n\nA worked"), "{teacher}");

    let row =
        r#"{"question": "q{solution}", "context": "c", "meta": {"topic": "t"}, "hint": "h", "choices": ["x", "y"]}"#;
    let prompts = [
        ("system_prompt", "Teach {meta.topic}."),
        ("student_prompt", "{problem}|{context}|{choices}"),
        ("teacher_prompt", "{problem}|{hint}|{solution}"),
    ];
    let [student, teacher] = asked(&prompts, row).unwrap();
    assert_eq!(student.to_string(), "[system]\nTeach t.\n\n[user]\nq{solution}|c|A. x\nB. y");
    assert_eq!(teacher.user, format!("{}|h|{{hint}}", student.user));

    let error = asked(&[("student_prompt", "{problem} {topik}")], row).unwrap_err();
    assert!(error.contains("placeholder {topik}") && error.contains("meta.topic"), "{error}");
    assert!(asked(&[("student_prompt", "{question}")], row).unwrap_err().contains("leaves out the choices"));
}

#[test]
fn the_example_files_show_their_kind() {
    let first = |name: &str| read_case(&format!("../../../examples/questions/{name}")).remove(3);
    let kinds = ["science.jsonl", "yes_no.jsonl", "capitals.csv"].map(first);
    assert_eq!(kinds.each_ref().map(|problem| options(&Settings::default(), problem).concat()), ["ABCD", "yesno", ""]);
    assert!(kinds[1].system.is_some() && kinds[2].aliases == ["Kiev"]);
}
