//! Cuts an operation's words into the elements of its values, so that repeats can be marked and long values shortened.

use crate::analysis::timeline::Placed;
use crate::analysis::words::grouped;
use itertools::Itertools;

/// Longer words keep only their ends, and what is around their marks.
const MOST_BYTES: usize = 400;
const KEPT_AT_AN_END: usize = 12;
const KEPT_AROUND_A_MARK: usize = 3;
const MOST_MARKS_KEPT: usize = 10;
const LONGEST_PIECE: usize = 100;

pub struct Piece {
    pub text: String,
    /// Whether it is an element that its list or its string has more than once.
    pub is_repeated: bool,
}

/// An operation's words, and whether they have been shortened.
pub fn pieces(op: &Placed, marks_repeats: bool) -> (Vec<Piece>, bool) {
    // A watch's events say most by their revisions, which is how its summary gives them.
    let is_watch = matches!(&*op.operation.input.f, "watch" | "next");
    cut(&if is_watch { op.operation.summary() } else { op.operation.in_full() }, marks_repeats)
}

fn cut(words: &str, marks_repeats: bool) -> (Vec<Piece>, bool) {
    let mut all = Vec::new();
    for list in words.split_inclusive(['[', ']', '"', '{', '}', '→']) {
        let (inside, end) = list.split_at(list.trim_end_matches(['[', ']', '"', '{', '}', '→']).len());
        let bare = |element: &'_ str| element.trim_end_matches([';', ',']).to_owned();
        let is_value = marks_repeats && matches!(end, "]" | "\"");
        let counts = inside.split_inclusive([';', ',']).filter(|_| is_value).map(bare).counts();
        for element in inside.split_inclusive([';', ',']) {
            let is_repeated = is_value && !bare(element).is_empty() && counts[&bare(element)] > 1;
            all.push(Piece { text: element.into(), is_repeated });
        }
        all.extend((!end.is_empty()).then(|| Piece { text: end.into(), is_repeated: false }));
    }
    if words.len() <= MOST_BYTES {
        return (all, false);
    }
    let marks = all.iter().positions(|piece| piece.is_repeated).take(MOST_MARKS_KEPT).collect_vec();
    let count = all.len();
    let is_kept = |place: usize| {
        place < KEPT_AT_AN_END
            || place + KEPT_AT_AN_END >= count
            || marks.iter().any(|mark| mark.abs_diff(place) <= KEPT_AROUND_A_MARK)
    };
    let mut kept = Vec::new();
    for (is_kept, run) in &all.into_iter().enumerate().chunk_by(|(place, _)| is_kept(*place)) {
        if is_kept {
            kept.extend(run.map(|(_, piece)| piece));
        } else {
            kept.push(Piece { text: format!(" … {} more … ", grouped(run.count() as u64)), is_repeated: false });
        }
    }
    for Piece { text, .. } in kept.iter_mut().filter(|piece| piece.text.len() > LONGEST_PIECE) {
        text.replace_range(text.floor_char_boundary(LONGEST_PIECE).., "…");
    }
    (kept, true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(words: &str) -> String {
        let text = |piece: Piece| if piece.is_repeated { format!("<{}>", piece.text) } else { piece.text };
        cut(words, true).0.into_iter().map(text).collect()
    }

    #[test]
    fn an_element_is_marked_only_if_its_own_list_repeats_it() {
        assert_eq!(marked(r#"get → "4;14;4;5;""#), r#"get → "<4;>14;<4;>5;""#);
        assert_eq!(marked("txn r 4 → [4,1], r 5 → [1,2,1], r 4, r 4"), "txn r 4 → [4,1], r 5 → [<1,>2,<1>], r 4, r 4");
    }

    #[test]
    fn a_long_value_keeps_its_marks() {
        let long = format!("read → [{}]", (0..500).chain([250]).chain(500..900).join(","));
        let short = marked(&long);
        assert!(short.contains("249,<250,>251,") && short.contains("499,<250,>500,") && short.len() < 300, "{short}");
    }
}
