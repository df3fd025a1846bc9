//! 95% intervals over problems, in percent.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

const NORMAL_QUANTILE: f64 = 1.959_963_984_540_054;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub value: f64,
    /// Its lower and upper end.
    pub interval: [f64; 2],
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64
}

/// The mean of each problem's share of `samples`. This is Wilson's interval, which holds near 0 and 100, for as many
/// independent trials as would vary as much: a problem's samples are not independent.
pub fn of_shares(shares: &[f64], samples: usize) -> Estimate {
    let (share, variance) = (mean(shares), variance(shares));
    let worth = if variance > 0.0 { (share * (1.0 - share) / variance).min(samples as f64) } else { 1.0 };
    let prior = NORMAL_QUANTILE.powi(2) / (worth * shares.len() as f64);
    let (centre, half) = (share + prior / 2.0, (prior * (share * (1.0 - share) + prior / 4.0)).sqrt());
    let interval = [(centre - half).max(0.0), centre + half].map(|end| 100.0 * (end / (1.0 + prior)).min(1.0));
    Estimate { value: 100.0 * share, interval }
}

/// The mean of each problem's difference in share, with Student's interval.
pub fn of_differences(differences: &[f64]) -> Estimate {
    let (count, mean, variance) = (differences.len() as f64, mean(differences), variance(differences));
    let half = match StudentsT::new(0.0, 1.0, count - 1.0) {
        Ok(student) if variance > 0.0 => student.inverse_cdf(0.975) * (variance / (count - 1.0)).sqrt(),
        // Where no problem differs from the others, up to 3 in so many still could.
        _ => 3.0 / count,
    };
    Estimate { value: 100.0 * mean, interval: [mean - half, mean + half].map(|end| 100.0 * end.clamp(-1.0, 1.0)) }
}

/// The plain mean of independent estimates. The distances to each end add in quadrature.
pub fn of_mean(estimates: &[Estimate]) -> Estimate {
    let count = estimates.len() as f64;
    let value = estimates.iter().map(|estimate| estimate.value).sum::<f64>() / count;
    let reach = |end: usize| estimates.iter().map(|one| (one.interval[end] - one.value).powi(2)).sum::<f64>().sqrt();
    Estimate { value, interval: [value - reach(0) / count, value + reach(1) / count] }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    fn rounded(estimate: Estimate) -> [f64; 2] {
        estimate.interval.map(|end| (100.0 * end).round() / 100.0)
    }

    #[test]
    fn textbook_cases() {
        assert_eq!(rounded(of_shares(&[&[1.0; 8][..], &[0.0; 2]].concat(), 4)), [49.02, 94.33]);
        assert_eq!(rounded(of_shares(&[0.0; 30], 4)), [0.0, 11.35]);
        assert_eq!(rounded(of_differences(&[0.1, 0.2, 0.3, 0.4, 0.5])), [10.37, 49.63]);
        assert_eq!(rounded(of_differences(&[0.5])), [-100.0, 100.0]);
        assert_eq!(of_mean(&[Estimate { value: 5.0, interval: [1.0, 7.0] }; 4]).interval, [3.0, 6.0]);
    }

    #[test]
    fn intervals_cover_the_truth_19_times_in_20() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let covers =
            |estimate: Estimate, truth| usize::from((estimate.interval[0]..=estimate.interval[1]).contains(&truth));
        let mut covered = [0, 0];
        for _ in 0..2000 {
            // 30 problems of uneven difficulty, with 4 samples each: a mean of 20% before and of 25% after.
            let mut problem = |_| {
                let ease = rng.random::<f64>();
                let [before, after] =
                    [4, 3].map(|power| (0..4).filter(|_| rng.random_bool(ease.powi(power))).count() as f64 / 4.0);
                (before, after - before)
            };
            let (shares, differences): (Vec<f64>, Vec<f64>) = (0..30).map(&mut problem).unzip();
            covered[0] += covers(of_shares(&shares, 4), 20.0);
            covered[1] += covers(of_differences(&differences), 5.0);
        }
        assert!(covered.iter().all(|count| (1860..1950).contains(count)), "{covered:?}");
    }
}
