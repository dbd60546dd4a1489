//! Values and numbers as reports write them.

use itertools::Itertools;

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    number.to_string().as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

/// A number to three significant digits.
pub fn rounded(number: f64) -> String {
    let number: f64 = format!("{number:.2e}").parse().expect("it was just written");
    match number {
        0.0 => "0".into(),
        100.0.. => grouped(number as u64),
        _ => format!("{number:.*}", (2.0 - number.log10().floor()) as usize),
    }
}

/// A count with its noun, such as "1 node" or "3 nodes".
pub fn counted(count: usize, thing: &str) -> String {
    format!("{} {thing}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

pub fn capitalised(words: &str) -> String {
    words.chars().take(1).flat_map(char::to_uppercase).chain(words.chars().skip(1)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn figures_have_three_significant_digits() {
        let shown = [0.0, 0.012345, 0.9996, 6.0, 99.96, 1598.4].map(super::rounded);
        assert_eq!(shown, ["0", "0.0123", "1.00", "6.00", "100", "1,600"]);
    }
}
