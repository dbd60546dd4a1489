//! The sums that some choice among a list of amounts comes to.

/// Beyond this many stretches the gaps between them are forgotten, which bounds the memory.
const MOST_STRETCHES: usize = 1 << 16;

/// Stretches of consecutive sums, in order, each with its least and its greatest.
pub(super) struct Sums {
    stretches: Vec<[i128; 2]>,
    /// If this is false, the stretches hold more than the possible sums.
    pub is_exact: bool,
}

impl Sums {
    pub fn of(mut amounts: Vec<i128>) -> Sums {
        let mut sums = Sums { stretches: vec![[0, 0]], is_exact: true };
        amounts.sort_unstable_by_key(|&amount| (amount.abs(), amount));
        for equal in amounts.chunk_by(|one, other| one == other) {
            // Batches of 1, 2, 4 and so on make up any number of them.
            let mut left = equal.len() as i128;
            let mut batch = 1;
            while left > 0 {
                sums.allow(batch.min(left) * equal[0]);
                left -= batch;
                batch *= 2;
            }
        }
        sums
    }

    fn allow(&mut self, amount: i128) {
        let shifted: Vec<[i128; 2]> = self.stretches.iter().map(|ends| ends.map(|end| end + amount)).collect();
        self.stretches.extend(shifted);
        self.stretches.sort();
        self.stretches.dedup_by(|next, kept| {
            let touches = next[0] <= kept[1] + 1;
            if touches {
                kept[1] = kept[1].max(next[1]);
            }
            touches
        });
        if self.stretches.len() > MOST_STRETCHES {
            *self = Sums { stretches: vec![[self.least(), self.most()]], is_exact: false };
        }
    }

    pub fn least(&self) -> i128 {
        self.stretches[0][0]
    }

    pub fn most(&self) -> i128 {
        self.stretches[self.stretches.len() - 1][1]
    }

    pub fn contains(&self, sum: i128) -> bool {
        (self.least()..=self.most()).contains(&sum) && self.gap_around(sum).is_none()
    }

    /// The nearest sums below and above a number that lies between two of them.
    pub fn gap_around(&self, number: i128) -> Option<[i128; 2]> {
        let next = self.stretches.partition_point(|&[_, most]| most < number);
        let above = self.stretches.get(next)?[0];
        let below = self.stretches[next.checked_sub(1)?][1];
        (number < above).then_some([below, above])
    }
}
