//! How the spool's blocks are encoded. Every operation passes through here, so an entry's numbers are
//! written by hand, without a branch on their size. All else is postcard.

use crate::history::{Atom, Buffer, Datum, Entry, Outcome, Packed};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, ErrorKind};

/// Entries that take no more than this each are numbers, which are not worth the time to compress.
const SMALL_ENTRY: usize = 32;
/// This is room for the shapes, and for 14 numbers that are each written as eight bytes and take up to five.
const ROOM: usize = 80;
/// The bits of a number's first byte that hold its length.
const LENGTH_BITS: u32 = 3;

/// How an entry's input or end is given.
mod shape {
    pub const NIL: u32 = 0;
    pub const NATURAL: u32 = 1;
    pub const PAIR: u32 = 2;
    pub const KEYED_PAIR: u32 = 3;
    /// The value follows the numbers.
    pub const OTHER: u32 = 4;
    /// This shape and the next two are only for an outcome.
    pub const AS_INVOKED: u32 = 5;
    pub const FAIL: u32 = 6;
    pub const INFO: u32 = 7;
    pub const BITS: u32 = 3;
    /// Beside the two shapes: an error, a mark, the fields of a log or a number of over 32 bits follows.
    pub const HAS_RARE: u32 = 1 << (2 * BITS);
}

/// Some numbers, each in one to five bytes.
struct Numbers<'b> {
    bytes: &'b mut [u8; ROOM],
    length: usize,
}

impl Numbers<'_> {
    #[inline(always)]
    fn push(&mut self, number: u32) {
        let shifted = u64::from(number) << LENGTH_BITS;
        let length = (shifted | 1).ilog2() as usize / 8 + 1;
        self.bytes[self.length..][..8].copy_from_slice(&(shifted | length as u64).to_le_bytes());
        self.length += length;
    }

    #[inline(always)]
    fn push_datum(&mut self, datum: &Datum) -> u32 {
        match *datum {
            Datum::Nil => shape::NIL,
            Datum::Integer(number) if u32::try_from(number).is_ok() => {
                self.push(number as u32);
                shape::NATURAL
            }
            Datum::Pair(first, second) => {
                [first, second].into_iter().for_each(|atom| self.push(atom.0));
                shape::PAIR
            }
            Datum::KeyedPair(key, old, new) => {
                [key, old, new].into_iter().for_each(|atom| self.push(atom.0));
                shape::KEYED_PAIR
            }
            _ => shape::OTHER,
        }
    }
}

fn put(thing: &impl Serialize, bytes: &mut Vec<u8>) -> io::Result<()> {
    *bytes = postcard::to_extend(thing, std::mem::take(bytes)).map_err(io::Error::other)?;
    Ok(())
}

/// Postcard would take the bytes of a list one by one.
fn put_datum(datum: &Datum, bytes: &mut Vec<u8>) -> io::Result<()> {
    let packed = datum.as_packed().map(Packed::bytes);
    put(&packed.map(<[u8]>::len), bytes)?;
    packed.map(|packed| bytes.extend_from_slice(packed)).map_or_else(|| put(datum, bytes), Ok)
}

/// The last byte says whether the rest is compressed.
fn sealed(mut bytes: Vec<u8>, is_compressed: bool) -> Vec<u8> {
    if is_compressed {
        bytes = lz4_flex::compress_prepend_size(&bytes);
    }
    bytes.push(is_compressed.into());
    bytes
}

fn unsealed(mut block: Vec<u8>) -> io::Result<Vec<u8>> {
    match block.pop().ok_or(ErrorKind::UnexpectedEof)? {
        0 => Ok(block),
        _ => lz4_flex::decompress_size_prepended(&block).map_err(io::Error::other),
    }
}

pub(super) fn encode(thing: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    put(thing, &mut bytes)?;
    let is_large = bytes.len() > 16 * SMALL_ENTRY;
    Ok(sealed(bytes, is_large))
}

pub(super) fn encode_plainly(thing: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    put(thing, &mut bytes)?;
    Ok(sealed(bytes, false))
}

pub(super) fn decode<T: DeserializeOwned>(block: Vec<u8>) -> io::Result<T> {
    postcard::from_bytes(&unsealed(block)?).map_err(io::Error::other)
}

