//! Sites: the points of a program that can be told apart from outside, by what it does to a file or what it logs.

use serde::{Deserialize, Serialize};

/// What stands for a number, or for a name that is made of numbers.
const NUMBER: &str = "N";
/// The characters that join the parts of a time, an address or a UUID.
const JOINERS: [char; 5] = ['-', ':', '.', '_', ','];
/// A shorter word of only the letters a to f may well be English.
const SHORTEST_HEXADECIMAL: usize = 8;
const LONGEST_TEMPLATE: usize = 160;
const DATES: [&str; 19] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec", "Mon", "Tue", "Wed", "Thu",
    "Fri", "Sat", "Sun",
];

/// How often a site was reached, and how often a fault struck there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteCount {
    /// Visits, by any node.
    pub reached: u64,
    /// The visits at which a node was held and struck.
    pub struck: u64,
}

impl std::ops::AddAssign for SiteCount {
    fn add_assign(&mut self, more: SiteCount) {
        self.reached = self.reached.saturating_add(more.reached);
        self.struck = self.struck.saturating_add(more.struck);
    }
}

/// The template of a log's line or of a file's name, which is the same whenever the same code has made it.
///
/// Numbers, times, addresses, hashes and UUIDs each become `N`. Colours go, and so does all past 160 bytes.
///
/// ```
/// use checker::events::masked;
///
/// assert_eq!(masked("12:00:01.5 n2 became leader of term 7 after 30ms"), "N nN became leader of term N after N");
/// assert_eq!(masked("snap/000000000000000a-00000000000f4241.snap.db"), "snap/N.snap.db");
/// assert_eq!(masked("\x1b[32m4e1f0c3a-beef-4d2c-9c1b-aabbccddeeff.tmp\x1b[0m"), "N.tmp");
/// ```
pub fn masked(text: &str) -> String {
    let mut template = String::new();
    // Where the last number ends, as long as only a joiner has followed it.
    let mut number_end = None;
    let mut rest = text.trim();
    while let Some(first) = rest.chars().next().filter(|_| template.len() < LONGEST_TEMPLATE) {
        if let Some(sequence) = rest.strip_prefix("\x1b[") {
            rest = sequence.split_once(|letter: char| letter.is_ascii_alphabetic()).map_or("", |(_, rest)| rest);
            continue;
        }
        let length = rest.find(|letter: char| !letter.is_ascii_alphanumeric()).unwrap_or(rest.len());
        let (word, after) = rest.split_at(length.max(first.len_utf8()));
        rest = after;
        if length == 0 {
            number_end = number_end.filter(|&end| end == template.len() && JOINERS.contains(&first));
            let is_blank = first.is_whitespace() || first.is_control();
            if !(is_blank && template.ends_with(' ')) {
                template.push(if is_blank { ' ' } else { first });
            }
            continue;
        }
        let is_in_uuid = number_end.is_some() && template.ends_with('-') && word.len() == 4;
        match (before_number(word, is_in_uuid), number_end) {
            (None, _) => {
                template.push_str(word);
                number_end = None;
            }
            (Some(""), Some(end)) => template.truncate(end),
            (Some(letters), _) => {
                template.extend([letters, NUMBER]);
                number_end = Some(template.len());
            }
        }
    }
    template.truncate(template.floor_char_boundary(LONGEST_TEMPLATE));
    template.trim().into()
}

/// What is kept of a word that is or ends in a number, as `wal` is of `wal12`. `None` for any other word.
fn before_number(word: &str, is_in_uuid: bool) -> Option<&str> {
    let is_hexadecimal = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let Some(first_digit) = word.find(|letter: char| letter.is_ascii_digit()) else {
        let is_number = is_hexadecimal(word) && (is_in_uuid || word.len() >= SHORTEST_HEXADECIMAL);
        return (is_number || DATES.contains(&word)).then_some("");
    };
    let (letters, rest) = word.split_at(first_digit);
    let is_numbered = !is_hexadecimal(letters) && rest.bytes().all(|byte| byte.is_ascii_digit());
    Some(if is_numbered { letters } else { "" })
}
