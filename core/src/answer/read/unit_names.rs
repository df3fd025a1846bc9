//! The names and symbols of units. In a symbol, capitals matter: `mW` is not `MW`.

use super::vocabulary::singular;

/// Spellings in the singular, the base unit, and how many of it make one, as a fraction.
const UNITS: &[(&[&str], &str, u64, u64)] = &[
    (&["%", "percent", "percentage", "pct"], "%", 1, 100),
    (&["°", "degree", "deg", "度"], "°", 1, 1),
    (&["rad", "radian", "弧度"], "rad", 1, 1),
    (&["mm", "millimeter", "millimetre", "毫米"], "m", 1, 1000),
    (&["cm", "centimeter", "centimetre", "厘米"], "m", 1, 100),
    (&["m", "meter", "metre", "米"], "m", 1, 1),
    (&["km", "kilometer", "kilometre", "千米", "公里"], "m", 1000, 1),
    (&["in", "inch", "inches"], "m", 254, 10_000),
    (&["ft", "foot", "feet"], "m", 3048, 10_000),
    (&["yd", "yard"], "m", 9144, 10_000),
    (&["mi", "mile"], "m", 1_609_344, 1000),
    (&["mph"], "m/s", 44_704, 100_000),
    (&["kph", "kmph"], "m/s", 1000, 3600),
    (&["mg", "milligram"], "g", 1, 1000),
    (&["g", "gram", "克"], "g", 1, 1),
    (&["kg", "kilogram", "千克", "公斤"], "g", 1000, 1),
    (&["oz", "ounce"], "lb", 1, 16),
    (&["lb", "pound"], "lb", 1, 1),
    (&["ml", "milliliter", "millilitre", "毫升"], "l", 1, 1000),
    (&["l", "L", "liter", "litre", "升"], "l", 1, 1),
    (&["s", "sec", "second", "秒"], "s", 1, 1),
    (&["min", "minute", "分钟"], "s", 60, 1),
    (&["h", "hr", "hour", "小时"], "s", 3600, 1),
    (&["day", "天"], "s", 86_400, 1),
    (&["week"], "s", 604_800, 1),
    (&["month"], "year", 1, 12),
    (&["year", "yr"], "year", 1, 1),
    (&["decade"], "year", 10, 1),
    (&["century", "centuries"], "year", 100, 1),
    (&["¢", "cent"], "$", 1, 100),
    (&["$", "dollar", "usd", "美元"], "$", 1, 1),
    (&["€", "euro"], "€", 1, 1),
    (&["₹", "rupee"], "₹", 1, 1),
    (&["£"], "£", 1, 1),
    (&["¥", "yuan", "元"], "¥", 1, 1),
    (&["c", "celsius"], "C", 1, 1),
    (&["f", "fahrenheit"], "F", 1, 1),
    (&["am"], "am", 1, 1),
    (&["pm"], "pm", 1, 1),
    (&["sq", "square"], "square", 1, 1),
];

/// The symbols and names of the units that take a prefix, with the base unit first.
const METRIC: [(&[&str], &[&str]); 19] = [
    (&["m"], &["meter", "metre"]),
    (&["g"], &["gram"]),
    (&["s"], &["second"]),
    (&["l", "L"], &["liter", "litre"]),
    (&["W"], &["watt", "瓦"]),
    (&["J"], &["joule", "焦"]),
    (&["N"], &["newton"]),
    (&["V"], &["volt", "伏"]),
    (&["A"], &["ampere", "amp"]),
    (&["Ω"], &["ohm"]),
    (&["Hz"], &["hertz"]),
    (&["Pa"], &["pascal"]),
    (&["K"], &["kelvin"]),
    (&["C"], &["coulomb"]),
    (&["F"], &["farad"]),
    (&["eV"], &["electronvolt"]),
    (&["Wh"], &[]),
    (&["mol"], &["mole"]),
    (&["cal"], &["calorie", "卡"]),
];

/// The symbol and names of each prefix, and its power of ten.
const PREFIXES: [(&str, &[&str], i32); 9] = [
    ("", &[""], 0),
    ("T", &["tera"], 12),
    ("G", &["giga"], 9),
    ("M", &["mega", "兆"], 6),
    ("k", &["kilo", "千"], 3),
    ("c", &["centi"], -2),
    ("m", &["milli", "毫"], -3),
    ("µ", &["micro"], -6),
    ("n", &["nano"], -9),
];

/// A base unit, and the fraction that converts to it.
type Conversion = (&'static str, u64, u64);

pub fn unit(word: &str) -> Option<Conversion> {
    // `KG` and `Km` are no symbols, so their capitals are only style.
    metric(word).or_else(|| common_unit(word))
}

/// A unit of everyday life, which is likelier than a product of the same letters.
pub fn common_unit(word: &str) -> Option<Conversion> {
    let find = |word: &str| UNITS.iter().find(|(spellings, ..)| spellings.contains(&word));
    let lower = if word.len() > 1 { word.to_lowercase() } else { word.to_owned() };
    let &(_, base, above, below) = find(&lower).or_else(|| find(singular(&lower)))?;
    Some((base, above, below))
}

fn metric(word: &str) -> Option<Conversion> {
    PREFIXES.iter().find_map(|&(prefix_symbol, prefix_names, power)| {
        let symbol = word.strip_prefix(prefix_symbol);
        let name = prefix_names.iter().find_map(|prefix| singular(word).strip_prefix(prefix));
        let is_among = |rest: Option<&str>, units: &[&str]| rest.is_some_and(|rest| units.contains(&rest));
        let (symbols, _) = METRIC.iter().find(|(symbols, names)| is_among(symbol, symbols) || is_among(name, names))?;
        Some((symbols[0], 10u64.pow(power.max(0) as u32), 10u64.pow((-power).max(0) as u32)))
    })
}

/// Whether a word is short or has capitals within it, as `Mb` and `mHz` do, so that it must keep its case.
pub fn is_symbol(word: &str) -> bool {
    let has_inner_capital = word.chars().skip(1).any(|letter| letter.is_ascii_uppercase());
    let is_mixed = has_inner_capital && word.contains(|letter: char| letter.is_ascii_lowercase());
    word.contains(|letter: char| letter.is_ascii_uppercase())
        && (word.len() <= 2 || is_mixed || metric(word).is_some() || word.ends_with("bps"))
}