/// The entries must be in order. Their positions and keys are kept as differences from the last, which are short.
pub(super) fn encode_entries(entries: &[&Entry], may_compress: bool) -> io::Result<Vec<u8>> {
    // One key's entries lie far apart in memory. A short loop that touches the start, the middle and the end of each
    // lets the processor fetch many of them at once.
    std::hint::black_box(
        entries.iter().filter(|entry| entry.key.is_some() & entry.input.is_nil() & entry.is_open()).count(),
    );
    let values: usize = entries.iter().map(|entry| entry.weight() - size_of::<Entry>()).sum();
    let mut bytes = Vec::with_capacity(entries.len() * SMALL_ENTRY + values + ROOM);
    let mut before = (0, 0);
    for entry in entries {
        encode_entry(entry, before, &mut bytes)?;
        before = (entry.call, key_code(entry.key));
    }
    let is_large = bytes.len() > entries.len() * SMALL_ENTRY;
    Ok(sealed(bytes, may_compress && is_large))
}

pub(super) fn decode_entries(block: Vec<u8>) -> io::Result<Vec<Entry>> {
    let buffer = Buffer::default();
    let all = buffer.fill(unsealed(block)?);
    let mut unread = Unread { rest: all, length: all.len(), buffer: &buffer };
    let mut entries = Vec::new();
    let mut before = (0, 0);
    while !unread.rest.is_empty() {
        let entry = unread.entry(before)?;
        before = (entry.call, key_code(entry.key));
        entries.push(entry);
    }
    Ok(entries)
}

fn key_code(number: Option<u32>) -> u32 {
    number.map_or(0, |number| number + 1)
}

#[inline(always)]
fn encode_entry(entry: &Entry, (last_call, last_key): (u32, u32), bytes: &mut Vec<u8>) -> io::Result<()> {
    let index = entry.index.wrapping_sub(u64::from(entry.call) - 1);
    let start = bytes.len();
    bytes.extend_from_slice(&[0; ROOM]);
    // The first byte is for the shapes.
    let mut numbers = Numbers { bytes: bytes.last_chunk_mut().expect("there is room"), length: 1 };
    numbers.push(entry.call - last_call);
    numbers.push(entry.ret - entry.call);
    numbers.push(entry.line.wrapping_sub(entry.call));
    numbers.push(index as u32);
    numbers.push(entry.process as u32);
    numbers.push(entry.f);
    numbers.push(key_code(entry.key) ^ last_key);
    numbers.push(key_code(entry.node));
    let input = numbers.push_datum(&entry.input);
    let end = match &entry.outcome {
        Outcome::Ok(output) if *output == entry.input => shape::AS_INVOKED,
        Outcome::Ok(output) => numbers.push_datum(output),
        Outcome::Fail => shape::FAIL,
        Outcome::Info => shape::INFO,
    };
    let high_halves = [(index >> 32) as u32, (entry.process >> 32) as u32];
    let has_rare = entry.rare.is_some() || high_halves != [0; 2] || entry.is_final || entry.has_set;
    numbers.bytes[0] = (input | end << shape::BITS | if has_rare { shape::HAS_RARE } else { 0 }) as u8;
    let length = numbers.length;
    bytes.truncate(start + length);

    if input == shape::OTHER {
        put_datum(&entry.input, bytes)?;
    }
    if let (shape::OTHER, Outcome::Ok(output)) = (end, &entry.outcome) {
        put_datum(output, bytes)?;
    }
    if has_rare { put(&(high_halves, entry.is_final, entry.has_set, &entry.rare), bytes) } else { Ok(()) }
}

/// The rest of a block, and all of it, which the lists that are read from it share.
struct Unread<'b> {
    rest: &'b [u8],
    length: usize,
    buffer: &'b Buffer,
}

