//! The one spelling of each LaTeX command and Unicode symbol that has several.

pub fn command_symbol(name: &str) -> Option<&'static str> {
    Some(match name {
        "left" | "right" | "displaystyle" | "textstyle" | "rm" | "bf" | "middle" => "",
        "big" | "Big" | "bigg" | "Bigg" | "bigl" | "bigr" | "Bigl" | "Bigr" | "biggl" | "biggr" => "",
        "dfrac" | "tfrac" | "cfrac" => r"\frac ",
        "dbinom" | "tbinom" => r"\binom ",
        "bar" => r"\overline ",
        "sqrt" => "√",
        "cdot" | "times" | "ast" => "*",
        "div" => "/",
        "pm" => "±",
        "mp" => "∓",
        "le" | "leq" | "leqslant" => "≤",
        "ge" | "geq" | "geqslant" => "≥",
        "lt" => "<",
        "gt" => ">",
        "ne" | "neq" => "≠",
        "approx" => "≈",
        "in" => "∈",
        "cup" => "∪",
        "cap" => "∩",
        "lor" | "vee" => " or ",
        "land" | "wedge" => " and ",
        "infty" => "∞",
        "emptyset" | "varnothing" => "∅",
        "dots" | "ldots" | "cdots" => "…",
        "mid" | "vert" | "lvert" | "rvert" => "|",
        "colon" => ":",
        "lbrace" => "⦃",
        "rbrace" => "⦄",
        "langle" => "⟨",
        "rangle" => "⟩",
        "lfloor" => "⌊",
        "rfloor" => "⌋",
        "lceil" => "⌈",
        "rceil" => "⌉",
        "angle" => "∠",
        "triangle" => "△",
        "to" | "rightarrow" => "→",
        "setminus" | "backslash" => "∖",
        "varphi" => "φ",
        "varepsilon" => "ε",
        "Omega" => "Ω",
        "pounds" => "£",
        "euro" => "€",
        _ => return None,
    })
}

pub fn plain_symbol(symbol: char) -> Option<&'static str> {
    Some(match symbol {
        '−' | '–' | '—' | '‐' | '‑' => "-",
        '×' | '·' | '⋅' | '∗' => "*",
        '÷' | '⁄' | '∕' => "/",
        '⩽' | '≦' => "≤",
        '⩾' | '≧' => "≥",
        '、' => ",",
        '。' => ".",
        '∶' => ":",
        '【' => "[",
        '】' => "]",
        '￥' => "¥",
        '℃' => "°C",
        '℉' => "°F",
        '\u{2126}' => "Ω",
        '∛' => "√[3]",
        '∜' => "√[4]",
        '½' => r"\frac{1}{2}",
        '⅓' => r"\frac{1}{3}",
        '⅔' => r"\frac{2}{3}",
        '¼' => r"\frac{1}{4}",
        '¾' => r"\frac{3}{4}",
        '⅛' => r"\frac{1}{8}",
        _ => return None,
    })
}

pub fn greek_letter(name: &str) -> Option<char> {
    const NAMES: &str = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho \
        varsigma sigma tau upsilon phi chi psi omega";
    NAMES.split(' ').zip('α'..='ω').find_map(|(known, letter)| (known == name).then_some(letter))
}
