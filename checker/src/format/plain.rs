//! A quick way through the plainest events, which nearly all are: a client's, on one line, with integers
//! and unescaped strings. It declines any other, and `json` or `edn` then reads that.

use super::plain_lists::Lists;
use super::scanner::Scanner;
use crate::history::{Atom, ClientEvent, Datum, EventType, FUNCTIONS, Time};

const KINDS: [EventType; 4] = [EventType::Invoke, EventType::Ok, EventType::Fail, EventType::Info];
const KIND_WORDS: [u64; 4] = as_numbers(["invoke", "ok", "fail", "info"]);
const FUNCTION_WORDS: [u64; FUNCTIONS.len()] = as_numbers(FUNCTIONS);
const REQUIRED: u16 = Field::Process.bit() | Field::Type.bit() | Field::F.bit();
const MOST_FIELDS: usize = 16;
const MOST_OTHER_FUNCTIONS: usize = 16;

/// Encodes the words as [`Scanner::short_word`] does.
const fn as_numbers<const N: usize>(words: [&str; N]) -> [u64; N] {
    let mut numbers = [0; N];
    let mut place = 0;
    while place < N {
        let mut bytes = [0; 8];
        bytes.split_at_mut(words[place].len()).0.copy_from_slice(words[place].as_bytes());
        numbers[place] = u64::from_le_bytes(bytes);
        place += 1;
    }
    numbers
}

/// Looks at every word, since which one it is cannot be predicted.
fn place_among<const N: usize>(words: &[u64; N], word: u64) -> Option<usize> {
    let matches = (0..N).fold(0u32, |matches, place| matches | u32::from(words[place] == word) << place);
    (matches != 0).then(|| matches.trailing_zeros() as usize)
}

#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
enum Field {
    Index,
    Time,
    Process,
    Type,
    F,
    Key,
    Value,
    Node,
    Error,
    #[strum(serialize = "final", serialize = "final?")]
    Final,
    Other,
}

impl Field {
    /// The field's bit in the set of those seen. Fields that may come twice have none.
    const fn bit(self) -> u16 {
        (1 << self as u16) & !(1 << Field::Other as u16)
    }
}

/// All that stood before a field's value in an earlier event, such as `,"time":`.
#[derive(Clone, Copy)]
struct FieldPrefix {
    bytes: u128,
    mask: u128,
    length: usize,
    field: Field,
}

impl FieldPrefix {
    /// A prefix that matches nothing.
    const NONE: FieldPrefix = FieldPrefix { bytes: 1, mask: 0, length: 0, field: Field::Other };
}

/// Events mostly have the fields of the one before them, so one comparison passes over each name.
pub(super) struct Parser<'a, const EDN: bool> {
    prefixes: [FieldPrefix; MOST_FIELDS],
    lists: Lists,
    /// The functions that are not among [`FUNCTIONS`]. An event's `f` counts on from those into these.
    pub functions: Vec<&'a str>,
}

impl<'a, const EDN: bool> Parser<'a, EDN> {
    pub fn new() -> Self {
        Parser { prefixes: [FieldPrefix::NONE; MOST_FIELDS], lists: Lists::default(), functions: Vec::new() }
    }

    /// The values of the events that it has given can be read only after this.
    pub fn finish(&mut self) {
        std::mem::take(&mut self.lists).finish();
    }

    /// Reads the event at the start of `text` into `event`, which must be blank, and gives its length.
    #[inline]
    pub fn parse(&mut self, text: &'a str, event: &mut ClientEvent<'a>) -> Option<usize> {
        let scanner = &mut Scanner::<EDN>::new(text);
        if EDN && scanner.take(b'#') {
            scanner.word().filter(|tag| !tag.starts_with('_'))?;
        }
        let mut seen = 0;
        for (place, prefix) in self.prefixes.iter_mut().enumerate() {
            let field = match scanner.next_sixteen() {
                Some(bytes) if bytes & prefix.mask == prefix.bytes => {
                    scanner.at += prefix.length;
                    prefix.field
                }
                _ if place > 0 && scanner.take(b'}') => return (seen & REQUIRED == REQUIRED).then_some(scanner.at),
                _ => learn(prefix, scanner, place == 0)?,
            };
            if seen & field.bit() != 0 {
                return None;
            }
            seen |= field.bit();
            if fill(field, scanner, event, &mut self.lists, &mut self.functions).is_none() {
                // It may have matched only the start of a longer one.
                *prefix = FieldPrefix::NONE;
                return None;
            }
        }
        None
    }
}