impl Unread<'_> {
    fn thing<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let thing;
        (thing, self.rest) = postcard::take_from_bytes(self.rest).map_err(io::Error::other)?;
        Ok(thing)
    }

    fn other_datum(&mut self) -> io::Result<Datum> {
        let Some(length) = self.thing::<Option<usize>>()? else { return self.thing() };
        let start = self.length - self.rest.len();
        let bytes = self.rest.split_off(..length).ok_or(ErrorKind::UnexpectedEof)?;
        Ok(Datum::Packed(self.buffer.part(start..start + length).unwrap_or_else(|| bytes.to_vec().into())))
    }

    fn number(&mut self) -> io::Result<u32> {
        let length = self.rest.first().map_or(1, |first| first % (1 << LENGTH_BITS));
        let bytes = self.rest.split_off(..usize::from(length)).ok_or(ErrorKind::UnexpectedEof)?;
        Ok((bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)) >> LENGTH_BITS) as u32)
    }

    /// Returns `None` if the value is not among the numbers.
    fn datum(&mut self, shape: u32) -> io::Result<Option<Datum>> {
        let mut atom = || self.number().map(Atom);
        Ok(match shape {
            shape::NIL => Some(Datum::Nil),
            shape::NATURAL => Some(Datum::Integer(self.number()?.into())),
            shape::PAIR => Some(Datum::Pair(atom()?, atom()?)),
            shape::KEYED_PAIR => Some(Datum::KeyedPair(atom()?, atom()?, atom()?)),
            _ => None,
        })
    }

    fn entry(&mut self, (last_call, last_key): (u32, u32)) -> io::Result<Entry> {
        let shapes = u32::from(self.thing::<u8>()?);
        let call = self.number()? + last_call;
        let ret = self.number()? + call;
        let line = self.number()?.wrapping_add(call);
        let low_index = self.number()?;
        let low_process = self.number()?;
        let f = self.number()?;
        let key = (self.number()? ^ last_key).checked_sub(1);
        let node = self.number()?.checked_sub(1);
        let [input_shape, end_shape] = [shapes, shapes >> shape::BITS].map(|bits| bits % (1 << shape::BITS));
        let input = self.datum(input_shape)?;
        let output = self.datum(end_shape)?;

        let input = input.map_or_else(|| self.other_datum(), Ok)?;
        let outcome = match end_shape {
            shape::AS_INVOKED => Outcome::Ok(input.clone()),
            shape::FAIL => Outcome::Fail,
            shape::INFO => Outcome::Info,
            _ => Outcome::Ok(output.map_or_else(|| self.other_datum(), Ok)?),
        };
        let ([high_index, high_process], is_final, has_set, rare) =
            if shapes & shape::HAS_RARE > 0 { self.thing()? } else { ([0; 2], false, false, None) };
        let whole = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let index = whole(high_index, low_index).wrapping_add(u64::from(call) - 1);
        let process = whole(high_process, low_process) as i64;
        Ok(Entry { call, ret, line, index, process, f, key, node, input, outcome, is_final, has_set, rare })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::{LogFields, Rare};
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use serde_json::json;

    #[test]
    fn entries_come_back_as_they_were() {
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let long = "x".repeat(99);
        let values = json!([null, 0, 31, 32, u32::MAX, 1u64 << 32, -1, [null, 9], [1, [2, 4e9 as u32]], "k", long, {}]);
        let data: Vec<Datum> = values.as_array().unwrap().iter().cloned().map(Datum::of).collect();
        let mut entry = |call: u32| {
            let mut number = || rng.random::<u64>() >> rng.random_range(0..64);
            let small = [(); 5].map(|()| number() as u32 >> 1);
            let (index, process) = (number(), number() as i64);
            let output = Outcome::Ok(data.choose(rng).unwrap().clone());
            Entry {
                call,
                ret: (2 * small[0]).saturating_add(call),
                line: small[1],
                index,
                process,
                f: small[2],
                key: small[3].checked_sub(1),
                node: small[4].checked_sub(1),
                input: data.choose(rng).unwrap().clone(),
                outcome: [output.clone(), output, Outcome::Fail, Outcome::Info].choose(rng).unwrap().clone(),
                is_final: rng.random_bool(0.1),
                has_set: rng.random_bool(0.1),
                rare: Rare::of(
                    rng.random_bool(0.1).then_some("no"),
                    rng.random_bool(0.1).then(|| LogFields { partial: data[11].clone(), ..Default::default() }.into()),
                ),
            }
        };
        let entries: Vec<Entry> = (1..5000).map(|number| entry(number * number)).collect();
        for block in entries.chunks(3).chain([&entries[..]]) {
            assert_eq!(decode_entries(encode_entries(&Vec::from_iter(block), true).unwrap()).unwrap(), block);
        }
    }
}
