//! Problem files as people save them, read through the public interface.

mod common;

use common::{case, on_file};
use flate2::{Compression, write::GzEncoder};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::file::{metadata::KeyValue, properties::WriterProperties};
use parquet::schema::parser::parse_message_type;
use std::io::Write;
use std::path::{Path, PathBuf};
use uopsd_core::answer::AnswerStyle;
use uopsd_core::problems::*;
use uopsd_core::{settings::Settings, vote::Vote};

fn open(name: &str, bytes: impl AsRef<[u8]>) -> Result<ProblemFile, String> {
    on_file(name, bytes, |path| read(path, &Columns::default()))
}

fn texts(problems: &[Problem]) -> Vec<&str> {
    problems.iter().map(|problem| problem.problem.as_str()).collect()
}

fn problem(id: &str, problem: &str, gold: Option<&str>) -> Problem {
    Problem { id: id.into(), problem: problem.into(), gold: gold.map(String::from), ..Problem::default() }
}

fn unlabelled(texts: &[&str]) -> Vec<Problem> {
    (1..).zip(texts).map(|(id, text)| problem(&id.to_string(), text, None)).collect()
}

/// verl's layout, with two rows: `a` with the answer 27 and `b` with 0.1.
fn verl_parquet() -> Vec<u8> {
    let schema = "message m {
        required group prompt (LIST) { repeated group list { required group element {
            required binary content (STRING); required binary role (STRING); } } }
        required group reward_model { required double ground_truth; } }";
    let (schema, mut bytes) = (parse_message_type(schema).unwrap().into(), Vec::new());
    let mut file = SerializedFileWriter::new(&mut bytes, schema, Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    for values in [["Be brief.", "a", "b"], ["system", "user", "user"]] {
        let mut column = group.next_column().unwrap().unwrap();
        let values = values.map(ByteArray::from);
        column.typed::<ByteArrayType>().write_batch(&values, Some(&[1, 1, 1]), Some(&[0, 1, 0])).unwrap();
        column.close().unwrap();
    }
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<DoubleType>().write_batch(&[27.0, 0.1], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.close().unwrap();
    bytes
}

#[test]
fn jsonl_rows_may_differ_in_their_keys_and_are_numbered_by_line() {
    let text = "{\"Problem\": \"a \", \"answer\": 123456789012345678901234}\r\n\r\n\
                {\"id\": 7, \"input\": \"b\", \"target\": \"x\"}\n{\"problem\": \"c\", \"answer\": null}\n\
                {\"problem\": \"d: NaN\", \"answer\": NaN, \"solution\": {\"by\": []}, \"note\": \"\\ud83d\"}";
    let expected = [
        problem("1", "a ", Some("123456789012345678901234")),
        problem("7", "b", Some("x")),
        problem("4", "c", None),
        problem("5", "d: NaN", None),
    ];
    for name in ["a.jsonl", "a.txt", "a.data", "a"] {
        assert_eq!(open(name, text).unwrap().problems, expected, "{name}");
    }
}

#[test]
fn every_way_of_saving_gives_the_clean_result() {
    let expected = [problem("1", "Add 1, \"2\";\nπ?", Some("3")), problem("2", "b", Some("0.5"))];
    let csv = "problem,answer\n\"Add 1, \"\"2\"\";\nπ?\",3\nb,0.5\n";
    let separated = |by: &str| {
        csv.replace("m,", &format!("m{by}")).replace("\",", &format!("\"{by}")).replace("b,", &format!("b{by}"))
    };
    let first = r#""Add 1, \"2\";\nπ?""#;
    let rows = [format!(r#"{{"problem": {first}, "answer": 3.0}}"#), r#"{"problem": "b", "answer": 0.5}"#.into()];
    let chat = |text| format!(r#"[{{"role": "system", "content": ""}}, {{"role": "user", "content": {text}}}]"#);
    let parts = r#"[{"type": "text", "text": "b"}]"#;
    let files = [
        ("a.csv", Format::Csv, csv.to_owned()),
        ("a.CSV", Format::Csv, format!("\u{feff}{}", csv.replace('\n', "\r\n"))),
        ("a.csv", Format::Csv, csv.replace('\n', "\r")),
        ("a.csv", Format::Csv, format!("Problems,\n,\nMade,today\n{csv}\n  \n,\n")),
        ("a.csv", Format::Csv, format!("```csv\n{csv}```\n")),
        ("a.csv", Format::Csv, csv.replace("\nb", "\nproblem,answer\nb")),
        ("a.csv", Format::Csv, format!("sep=;\n{}", separated(";").replace("0.5", "0,5"))),
        ("a.csv", Format::Csv, "Final Answer, Question ,\n3, \"Add 1, \"\"2\"\";\nπ?\",\n0.5, b,".into()),
        ("a.csv", Format::Csv, csv.replace("answer", "answer,").replace(",3", ",3,note").replace("0.5", "0.5,")),
        ("a.tsv", Format::Tsv, separated("\t")),
        ("a.txt", Format::Tsv, separated("\t")),
        ("a.jsonl", Format::Jsonl, rows.join("\n")),
        ("a.json", Format::Jsonl, rows.join("\r")),
        ("a.jsonl", Format::Jsonl, rows.join("\n").replace(first, &chat(first)).replace("\"b\"", &chat(parts))),
        ("a.jsonl", Format::Json, format!("[{}]", rows.join(","))),
        ("a.json", Format::Json, format!(r#"{{"tags": ["x"], "data": [{}]}}"#, rows.join(",\n"))),
        ("a.json", Format::Json, format!(r#"{{"questions": [{}]}}"#, rows.join(",\n"))),
        ("a.json", Format::Json, format!(r#"{{"problem": [{first}, "b"], "answer": [3, 0.5]}}"#)),
        (
            "a.json",
            Format::Json,
            format!(r#"{{"problem": {{"0": {first}, "1": "b"}}, "answer": {{"0": 3, "1": 0.5}}}}"#),
        ),
    ];
    for (name, format, text) in files {
        let file = open(name, &text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!((file.format, &file.problems[..]), (format, &expected[..]), "{text}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{csv}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(open("a.csv", utf16).unwrap().problems, expected);
}

#[test]
fn problems_alone_need_no_structure() {
    for (name, text, expected) in [
        ("a.txt", "One.\nTwo, or three.\n", ["One.", "Two, or three."].as_slice()),
        ("a.txt", "1+1=\n\n2+2=\n3+3=", &["1+1=", "2+2=", "3+3="]),
        ("a.txt", "Find x.\n\nIs 7 prime?\nCompute 4!", &["Find x.", "Is 7 prime?", "Compute 4!"]),
        ("a.txt", "Let x be 2.\nFind 2x.\n\n\nIs 7 prime?", &["Let x be 2.\nFind 2x.", "Is 7 prime?"]),
        ("a.txt", "{1, 2} has how many subsets?", &["{1, 2} has how many subsets?"]),
        ("a.csv", "Problem\nAdd 1, 2\n\"Add 3, 4\"", &["Add 1, 2", "Add 3, 4"]),
        ("a.jsonl", r#"{"problem": "\frac 1 2 \times\ttwo \\beta"}"#, &["\\frac 1 2 \\times\ttwo \\beta"]),
        ("a.json", r#"["a", "b"]"#, &["a", "b"]),
        ("a.json", r#"{"problems": ["a", "b"]}"#, &["a", "b"]),
        ("a.jsonl", r#"{"messages": [{"role": "user", "content": "a"}]}"#, &["a"]),
        ("a.jsonl", r#"{"prompt": [{"role": "user", "text": null, "content": "a"}]}"#, &["a"]),
        ("a.jsonl", r#"{"Question": "b?", "Body": "a"}"#, &["a\nb?"]),
        (
            "a.jsonl",
            "{\"instruction\": \"a\", \"input\": \"\"}\n{\"instruction\": \"b\", \"input\": \"c\"}",
            &["a", "b\nc"],
        ),
    ] {
        assert_eq!(texts(&open(name, text).unwrap().problems), expected, "{text}");
    }
}

#[test]
fn a_bad_file_is_refused_with_the_place_and_the_cause() {
    let deep = format!("{}1{}", r#"{"a":"#.repeat(10_000), "}".repeat(10_000));
    let long = format!("problem\n{}", "x".repeat(1_100_000));
    let rounds = r#"{"messages": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}, {"from": "human", "value": "c"}]}"#;
    for (name, text, cause) in [
        ("a.jsonl", "{\"problem\": \"a\"}\n{\"text\": \"b\"}", "line 2: no text under `problem`; the row has: text"),
        ("a.jsonl", "{\"problem\": \"a\"}\n\n{\"problem\": \"b\"\n{}", "line 3: the JSON that starts here"),
        ("a.jsonl", "{\"problem\": \"a\"}\n7", "line 2: a row must be an object"),
        ("a.jsonl", r#"{"problem": "a", "answer": [1, 2]}"#, "line 1: the answer is a list of different values"),
        ("a.jsonl", r#"{"problem": "a", "answer": {"sum": 1}}"#, "answer.FIELD"),
        ("a.jsonl", r#"{"problem": "\ud83d"}"#, "line 1: `problem` is not valid Unicode"),
        ("a.jsonl", r#"{"prompt": [{"role": "user", "content": [{"type": "image"}]}]}"#, "not text"),
        ("a.jsonl", rounds, "several rounds"),
        ("a.jsonl", &deep, "nested more than 32"),
        ("a.jsonl", "\n", "no problems"),
        ("a.jsonl", r#"{"problem": "π \sqrt 2"}"#, "each backslash of LaTeX twice"),
        ("a.json", "[\n\"a\",\n]", "Remove the comma"),
        ("a.json", "// mine\n[]", "no comments"),
        ("a.json", "[\n{\"problem\": \"a\"},\n{\"problem\": null}]", "line 3 (row 2): no text"),
        ("a.json", r#"{"train": [{"problem": "a"}], "test": [{"problem": "b"}]}"#, "several keys (train, test)"),
        ("a.json", r#"{"problem": ["a", "b"], "answer": [1]}"#, "`answer` does not have the same rows"),
        ("a.csv", "id,answer\n1,2", "the columns are: id, answer"),
        ("a.csv", "Aufgabe,Art\na,proof\nb,text\nc,proof", "the columns are: Aufgabe, Art"),
        ("a.csv", "problem,answer\n", "no problems"),
        ("a.csv", "problem,answer\n\"a\nb\",1\n\n,2", "line 5: no text"),
        ("a.csv", "problem,answer,\na,1\nAdd 1, 2,3", "line 3: the row has 3 cells"),
        ("a.csv", "problem,answer\nAdd 1, 2,3", "line 2: the row has 3 cells"),
        ("a.csv", "problem,answer\na,1\n\"b,2\nc,3", "line 3: a cell that opens with a quote"),
        ("a.csv", "problem,answer\n\"b,2\n\"c\",3", "line 2: a cell that opens with a quote"),
        ("a.csv", "problem,answer,answer\na,1,2", "two columns are called `answer`"),
        ("a.csv", "problem,answer\na,#DIV/0!", "line 2: the answer is the spreadsheet error"),
        ("a.csv", "prompt\n\"[{'role': 'user', 'content': 'a'}]\"", "as Python prints them"),
        ("a.csv", &long, "line 2: the problem is 1.0 MiB long"),
        ("a.txt", "Eins.\n\nZwei.\nDrei.", "line 3: it is not clear"),
        ("a.txt", "a\0b\0", "NUL"),
        ("a.xlsx", "PK", "not an Excel workbook"),
        ("a.xls", "?", "save it as .xlsx or CSV"),
        ("a.csv.gz", "problem\na", "is not gzip"),
        ("a.toml", "steps = 1", "format is not known"),
        ("a.parquet", "PAR1", "damaged"),
    ] {
        let error = open(name, text).expect_err(cause);
        assert!(error.contains(cause) && error.contains(name), "{error}");
    }
    assert!(open("a.jsonl", b"\"a\"\n\"caf\xe9\"").unwrap_err().contains("line 2 is not UTF-8"));
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let oversized = |path: &Path| {
        std::fs::File::create(path)?.set_len(uopsd_core::text::MAX_BYTES + 1)?;
        read(path, &Columns::default())
    };
    assert!(on_file("a.jsonl", "", oversized).unwrap_err().contains("more than 2.0 GiB"));
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

#[test]
fn gzip_is_unpacked_up_to_the_limit() {
    let joined = [gzip(b"problem,answer\na,1\n"), gzip(b"b,2")].concat();
    assert_eq!(texts(&open("a.csv.GZ", &joined).unwrap().problems), ["a", "b"]);
    assert!(open("a.csv.gz", &joined[..joined.len() - 5]).unwrap_err().contains("damaged"));
    let bomb = gzip(&vec![b'a'; 1 << 20]).repeat(3000);
    assert!(open("a.txt.gz", bomb).unwrap_err().contains("more than 2.0 GiB"));
}

#[test]
fn excels_legacy_encodings_are_read() {
    let western = read(&case("excel_western.csv"), &Columns::default()).unwrap();
    assert_eq!(western.problems, [problem("1", "A café’s tea costs £3 – what do 4 cost?", Some("12"))]);
    assert_eq!(western.encoding, Some("windows-1252"));
    for (bytes, text) in [
        (&b"\xcf\xc2\xc3\xe6\xc4\xc4\xd2\xbb\xb8\xf6\xca\xfd\xca\xc7\xd6\xca\xca\xfd"[..], "下面哪一个数是质数"),
        (
            b"\xd1\xea\xee\xeb\xfc\xea\xee \xe1\xf3\xe4\xe5\xf2 \xe4\xe2\xe0\xe6\xe4\xfb \xe4\xe2\xe0?",
            "Сколько будет дважды два?",
        ),
    ] {
        assert_eq!(texts(&open("a.csv", [b"problem\r\n", bytes].concat()).unwrap().problems), [text]);
    }
}

/// Beside the quiz, the workbook has a sheet of notes, a hidden sheet, a title, a remark and a cell in the far corner.
#[test]
fn a_workbooks_cells_are_read_as_they_were_typed() {
    let file = read(&case("workbook.xlsx"), &Columns::default()).unwrap();
    let golds = Vec::from_iter(file.problems.iter().map(|problem| problem.gold.as_deref().unwrap()));
    assert_eq!(golds, ["3", "7%", "2024-01-05", "16:30", "007x", "true", "0.3"]);
    assert_eq!((file.format, &*file.problems[0].problem), (Format::Xlsx, "Add 1, \"2\";\nπ?"));

    let whole = std::fs::read(case("workbook.xlsx")).unwrap();
    for at in (0..whole.len()).step_by(37) {
        let mut bytes = whole.clone();
        bytes[at] ^= 1 << (at % 8);
        assert!(open("a.xlsx", bytes).ok().is_none_or(|damaged| damaged.problems.len() == 7), "byte {at}");
    }
}

#[test]
fn a_folder_is_read_as_the_shards_of_one_set() {
    let in_folder = |names: &[&str]| {
        let folder = tempfile::tempdir().unwrap();
        for name in names {
            let row = format!("{{\"problem\": \"{name}\"}}").into_bytes();
            std::fs::write(folder.path().join(name), if name.ends_with(".gz") { gzip(&row) } else { row }).unwrap();
        }
        read(folder.path(), &Columns::default()).map_err(|error| format!("{error:#}"))
    };
    let file = in_folder(&["train-10.jsonl", "README.txt", "._train-1.jsonl", "train-9.jsonl.gz", "dataset_info.json"]);
    assert_eq!(file.unwrap().problems, unlabelled(&["train-9.jsonl.gz", "train-10.jsonl"]));
    assert!(in_folder(&["train.jsonl", "test.jsonl"]).unwrap_err().contains("several splits (test, train)"));
    assert!(in_folder(&["a.jsonl", "a.csv"]).unwrap_err().contains("several formats"));
    assert!(in_folder(&["README.md"]).unwrap_err().contains("no problem file"));
}

#[test]
fn parquet_skips_an_empty_column_and_names_its_classes() {
    let schema = "message m { optional binary answer (STRING); required binary text (STRING); required int64 label; }";
    let features = r#"{"info": {"features": {"label": {"names": ["neg", "pos"], "_type": "ClassLabel"}}}}"#;
    let metadata = Some(vec![KeyValue::new("huggingface".into(), features.to_owned())]);
    let (properties, mut bytes) = (WriterProperties::builder().set_key_value_metadata(metadata).build(), Vec::new());
    let schema = parse_message_type(schema).unwrap().into();
    let mut file = SerializedFileWriter::new(&mut bytes, schema, properties.into()).unwrap();
    let mut group = file.next_row_group().unwrap();
    for (values, levels) in [(vec![], Some(&[0, 0][..])), (vec!["a".into(), "b".into()], None)] {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&values, levels, None).unwrap();
        column.close().unwrap();
    }
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int64Type>().write_batch(&[1, -1], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.close().unwrap();
    let labelled = |problem| Problem { labels: vec!["neg".into(), "pos".into()], ..problem };
    let expected = [problem("1", "a", Some("pos")), problem("2", "b", None)].map(labelled);
    assert_eq!(open("a.parquet", bytes).unwrap().problems, expected);
}

#[test]
fn golds_are_tidied() {
    let labels = |key: &str, text: &str| {
        let row = serde_json::json!({"problem": "p", key: text}).to_string();
        let Problem { gold, solution, .. } = open("a.jsonl", row).unwrap().problems.remove(0);
        (gold, solution.is_some_and(|solution| solution == text))
    };
    for (key, text, gold, is_solution) in [
        ("answer", "025", Some("25"), false),
        ("answer", " -27.0", Some("-27"), false),
        ("answer", "011", Some("011"), false),
        ("answer", "0250", Some("0250"), false),
        ("answer", "1.10", Some("1.10"), false),
        ("answer", "N/A", None, false),
        ("answer", r"$\boxed{\frac{1}{2}}$", Some(r"\frac{1}{2}"), false),
        ("answer", r"\boxed{1}, \boxed{2}", Some(r"\boxed{1}, \boxed{2}"), false),
        ("answer", "9 * 2 = 18\n#### 18", Some("18"), true),
        ("answer", "#### Step 1\nSo \\boxed{4}.", Some("4"), true),
        ("solution", r"Not \boxed{1} but \boxed{2}.", Some("2"), true),
        ("solution", "34", Some("34"), true),
        ("solution", "It is 3 or so.", None, true),
    ] {
        assert_eq!(labels(key, text), (gold.map(String::from), is_solution), "{text}");
    }
    let gold = |text| open("a.csv", text).unwrap().problems.remove(0).gold.unwrap();
    assert_eq!(gold("problem;answer\na;1,000\nb;2"), "1,000");
    assert_eq!(gold("problem;answer\na;12.500\nb;1 234,5"), "12500");
    assert_eq!(gold("problem;answer\na;3,5\nb;\\pi"), "3.5");
    assert_eq!(gold("problem;answer\na;3,5\nb;0.5"), "3,5");
    assert_eq!(gold("problem,label,solution\na,algebra,\\boxed{1}"), "1");
}

#[test]
fn given_columns_are_joined_and_reach_nested_fields() {
    let text = r#"{"a": "x", "b": {"C": ["y", "z"], "d": 1}, "e": "why", "answer": 2}"#;
    let given = Columns {
        problem: vec!["b.c".into(), "A".into()],
        answer: Some("B.d".into()),
        solution: Some("e".into()),
        ..Columns::default()
    };
    let file = on_file("a.jsonl", text, |path| read(path, &given)).unwrap();
    assert_eq!(file.problems, [Problem { solution: Some("why".into()), ..problem("1", "y\nz\nx", Some("1")) }]);
    assert_eq!(file.used.problem, ["b.C", "a"]);
    assert_eq!(file.columns, ["a", "b.C", "b.d", "e", "answer"]);
    assert_eq!(on_file("a.jsonl", text, columns_of).unwrap(), file.columns);
    let error = on_file("a.csv", "a,b\n1,2", |path| read(path, &given)).unwrap_err();
    assert!(error.contains("no column `b.c`; the columns are: a, b"), "{error}");

    let titled = "Blatt 1\n\nAufgabe;Ergebnis\nAddiere 1, 2;3";
    assert_eq!(on_file("a.csv", titled, columns_of).unwrap(), ["Aufgabe", "Ergebnis"]);
    let given = Columns { problem: vec!["aufgabe".into()], ..Columns::default() };
    assert_eq!(texts(&on_file("a.csv", titled, |path| read(path, &given)).unwrap().problems), ["Addiere 1, 2"]);
}

#[test]
fn ids_are_unique_within_a_file_and_across_shards() {
    let ids = |file: ProblemFile| Vec::from_iter(file.problems.into_iter().map(|problem| problem.id));
    assert_eq!(ids(open("a.csv", "id,problem\n2,a\n,b\n2#2,c\n2,d").unwrap()), ["2", "2#3", "2#2", "2#4"]);
    let twice = on_file("a.txt", "a\nb", |path| read_shards(&[path, path], &Columns::default()));
    assert_eq!(ids(twice.unwrap()), ["1", "2", "3", "4"]);
}

#[test]
fn parquet_in_verls_layout_is_read() {
    let file = open("a.parquet", verl_parquet()).unwrap();
    assert_eq!(
        file.problems,
        [Problem { system: Some("Be brief.".into()), ..problem("1", "a", Some("27")) }, problem("2", "b", Some("0.1"))]
    );
    assert_eq!(file.columns, ["prompt", "reward_model.ground_truth"]);
}

#[test]
fn damaged_parquet_gives_an_error_or_every_row() {
    let whole = verl_parquet();
    let mut refused = 0;
    for at in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= 1 << (at % 8);
        match open("a.parquet", bytes) {
            Ok(file) => assert_eq!(file.problems.len(), 2, "byte {at}"),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn completions_are_read_in_each_layout() {
    let completed = |text: &str| on_file("a.jsonl", text, |path| read_completions(path, &Columns::default()));
    let completions =
        [("x", true), ("y", false)].map(|(text, finished)| ReadyCompletion { text: text.into(), finished });
    let expected = [Completed { problem: problem("1", "p", Some("1")), completions: completions.into() }];
    for text in [
        r#"{"problem": "p", "answer": 1, "completions": ["x", {"text": "y", "finished": false}]}"#,
        r#"{"prompt": "p", "gt": 1, "outputs": [{"text": "x", "finish_reason": "stop"}, {"text": "y", "finish_reason": "length"}]}"#,
        r#"{"problem": "p", "gold": 1, "response": {"choices": [{"message": {"content": "x"}}, {"message": {"content": "y"}, "finish_reason": "length"}]}}"#,
        r#"{"problem": "p", "answer": 1, "completions": null, "choices": [{"text": "x"}, {"text": "y", "finish_reason": "length"}]}"#,
        r#"{"problem": "p", "answer": 1, "generations": ["x", "y"], "finish_reasons": ["stop", "length"]}"#,
        "{\"input\": \"p\", \"label\": 1, \"output\": \"x\"}\n{\"input\": \"p\", \"output\": \"y\", \"finish_reason\": \"length\"}",
    ] {
        assert_eq!(completed(text).unwrap(), expected, "{text}");
    }
    for (text, cause) in [
        (r#"{"problem": "p"}"#, "no column `completions`"),
        (r#"{"doc": {"question": "p"}, "resps": [[["-1.5", "False"]], [["-0.2", "True"]]]}"#, "likelihoods"),
        (r#"{"problem": "p", "completions": []}"#, "line 1: no completions"),
        (r#"{"problem": "p", "completions": ["x", {"words": "y"}]}"#, "line 1: completion 2: there is no `text`"),
    ] {
        assert!(completed(text).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn other_tools_completions_are_voted_on() {
    let votes = |name: &str, text: &str, column| {
        let all = on_file(name, text, |path| read_completions_under(path, &Columns::default(), column)).unwrap();
        let summary = |completed| {
            let Vote { id, gold, majority, rollouts, .. } = Vote::on_completions(completed, 0, &Settings::default());
            let finished = rollouts.iter().filter(|rollout| rollout.finished).count();
            let [gold, majority] = [gold, majority].map(|answer| answer.unwrap_or("-".into()));
            format!("{id}: {majority} for {gold}, {finished} of {} finished", rollouts.len())
        };
        Vec::from_iter(all.into_iter().map(summary))
    };
    let [harness, batch] =
        ["lm_eval_samples.jsonl", "openai_batch.jsonl"].map(|name| std::fs::read_to_string(case(name)).unwrap());
    let two_filters = harness.clone() + &harness.replace("maj@3", "first");
    let failed = r#"{"id": "job-2", "custom_id": "q2", "response": null, "error": {"code": "batch_expired"}}"#;
    let parts =
        r#"[{"type": "reasoning"}, {"type": "message", "content": [{"type": "output_text", "text": "\\boxed{7}"}]}]"#;
    let response =
        format!(r#"{{"custom_id": "q", "response": {{"body": {{"status": "incomplete", "output": {parts}}}}}}}"#);
    let verl = [(1, "\\\\boxed{7}"), (1, ""), (2, "\\\\boxed{8}")].map(|(step, output)| {
        format!(
            r#"{{"input": "user\np\nassistant\n", "output": "{output}", "gts": "7", "score": 0.0, "step": {step}}}"#
        )
    });
    let with_choices = r#"{"question": "q", "choices": ["tin", "zinc"], "answer": 1, "said": ["\\boxed{zinc}"]}"#;
    for (text, column, expected) in [
        (harness, None, &["0: 42 for 42, 3 of 3 finished"][..]),
        (two_filters, None, &["0: 42 for 42, 3 of 3 finished"]),
        (batch.clone(), None, &["q1: 42 for -, 3 of 3 finished"]),
        (batch + failed, None, &["q1: 42 for -, 3 of 3 finished", "q2: - for -, 0 of 1 finished"]),
        (response, None, &["q: 7 for -, 0 of 1 finished"]),
        (verl.join("\n"), None, &["1: 7 for 7, 2 of 2 finished", "3: 8 for 7, 1 of 1 finished"]),
        (with_choices.into(), Some("said"), &["1: B for B, 1 of 1 finished"]),
    ] {
        assert_eq!(votes("a.jsonl", &text, column), expected, "{text}");
    }
}

#[test]
fn a_request_for_a_style_is_told_from_a_mention() {
    use AnswerStyle::*;
    for (text, style) in [
        (r"Add. Put your final answer within \boxed{}.", Some(Boxed)),
        (r"Use \boxed{} for the answer.", Some(Boxed)),
        ("Box your final answer.", Some(Boxed)),
        (r"请将最终答案放在\boxed{}中。", Some(Boxed)),
        (r"The last line should be of the form Answer: \boxed{$Answer}", Some(Boxed)),
        ("End with a line of the form Answer: X", Some(AnswerLine)),
        ("Give the answer after \"Answer:\".", Some(AnswerLine)),
        ("Output the final answer after \"####\".", Some(LastNumber)),
        ("Reply with just the number.", Some(LastNumber)),
        (r"What goes in the box? $3 + \boxed{} = 5$", None),
        (r"Express your answer as a fraction. $\boxed{\phantom{1}} + 2$", None),
        ("Find the slope of the line.\nAnswer:", None),
        ("Round your answer: how many boxed sets are there?", None),
        ("#### Problem 3\nThe final answer can be written as m/n.", None),
    ] {
        assert_eq!(requested_style(text), style, "{text}");
    }
}

#[test]
fn overlap_sees_through_spacing_case_and_instructions() {
    let training = unlabelled(&["What is $1 + 2$?", "Compute $5!$"]);
    let same = [
        "what is  $1+2$ ?\n",
        r"Compute $5!$ Please reason step by step, and put your final answer within \boxed{}.",
        r"Put your answer in \boxed{}. Compute $5!$",
        "Problem: What is $1 + 2$? Let's think step by step and output the final answer after \"####\".",
    ];
    assert_eq!(overlap(&training, &unlabelled(&same)), same.len());
    assert_eq!(
        overlap(&training, &unlabelled(&["What is $1 - 2$?", "Compute $5$", "Compute $5!$ Give the answer mod 7."])),
        0
    );
}

#[test]
fn a_drawing_may_be_left_out_but_not_differ() {
    let problems = unlabelled(&["Find x. [asy] a [/asy]", "Find x. [asy] b [/asy]", "Find x."]);
    let shared = |training: usize, evaluation: usize| {
        overlap(&problems[training..=training], &problems[evaluation..=evaluation])
    };
    assert_eq!([shared(0, 0), shared(0, 1), shared(0, 2), shared(2, 0)], [1, 0, 1, 1]);
}

#[test]
fn holding_out_ignores_labels_and_keeps_copies_and_order() {
    let numbered: Vec<String> = (0..30).map(|index| format!("{}Add {}", " ".repeat(index), index % 20)).collect();
    let problems = unlabelled(&Vec::from_iter(numbered.iter().map(String::as_str)));
    let labelled: Vec<Problem> =
        problems.iter().map(|one| Problem { gold: Some(one.id.clone()), ..one.clone() }).collect();
    let held_with = |seed| hold_out(problems.clone(), 7, seed).unwrap().1;
    assert_ne!(held_with(0), held_with(1));
    for seed in 0..20 {
        let (train, held) = hold_out(labelled.clone(), 7, seed).unwrap();
        assert_eq!((train.len(), held.len(), overlap(&train, &held)), (23, 7, 0));
        assert_eq!(texts(&held), texts(&held_with(seed)));
        assert!([train, held].iter().all(|side| side.is_sorted_by_key(|one| one.id.parse::<usize>().unwrap())));
    }
    assert_eq!(hold_out(unlabelled(&["a", "a", "b", "b"]), 1, 0).unwrap().1.len(), 2);
    assert_eq!(hold_out(problems.clone(), 0, 0).unwrap(), (problems.clone(), vec![]));
    assert!(hold_out(problems, 30, 0).unwrap_err().to_string().contains("20 different problems"));
}

#[test]
fn a_location_is_a_path_an_address_or_a_short_name() {
    let of = |name: &str| Location::of(name.as_ref()).map_err(|error| format!("{error:#}"));
    let hub = |dataset: &str, file: &str| Ok(Location::Hub { dataset: dataset.into(), files: vec![file.into()] });
    assert_eq!(of("hf://datasets/me/sums/data/a b.csv"), hub("me/sums", "data/a b.csv"));
    assert_eq!(of("MATH500"), hub("HuggingFaceH4/MATH-500", "test.jsonl"));
    assert_eq!(of("./math500"), Ok(Location::File("./math500".into())));
    assert!(of("math50").unwrap_err().contains("math500"));
    for address in
        ["me/sums/a.csv", "datasets/me/sums", "datasets/me/sums/../a", "datasets/me/sums//a", r"datasets/me/sums/..\a"]
    {
        assert!(of(&format!("hf://{address}")).unwrap_err().contains("OWNER/NAME/FILE"), "{address}");
    }
}

fn public(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("UOPSD_TEST_DATA").expect("UOPSD_TEST_DATA is set")).join(name)
}

fn public_problems(name: &str) -> Vec<Problem> {
    read(&public("problems").join(name), &Columns::default()).unwrap().problems
}

#[test]
#[ignore = "needs UOPSD_TEST_DATA"]
fn the_public_sets_read_with_no_flags() {
    use AnswerStyle::*;
    for (name, count, golds, second_gold, style) in [
        ("aime24.jsonl", 30, 30, "113", None),
        ("amc23.jsonl", 40, 40, "36", None),
        ("multiarith.jsonl", 600, 600, "8", None),
        ("addsub.jsonl", 395, 395, "26", None),
        ("aime25.jsonl", 30, 30, "588", None),
        ("hmmt25_feb.jsonl", 30, 30, "3375", None),
        ("hmmt25_feb.parquet", 30, 30, "3375", None),
        ("math500.jsonl", 500, 500, "p - q", None),
        ("gsm8k_test.jsonl", 1319, 1319, "3", None),
        ("svamp.json", 1000, 1000, "1", None),
        ("aime24_ttrl.json", 30, 30, "25", None),
        ("verl/aime24.parquet", 30, 30, "25", Some(Boxed)),
        ("verl/aime24_boxed_gold.parquet", 30, 30, "113", None),
        ("verl/dapo_math_17k_sample1000.parquet", 1000, 1000, "2", Some(AnswerLine)),
        ("verl/math_train_sample1000.parquet", 1000, 999, "28", Some(Boxed)),
    ] {
        let problems = public_problems(name);
        let labelled = problems.iter().filter(|problem| problem.gold.is_some()).count();
        assert_eq!(
            (problems.len(), labelled, problems[1].gold.as_deref()),
            (count, golds, Some(second_gold)),
            "{name}"
        );
        assert!(problems.iter().all(|problem| requested_style(&problem.problem) == style), "{name}");
    }
    let error = read(&public("problems/hmmt25_feb_answers.csv"), &Columns::default()).unwrap_err();
    assert!(format!("{error:#}").contains("the columns are: id, answer"));
}

#[test]
#[ignore = "needs UOPSD_TEST_DATA"]
fn copies_of_a_public_set_overlap() {
    let shared = |training, evaluation| overlap(&public_problems(training), &public_problems(evaluation));
    assert_eq!(shared("verl/aime24.parquet", "aime24_ttrl.json"), 30);
    // One of the other two is worded differently, and one ends on a link.
    assert_eq!(shared("verl/aime24.parquet", "aime24.jsonl"), 28);
    assert_eq!(shared("verl/math_train_sample1000.parquet", "math500.jsonl"), 0);
}

#[test]
#[ignore = "needs UOPSD_TEST_DATA"]
fn the_public_completions_read_with_no_flags() {
    for (name, count, gold) in [("qwen25_math_cot_100x8.jsonl", 100, "420"), ("qwen3_4b_opsd_aime25.jsonl", 8, "70")] {
        let all = read_completions(&public("completions").join(name), &Columns::default()).unwrap();
        assert_eq!((all.len(), all[0].problem.gold.as_deref()), (count, Some(gold)));
        assert!(all.iter().all(|completed| completed.completions.len() == 8));
        assert!(all[0].completions[0].text.contains(&format!("\\boxed{{{gold}}}")));
    }
}
