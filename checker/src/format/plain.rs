//! A quick way through the plainest events, which nearly all are: on one line, with small integers,
//! unescaped strings and short lists. It declines any other, and `json` or `edn` then reads that.

use crate::history::{Event, Packed, Time};
use std::borrow::Cow;

const MOST_NESTING: usize = 4;

/// The event at the start of `text`, and its length.
pub(super) fn parse<const EDN: bool>(text: &str) -> Option<(Event<'_>, usize)> {
    let mut scanner = Scanner::<EDN> { text, at: 0 };
    Some((scanner.event()?, scanner.at))
}

#[derive(Clone, Copy)]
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
    Other,
}

/// The bytes that a plain keyword or tag may hold.
const IN_WORDS: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'/' | b'?');
        byte += 1;
    }
    table
};

struct Scanner<'a, const EDN: bool> {
    text: &'a str,
    at: usize,
}

impl<'a, const EDN: bool> Scanner<'a, EDN> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn take(&mut self, byte: u8) -> bool {
        let is_there = self.peek() == Some(byte);
        self.at += usize::from(is_there);
        is_there
    }

    fn take_all<const N: usize>(&mut self, bytes: &[u8; N]) -> bool {
        let is_there = self.rest().first_chunk() == Some(bytes);
        self.at += if is_there { N } else { 0 };
        is_there
    }

    /// Returns whether there were any.
    fn skip_spaces(&mut self) -> bool {
        let start = self.at;
        while self.peek().is_some_and(|byte| byte == b' ' || (EDN && byte == b',')) {
            self.at += 1;
        }
        self.at > start
    }

    /// Passes over what follows an item, and says whether another comes before `close`.
    fn goes_on(&mut self, close: u8) -> Option<bool> {
        let is_spaced = self.skip_spaces();
        if self.take(close) {
            return Some(false);
        }
        let is_separated = if EDN { is_spaced } else { self.take(b',') };
        self.skip_spaces();
        is_separated.then_some(true)
    }

    fn event(&mut self) -> Option<Event<'a>> {
        if EDN && self.take(b'#') {
            self.word().filter(|tag| !tag.starts_with('_'))?;
        }
        self.take(b'{').then_some(())?;
        self.skip_spaces();
        let mut event = Event::default();
        let mut seen = 0u16;
        loop {
            let field = self.field()?;
            let bit = if let Field::Other = field { 0 } else { 1 << field as u16 };
            if seen & bit != 0 {
                return None;
            }
            seen |= bit;
            self.fill(field, &mut event)?;
            if !self.goes_on(b'}')? {
                return Some(event);
            }
        }
    }

    fn field(&mut self) -> Option<Field> {
        self.take(if EDN { b':' } else { b'"' }).then_some(())?;
        let field = match self.letters() {
            b"index" => Field::Index,
            b"time" => Field::Time,
            b"process" => Field::Process,
            b"type" => Field::Type,
            b"f" => Field::F,
            b"key" => Field::Key,
            b"value" => Field::Value,
            b"node" => Field::Node,
            b"error" => Field::Error,
            b"" => return None,
            _ => Field::Other,
        };
        let has_ended = if EDN { self.take(b' ') } else { self.take_all(b"\":") };
        self.skip_spaces();
        has_ended.then_some(field)
    }

    fn fill(&mut self, field: Field, event: &mut Event<'a>) -> Option<()> {
        match field {
            Field::Index => event.index = Some(self.integer()?.try_into().ok()?),
            Field::Time => event.time = Some(Time::whole(self.integer()?)),
            Field::Process => event.process = self.integer()?.into(),
            Field::Type => event.kind = Some(self.name()?),
            Field::F => event.f = Some(self.name()?),
            Field::Node => event.node = Some(self.name()?),
            Field::Error => event.error = Some(self.name()?),
            Field::Key => {
                event.key = Packed::unwritten();
                self.value(&mut event.key, 0)?;
            }
            Field::Value => self.value(event.value.insert(Packed::unwritten()), 0)?,
            Field::Other => self.value(&mut Packed::unwritten(), 0)?,
        }
        Some(())
    }

    fn letters(&mut self) -> &'a [u8] {
        let rest = self.rest();
        let length = rest.iter().take_while(|&&byte| IN_WORDS[usize::from(byte)]).count();
        self.at += length;
        &rest[..length]
    }

    fn word(&mut self) -> Option<&'a str> {
        let start = self.at;
        self.letters();
        (self.at > start).then(|| &self.text[start..self.at])
    }

    /// A string, or a keyword.
    fn name(&mut self) -> Option<Cow<'a, str>> {
        if EDN && self.take(b':') { self.word() } else { self.string() }.map(Cow::Borrowed)
    }

    fn string(&mut self) -> Option<&'a str> {
        self.take(b'"').then_some(())?;
        let start = self.at;
        // Most are too short to be worth a search.
        self.letters();
        if self.peek() != Some(b'"') {
            let contents = &self.rest()[..memchr::memchr2(b'"', b'\\', self.rest())?];
            contents.iter().fold(true, |is_plain, &byte| is_plain & (byte >= b' ')).then_some(())?;
            self.at += contents.len();
        }
        self.take(b'"').then(|| &self.text[start..self.at - 1])
    }

    fn integer(&mut self) -> Option<i64> {
        let is_negative = self.take(b'-');
        let rest = self.rest();
        let mut length = 0;
        let mut size = 0u64;
        while let Some(digit) = rest.get(length).map(|byte| byte.wrapping_sub(b'0')).filter(|&digit| digit < 10) {
            size = size.wrapping_mul(10).wrapping_add(digit.into());
            length += 1;
        }
        self.at += length;
        // Nineteen digits cannot overflow.
        let is_plain = (1..=19).contains(&length) && (rest[0] != b'0' || (length == 1 && !is_negative));
        let size = i64::try_from(size).ok().filter(|_| is_plain)?;
        Some(if is_negative { -size } else { size })
    }

    fn value(&mut self, packed: &mut Packed, depth: usize) -> Option<()> {
        match self.peek()? {
            b'"' | b':' => packed.push_text(&self.name()?),
            b'[' if depth < MOST_NESTING => self.list(packed, depth)?,
            b'n' if EDN && self.take_all(b"nil") => packed.push_nil(),
            b'n' if !EDN && self.take_all(b"null") => packed.push_nil(),
            b't' if self.take_all(b"true") => packed.push_bool(true),
            b'f' if self.take_all(b"false") => packed.push_bool(false),
            _ => packed.push_integer(self.integer()?),
        }
        Some(())
    }

    fn list(&mut self, packed: &mut Packed, depth: usize) -> Option<()> {
        self.take(b'[');
        let start = packed.begin_short_list();
        for items in 1..=Packed::SHORT_LIST {
            self.value(packed, depth + 1)?;
            if !self.goes_on(b']')? {
                packed.end_short_list(start, items);
                return Some(());
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::super::{edn, json};
    use super::*;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    const JSON: [&str; 3] = [
        r#"{"index":7,"time":1700000000000000000,"process":3,"type":"ok","f":"cas","key":200,"value":[null,-40000]}"#,
        r#"{"process": 10, "type": "info", "f": "put", "key": "k é", "value": "41;", "node": "n1", "error": "no"}"#,
        r#"{"process":0,"type":"ok","f":"txn","value":[["r",70000,true],["w",5000000000,false]],"groups":[2,1]}"#,
    ];
    const EDN: [&str; 3] = [
        r#"#jepsen.history.Op{:index 7, :time 15, :type :ok, :process 3, :f :cas, :value [0 [nil -33]]}"#,
        r#"{:process 10 :type :info :f :put :key "k é" :value "41;" :node "n1" :error :timed-out :x 1}"#,
        r#"{:process 0, :type :ok, :f :txn, :key :a, :value [[:r 300 true] [:w 5000000000 false]], :y :type}"#,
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

    #[test]
    fn what_it_takes_is_read_exactly_as_the_full_parsers_read_it() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        for (is_edn, line) in JSON.map(|line| (false, line)).into_iter().chain(EDN.map(|line| (true, line))) {
            let mut taken = 0;
            for text in std::iter::once(line.into()).chain((0..30_000).map(|_| mutated(line, rng))) {
                let quickly = if is_edn { parse::<true>(&text) } else { parse::<false>(&text) };
                assert!(quickly.is_some() || text != line, "{line}");
                let Some((event, bytes)) = quickly else { continue };
                let fully = if is_edn { edn::parse(&text) } else { json::parse(&text) };
                assert_eq!(fully.ok().map(|fully| (fully.event, fully.bytes)), Some((Some(event), bytes)), "{text}");
                assert!(!text[..bytes].contains('\n'));
                taken += 1;
            }
            assert!(taken > 1000, "{taken} of {line}");
        }
    }
}