#[cold]
fn learn<const EDN: bool>(prefix: &mut FieldPrefix, scanner: &mut Scanner<EDN>, is_first: bool) -> Option<Field> {
    let start = scanner.at;
    let bytes = scanner.next_sixteen();
    if is_first { scanner.take(b'{') } else { scanner.take_separator() }.then_some(())?;
    scanner.take(if EDN { b':' } else { b'"' }).then_some(())?;
    let field =
        scanner.word().filter(|&name| !matches!(name, "holds-set" | "rebalance-log"))?.parse().unwrap_or(Field::Other);
    if EDN { scanner.take(b' ') } else { scanner.take_all(b"\":") }.then_some(())?;
    scanner.skip_spaces();
    let length = scanner.at - start;
    if let Some(bytes) = bytes.filter(|_| length <= 16) {
        let mask = u128::MAX >> (128 - 8 * length);
        *prefix = FieldPrefix { bytes: bytes & mask, mask, length, field };
    }
    Some(field)
}

#[inline(always)]
fn fill<'a, const EDN: bool>(
    field: Field,
    scanner: &mut Scanner<'a, EDN>,
    event: &mut ClientEvent<'a>,
    lists: &mut Lists,
    functions: &mut Vec<&'a str>,
) -> Option<()> {
    match field {
        Field::Index => event.index = Some(scanner.natural()? as u64),
        Field::Time => event.time = Some(Time::whole(scanner.natural()?)),
        Field::Process => event.process = scanner.natural()?,
        Field::Type => event.kind = KINDS[place_among(&KIND_WORDS, scanner.short_word()?)?],
        Field::F => event.f = function(scanner, functions)? as u32,
        Field::Key => event.key = datum(scanner, lists)?,
        Field::Value => event.value = Some(datum(scanner, lists)?),
        Field::Node => event.node = scanner.name()?,
        Field::Error => event.error = scanner.name()?,
        Field::Final => event.is_final = scanner.take_all(b"true").then_some(true)?,
        Field::Other => skip(scanner)?,
    }
    Some(())
}

#[inline(always)]
fn function<'a, const EDN: bool>(scanner: &mut Scanner<'a, EDN>, others: &mut Vec<&'a str>) -> Option<usize> {
    let start = scanner.at;
    // A keyword such as `:read-all` only starts with a short word.
    let word = scanner.short_word().filter(|_| !EDN || matches!(scanner.peek(), Some(b',' | b' ' | b'}')));
    word.and_then(|word| place_among(&FUNCTION_WORDS, word)).or_else(|| {
        scanner.at = start;
        let name = scanner.name().filter(|_| others.len() < MOST_OTHER_FUNCTIONS)?;
        let place = others.iter().position(|&other| other == name).unwrap_or(others.len());
        others.extend((place == others.len()).then_some(name));
        Some(FUNCTIONS.len() + place)
    })
}

#[inline(always)]
fn datum<const EDN: bool>(scanner: &mut Scanner<EDN>, lists: &mut Lists) -> Option<Datum> {
    match scanner.peek()? {
        b'0'..=b'9' => scanner.natural().map(Datum::Integer),
        b'[' => {
            let start = scanner.at;
            pair(scanner).or_else(|| {
                scanner.at = start;
                lists.read(scanner)
            })
        }
        b'n' => scanner.take_nil().then_some(Datum::Nil),
        b'-' => scanner.negative().map(Datum::Integer),
        b'{' => lists.read(scanner),
        _ => scanner.name().map(Datum::text),
    }
}

#[inline(always)]
fn atom<const EDN: bool>(scanner: &mut Scanner<EDN>) -> Option<Atom> {
    if scanner.take_nil() { Some(Atom::NIL) } else { Atom::integer(scanner.natural()?) }
}

/// The first item of a list, with its bracket and with the separator after it.
#[inline(always)]
fn first_item<const EDN: bool>(scanner: &mut Scanner<EDN>) -> Option<Atom> {
    scanner.take(b'[').then_some(())?;
    atom(scanner).filter(|_| scanner.take_separator())
}

#[inline(always)]
fn pair<const EDN: bool>(scanner: &mut Scanner<EDN>) -> Option<Datum> {
    let first = first_item(scanner)?;
    if scanner.peek()? != b'[' {
        let second = atom(scanner)?;
        return scanner.take(b']').then_some(Datum::Pair(first, second));
    }
    let old = first_item(scanner)?;
    let new = atom(scanner)?;
    scanner.take_all(b"]]").then_some(Datum::KeyedPair(first, old, new))
}

/// Passes over a plain value, or a list of them.
fn skip<const EDN: bool>(scanner: &mut Scanner<EDN>) -> Option<()> {
    let is_list = scanner.take(b'[');
    loop {
        match scanner.peek()? {
            b'0'..=b'9' => scanner.natural().is_some(),
            b'"' | b':' => scanner.name().is_some(),
            _ => scanner.take_nil() || scanner.take_all(b"true") || scanner.take_all(b"false"),
        }
        .then_some(())?;
        if !is_list || scanner.take(b']') {
            return Some(());
        }
        scanner.take_separator().then_some(())?;
    }
}

