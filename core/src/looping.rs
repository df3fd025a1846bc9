//! Telling whether a completion has fallen into a loop.

const SHORTEST_TAIL: usize = 30;
const FEWEST_REPEATS: usize = 3;

/// Whether a tail of at least 30 items repeats one period at least 3 times. It takes linear time.
pub fn ends_in_loop<T: PartialEq>(items: &[T]) -> bool {
    let from_end = |index: usize| &items[items.len() - 1 - index];
    // Knuth, Morris and Pratt's table: a tail's shortest period is its length less its longest border.
    let mut borders = vec![0; items.len()];
    (1..items.len()).any(|index| {
        let mut border = borders[index - 1];
        while border > 0 && from_end(index) != from_end(border) {
            border = borders[border - 1];
        }
        borders[index] = border + usize::from(from_end(index) == from_end(border));
        let length = index + 1;
        length >= SHORTEST_TAIL && length >= FEWEST_REPEATS * (length - borders[index])
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    #[test]
    fn it_agrees_with_the_definition() {
        let mut loops = 0;
        for seed in 0..500 {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let mut random = |most| (0..rng.random_range(1..most)).map(|_| rng.random_range(0..2)).collect::<Vec<u8>>();
            let (mut items, period, tail) = (random(20), random(20), random(60).len());
            items.extend(period.iter().cycle().take(tail));
            let repeats = |tail: &[u8], period| tail[period..] == tail[..tail.len() - period];
            let expected = (30..=items.len())
                .any(|length| (1..=length / 3).any(|period| repeats(&items[items.len() - length..], period)));
            assert_eq!(ends_in_loop(&items), expected, "{items:?}");
            loops += usize::from(expected);
        }
        assert!((100..400).contains(&loops) && !ends_in_loop::<u8>(&[]));
    }
}
