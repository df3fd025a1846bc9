//! The words that have a meaning: units, number words, and words that change the number before them.

/// Spellings in the singular, the base unit, and how many of it make one, as a fraction.
const UNITS: [(&[&str], &str, u64, u64); 33] = [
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
    (&["l", "liter", "litre", "升"], "l", 1, 1),
    (&["s", "sec", "second", "秒"], "s", 1, 1),
    (&["min", "minute", "分钟"], "s", 60, 1),
    (&["h", "hr", "hour", "小时"], "s", 3600, 1),
    (&["day", "天"], "s", 86_400, 1),
    (&["¢", "cent"], "$", 1, 100),
    (&["$", "dollar", "usd", "美元"], "$", 1, 1),
    (&["€", "euro"], "€", 1, 1),
    (&["¥", "yuan", "元"], "¥", 1, 1),
    (&["c", "celsius"], "c", 1, 1),
    (&["f", "fahrenheit"], "f", 1, 1),
    (&["am"], "am", 1, 1),
    (&["pm"], "pm", 1, 1),
    (&["sq", "square"], "square", 1, 1),
];

/// A unit's base unit, and the fraction that converts to it.
pub fn unit(word: &str) -> Option<(&'static str, u64, u64)> {
    let find = |word| UNITS.iter().find(|(spellings, ..)| spellings.contains(&word));
    let &(_, base, above, below) = find(word).or_else(|| find(singular(word)))?;
    Some((base, above, below))
}

pub fn singular(word: &str) -> &str {
    word.strip_suffix('s').filter(|stem| stem.len() >= 2).unwrap_or(word)
}

/// The factor that `million` and its like stand for.
pub fn scale(word: &str) -> Option<u64> {
    Some(match singular(word) {
        "dozen" => 12,
        "hundred" | "百" => 100,
        "thousand" | "千" => 1000,
        "万" => 10_000,
        "million" | "百万" => 1_000_000,
        "千万" => 10_000_000,
        "亿" => 100_000_000,
        "billion" => 1_000_000_000,
        "trillion" => 1_000_000_000_000,
        _ => return None,
    })
}

pub fn number_word(word: &str) -> Option<usize> {
    const ENGLISH: &str = "zero one two three four five six seven eight nine ten eleven twelve";
    const CHINESE: &str = "零 一 二 三 四 五 六 七 八 九 十";
    [ENGLISH, CHINESE].iter().find_map(|numbers| numbers.split(' ').position(|number| number == word))
}

/// Whether a number followed by this word is no longer that number, so that the word is no unit.
pub fn changes_a_number(word: &str) -> bool {
    const ENGLISH: &str = "not no never if unless than least most more less fewer greater over under above below plus \
        minus negative divided half halve third fourth fifth sixth seventh eighth ninth tenth hundredth thousandth \
        factorial root power repeating recurring choose mod modulo wrong incorrect impossible";
    ENGLISH.split(' ').any(|known| known == word || known == singular(word))
        || ["以上", "以下", "不", "半", "多", "分之", "次方"].iter().any(|part| word.contains(part))
        || number_word(word).is_some()
        || scale(word).is_some()
}

pub fn is_chinese(character: char) -> bool {
    ('\u{4e00}'..='\u{9fff}').contains(&character)
}
