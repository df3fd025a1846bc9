//! Figures as text.

use uopsd::core::intervals::Estimate;
use uopsd::core::naming::file_name;
use uopsd::core::run::EvalRecord;
use uopsd::core::scores::OutcomeCounts;

/// At most `width` characters of `text` on one line, with none that could steer a terminal.
pub fn excerpt(text: &str, width: usize) -> String {
    let words =
        text.split(|letter: char| letter.is_whitespace() || letter.is_control()).filter(|word| !word.is_empty());
    let mut letters = words.flat_map(|word| word.chars().chain([' ']));
    let start: String = letters.by_ref().take(width).collect();
    start.trim_end().to_owned() + if letters.nth(1).is_some() { "…" } else { "" }
}

/// Aligned columns; the first row is the heading.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn with_interval(Estimate { value, interval: [low, high] }: Estimate) -> String {
    format!("{value:.1} [{low:.1}, {high:.1}]")
}

pub fn change(Estimate { value, interval: [low, high] }: Estimate) -> String {
    format!("{value:+.1} [{low:+.1}, {high:+.1}]")
}

pub fn outcomes(counts: OutcomeCounts) -> String {
    let shown = counts.each().enumerate().filter(|&(place, (_, count))| place == 0 || count > 0);
    shown.map(|(_, (outcome, count))| format!("{count} {}", outcome.label())).collect::<Vec<_>>().join(", ")
}

/// Files with different sample counts have a mean with none.
fn samples(record: &EvalRecord) -> String {
    if record.samples == 0 { "k".into() } else { record.samples.to_string() }
}

pub fn scores(record: &EvalRecord) -> String {
    let (k, accuracy) = (samples(record), record.accuracy);
    let avg = record.estimates().map_or(format!("{:.1}", accuracy.avg), |estimates| with_interval(estimates.avg));
    format!("avg@{k} {avg}  maj@{k} {:.1}  pass@{k} {:.1}", accuracy.maj, accuracy.pass)
}

/// The last evaluation of a training run beside its first.
pub fn before_and_after(evals: &[EvalRecord]) -> Vec<String> {
    let Some(last) = evals.last().filter(|last| last.step > 0) else { return Vec::new() };
    let line = |(before, after): (EvalRecord, EvalRecord)| {
        let pairs = before.accuracy.named().into_iter().zip(after.accuracy.named());
        let scores: String =
            pairs.map(|((name, from), (_, to))| format!("{name}@{} {from:.1} → {to:.1}   ", samples(&after))).collect();
        let verdict = after.change.map_or(String::new(), |changes| {
            let is_clear = changes.avg.interval[0] > 0.0 || changes.avg.interval[1] < 0.0;
            let verdict = if is_clear { "" } else { "; no clear change" };
            format!("\n  change in avg, with its 95% interval: {}{verdict}", change(changes.avg))
        });
        format!("{}: {scores}({} problems, step 0 → {}){verdict}", file_name(&after.file), after.problems, after.step)
    };
    let [before, after] = [0, last.step].map(|step| EvalRecord::at_step(evals, step));
    // An evaluation that was stopped lacks files, so its mean is not the first one's.
    let count = if before.len() == after.len() {
        after.len()
    } else {
        evals.iter().filter(|eval| eval.step == last.step).count()
    };
    before.into_iter().zip(after).take(count).map(line).collect()
}

/// The base's records (step 0) and an adapter's, as a table.
pub fn evaluation(records: &[EvalRecord]) -> String {
    let heading =
        ["problems", "", "n", "k", "avg@k", "maj@k", "pass@k", "length", "cut off", "forced", "no answer", "looping"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    for base in records.iter().filter(|record| record.step == 0) {
        for record in records.iter().filter(|record| record.file == base.file) {
            let (name, rollouts) = (if record.step == 0 { "base" } else { "adapter" }, record.rollouts);
            let mut row = vec![file_name(&record.file), name.into(), record.problems.to_string(), samples(record)];
            row.extend(record.estimates().iter().flat_map(|all| all.named()).map(|(_, score)| with_interval(score)));
            row.push(format!("{:.0}", rollouts.mean_length));
            row.extend(
                [rollouts.cut_off, rollouts.forced, rollouts.answerless, rollouts.looping]
                    .map(|percent| format!("{percent:.1}%")),
            );
            rows.push(row);
            rows.extend(record.change.map(|changes| {
                let start = ["", "change", "", ""].map(String::from).into_iter();
                start.chain(changes.named().map(|(_, score)| change(score))).collect()
            }));
        }
    }
    rows.iter_mut().for_each(|row| row.resize(heading.len(), String::new()));
    table(&rows) + "\nIn percent, with 95% intervals over problems."
}