#[cfg(test)]
mod tests {
    use super::super::{edn, json};
    use super::*;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    const JSON: [&str; 7] = [
        r#"{"process":2,"type":"ok","f":"transfer","value":{"to":1,"from":-200,"amount":[-1,7]},"key":-3}"#,
        r#"{"process":2,"type":"ok","f":"add","value":[[0,[1,2,30,127,128,255,256,65535,65536,123456,1234567,12345678,10,1]]]}"#,
        r#"{"process":2,"type":"ok","f":"poll","value":[["poll",{"9":[[0,1],[300,2]],"10":[], "1": [[5,7]]}],["poll",{}]]}"#,
        r#"{"process":1,"type":"ok","f":"txn","value":[["append",7,300],["r","k",[1,2,3,4,5,6,7,8,9,10,11,12,13,14,70000,0]],["r",2,null],[]]}"#,
        r#"{"index":7,"time":1700000000000000000,"process":3,"type":"ok","f":"cas","key":200,"value":[null,40000],"final":true}"#,
        r#"{"process": 10, "type": "info", "f": "put", "key": "k é", "value": "41;", "node": "n1", "error": "no"}"#,
        r#"{"process":0,"type":"invoke","f":"release","value":[12345678,[0,9999999]],"groups":[2,1],"repeat":true}"#,
    ];
    const EDN: [&str; 7] = [
        r#"{:process 2, :type :ok, :f :read-all, :value {:to 1, 0 -200, :amount [-1 7]}, :key -3}"#,
        r#"{:process 2, :type :ok, :f "read", :value [[0 [1 2 30 127 128 255 256 65535 65536 123456 1234567 12345678 10 1]]]}"#,
        r#"{:process 2, :type :ok, :f :poll, :value [[:poll {9 [[0 1] [300 2]], 10 [], :x [[5 :a]], "1" nil}] [:poll {}]]}"#,
        r#"{:process 1, :type :ok, :f :txn, :value [[:append 7 300] [:r :k [1 2 3 4 5 6 7 8 9 10 11 12 13 14 70000 0]] [:r 2 nil] [1 2]]}"#,
        r#"#jepsen.history.Op{:index 7, :time 15, :type :ok, :process 3, :f :cas, :value [0 [nil 33]], :final? true}"#,
        r#"{:process 10 :type :info :f :put :key "k é" :value "41;" :node "n1" :error :timed-out :x 1}"#,
        r#"{:process 0, :type :fail, :key :a, :value 5000000000123456, :y :type, :z [:a nil], :f :read}"#,
    ];

    fn mutated(line: &str, rng: &mut ChaCha8Rng) -> String {
        let letters: Vec<char> = r#"{}[]():,"\#_;.-+0019eNnif é"#.chars().chain(['\n', '\t']).collect();
        let mut line: Vec<char> = line.chars().collect();
        for _ in 0..rng.random_range(1..4) {
            let from = rng.random_range(0..line.len());
            let to = line.len().min(from + rng.random_range(0..3));
            let other = rng.random_range(0..line.len());
            let replacement = match rng.random_range(0..4) {
                0 => Vec::new(),
                1 => line[other..line.len().min(other + rng.random_range(1..14))].to_vec(),
                _ => vec![letters[rng.random_range(0..letters.len())]],
            };
            line.splice(from..to, replacement);
        }
        line.into_iter().collect()
    }

    fn padded(line: &str) -> String {
        format!("{line}\n{:16}", "")
    }

    fn agrees<const EDN: bool>(line: &str, rng: &mut ChaCha8Rng) {
        let (unchanged, mut taken) = (padded(line), 0);
        for round in 0..40_000 {
            // The unchanged line teaches the parser what to expect.
            let (text, mut quick) = (padded(&mutated(line, rng)), ClientEvent::default());
            let mut parser = Parser::<EDN>::new();
            assert!(round % 4 == 0 || parser.parse(&unchanged, &mut ClientEvent::default()).is_some(), "{line}");
            let text = if round == 0 { &unchanged } else { &text };
            let Some(bytes) = parser.parse(text, &mut quick) else { continue };
            parser.finish();
            let (event, length) = if EDN { edn::parse(text) } else { json::parse(text) }.ok().expect(text);
            let mut event = event.expect(text);
            let process = event.process.as_i64().expect(text);
            let kind = event.kind.as_deref().and_then(|name| name.parse().ok()).expect(text);
            assert_eq!(FUNCTIONS.iter().chain(&parser.functions).nth(quick.f as usize).copied(), event.f.as_deref());
            assert_eq!((event.as_clients(process, kind, quick.f), length), (quick, bytes), "{text}");
            assert!(!text[..bytes].contains('\n'));
            taken += 1;
        }
        assert!(taken > 1000, "{taken} of {line}");
    }

    #[test]
    fn what_it_takes_is_read_exactly_as_the_full_parsers_read_it() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        JSON.iter().for_each(|line| agrees::<false>(line, rng));
        EDN.iter().for_each(|line| agrees::<true>(line, rng));
    }
}
