//! The points of a chart, in memory that does not grow with the reads.

use crate::report::Curve;
use itertools::Itertools;

const MOST_POINTS: usize = 40_000;
/// Past that, each of so many equal stretches of the history keeps its lowest and its highest read.
const STRETCHES: u64 = 5000;

/// The `index` of each read, with its value on each curve. The first curve is what was read.
#[derive(Default)]
pub(super) struct Points<const N: usize>(Vec<(u64, [f64; N])>);

impl<const N: usize> Points<N> {
    pub fn add(&mut self, index: u64, values: [i128; N]) {
        self.0.push((index, values.map(|value| value as f64)));
        if self.0.len() > MOST_POINTS {
            self.0.sort_by_key(|&(index, _)| index);
            let width = (self.0[MOST_POINTS].0 - self.0[0].0) / STRETCHES + 1;
            let stretches = self.0.chunk_by(|one, next| one.0 / width == next.0 / width);
            let extremes =
                stretches.map(|all| all.iter().copied().minmax_by(|one, other| one.1[0].total_cmp(&other.1[0])));
            self.0 = extremes.filter_map(|ends| ends.into_option()).flat_map(<[_; 2]>::from).dedup().collect();
        }
    }

    pub fn into_curves(mut self, names: [&str; N]) -> Vec<Curve> {
        self.0.sort_by_key(|&(index, _)| index);
        let points = |curve: usize| self.0.iter().map(|&(index, values)| (index, values[curve])).collect();
        (0..N).map(|curve| Curve { name: names[curve].into(), points: points(curve) }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_curve_keeps_its_outliers_and_all_its_length() {
        let mut points = Points::default();
        (0..300_000).for_each(|index| points.add(index, [if index == 777 { -5 } else { i128::from(index % 3) }]));
        let points = points.into_curves(["read"]).remove(0).points;
        assert!(points.len() <= MOST_POINTS && points.contains(&(777, -5.0)));
        assert!(points.array_windows().all(|[one, next]| next.0 - one.0 < 300));
    }
}
