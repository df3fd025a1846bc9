//! Think blocks, which never hold the answer.

/// What is left of a completion without its think blocks, closed or not. Some chat templates open the block in
/// the prompt: `starts_thinking`.
pub fn without_thinking(text: &str, starts_thinking: bool) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    let closes_first = text.find("</think>").is_some_and(|close| !text[..close].contains("<think>"));
    let mut is_thinking = starts_thinking || closes_first;
    loop {
        if is_thinking {
            let Some((_, after)) = rest.split_once("</think>") else { return kept };
            rest = after.trim_start();
        }
        let Some((before, after)) = rest.split_once("<think>") else { return kept + rest };
        kept += before;
        (rest, is_thinking) = (after, true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_is_removed() {
        assert_eq!(without_thinking("<think>a</think>\n\nb", false), "b");
        assert_eq!(without_thinking("a<think>b</think>c<think>d", false), "ac");
        assert_eq!(without_thinking("a</think>b", false), "b");
        assert_eq!(without_thinking("still going", true), "");
        assert_eq!(without_thinking(" plain\n", false), " plain\n");
    }
}
