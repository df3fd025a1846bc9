//! Questions whose answer is one of a few labels.

use super::rows::Draft;
use super::table::listed;
use super::wording::{is_wordy, plain, position_among};
use anyhow::{Result, anyhow};
use regex::Regex;
use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

/// A single gold shows that a file has one of these.
const KNOWN: [&[&str]; 3] = [&["yes", "no"], &["true", "false"], &["yes", "no", "maybe"]];
const SYNONYMS: [[&str; 4]; 2] = [["yes", "true", "y", "1"], ["no", "false", "n", "0"]];
/// Other golds are labels if they are this few and this short, and each comes back.
const MOST_INFERRED: usize = 20;
const MOST_WORDS: usize = 4;
const PROBLEMS_PER_LABEL: usize = 3;

/// The label that `answer` is, or opens with as in `No, it is not`.
pub fn named_by<'a>(answer: &str, labels: &'a [String]) -> Option<&'a String> {
    spelled(answer, labels).or_else(|| {
        let words = plain(answer);
        let (opening, rest) = words.split_once([',', '.', ':', ';', '!', '(', '，', '。'])?;
        // `yes, no` names two, and `1.5` is not 1.
        let stands_alone = spelled(rest, labels).is_none() && !rest.starts_with(|next: char| next.is_ascii_digit());
        spelled(opening, labels).filter(|_| stands_alone)
    })
}

/// The label that the whole of `answer` is.
pub fn spelled<'a>(answer: &str, labels: &'a [String]) -> Option<&'a String> {
    let synonym = || {
        let words = plain(answer).to_lowercase();
        let synonyms = SYNONYMS.iter().find(|synonyms| synonyms.contains(&words.as_str()))?;
        labels.iter().find(|label| synonyms[..2].contains(&label.to_lowercase().as_str()))
    };
    position_among(answer, labels).map(|position| &labels[position]).or_else(synonym)
}

/// Spells each gold as one of the `given` labels. Golds that are all numbers count through them.
pub(super) fn apply(drafts: &mut [Draft], given: &[String]) -> Result<()> {
    let is_labelled = |draft: &&mut Draft| draft.problem.gold.is_some() && draft.problem.choices.is_empty();
    let mut labelled = Vec::from_iter(drafts.iter_mut().filter(is_labelled));
    let golds = || labelled.iter().flat_map(|draft| &draft.problem.gold);
    let counted =
        |first: usize| golds().map(|gold| given.get(gold.parse::<usize>().ok()?.checked_sub(first)?)).collect();
    let are_numbers = given.iter().any(|label| label.parse::<f64>().is_ok());
    let labels: Option<Vec<&String>> = golds().map(|gold| spelled(gold, given)).collect();
    let Some(labels) = labels.or_else(|| (0..=1).filter(|_| !are_numbers).find_map(counted)) else {
        let (at, gold) = golds().enumerate().find(|(_, gold)| spelled(gold, given).is_none()).expect("one did not fit");
        return Err(labelled[at].locate(anyhow!("the answer `{gold:.60}` is none of --labels: {}", listed(given))));
    };
    labelled.iter_mut().zip(labels).for_each(|(draft, label)| draft.problem.gold = Some(label.clone()));
    Ok(())
}

/// Yes and no, or the like, if the golds are those. In a file without golds, the questions must ask for them.
pub(super) fn known(drafts: &[Draft]) -> Option<Vec<String>> {
    let golds = || drafts.iter().flat_map(|draft| &draft.problem.gold);
    let fits = |labels: &&[&str]| match golds().next() {
        Some(_) => {
            golds().all(|gold| labels.iter().any(|label| gold.trim_end_matches('.').eq_ignore_ascii_case(label)))
        }
        None => drafts.iter().all(|draft| asks_for(draft, labels)),
    };
    Some(KNOWN.into_iter().find(fits)?.iter().map(|&label| label.into()).collect())
}

fn asks_for(draft: &Draft, labels: &[&str]) -> bool {
    static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)\b(yes|true)["'*]*(?: or |/)["'*]*(no|false)["'*]*(?:[.:?)\n]|$| only\b)"#).expect("valid")
    });
    let mut requests =
        draft.problem.system.iter().chain([&draft.problem.problem]).flat_map(|text| REQUEST.captures(text));
    requests.any(|request| request.extract::<2>().1.map(str::to_lowercase)[..] == *labels)
}

/// The golds, in alphabetical order, if they are a few words that keep coming back.
pub(super) fn recurring(drafts: &[Draft]) -> Option<Vec<String>> {
    let mut uses: BTreeMap<String, (&String, HashSet<&str>)> = BTreeMap::new();
    for (gold, problem) in drafts.iter().filter_map(|draft| Some((draft.problem.gold.as_ref()?, &draft.problem))) {
        let is_label = is_wordy(gold)
            && !gold.starts_with(|first: char| first.is_ascii_digit())
            && gold.split_whitespace().count() <= MOST_WORDS;
        if !is_label || !problem.aliases.is_empty() || uses.len() > MOST_INFERRED {
            return None;
        }
        let (spelling, problems) = uses.entry(gold.to_lowercase()).or_insert((gold, HashSet::new()));
        *spelling = gold.max(spelling);
        problems.insert(&problem.problem);
    }
    let counts = || uses.values().map(|(_, problems)| problems.len());
    let recur = counts().all(|count| count > 1) && counts().sum::<usize>() >= PROBLEMS_PER_LABEL * uses.len();
    (recur && (2..=MOST_INFERRED).contains(&uses.len()))
        .then(|| uses.values().map(|(label, _)| (*label).clone()).collect())
}
