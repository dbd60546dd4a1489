//! Lists in a plain event, such as a transaction's steps, read straight into MessagePack.

use super::scanner::Scanner;
use crate::history::Datum;
use rmp::encode::{self, ByteBuf};

/// Anything deeper is left to the full parsers.
const MOST_DEPTH: usize = 4;
const MOST_ITEMS_IN_ONE_BYTE: u32 = 15;

/// `scratch` spares each list the growing of a buffer.
pub(super) fn list<const EDN: bool>(scanner: &mut Scanner<EDN>, scratch: &mut ByteBuf) -> Option<Datum> {
    scratch.as_mut_vec().clear();
    items(scanner, scratch, 1)?;
    Some(Datum::packed(scratch.as_slice().into()))
}

fn items<const EDN: bool>(scanner: &mut Scanner<EDN>, out: &mut ByteBuf, depth: usize) -> Option<()> {
    (depth <= MOST_DEPTH && scanner.take(b'[')).then_some(())?;
    let start = out.as_slice().len();
    out.as_mut_vec().push(0);
    let mut count = 0;
    while !scanner.take(b']') {
        (count == 0 || scanner.take_separator()).then_some(())?;
        item(scanner, out, depth)?;
        count += 1;
    }
    write_count(out.as_mut_vec(), start, count)
}

#[inline(always)]
fn item<const EDN: bool>(scanner: &mut Scanner<EDN>, out: &mut ByteBuf, depth: usize) -> Option<()> {
    match scanner.peek()? {
        b'0'..=b'9' => write_natural(out, scanner.natural()? as u64),
        b'[' => items(scanner, out, depth + 1),
        b'n' => scanner.take_nil().then(|| encode::write_nil(out).ok())?,
        _ => encode::write_str(out, scanner.name()?).ok(),
    }
}

#[inline(always)]
fn write_natural(out: &mut ByteBuf, number: u64) -> Option<()> {
    match number {
        ..0x80 => out.as_mut_vec().push(number as u8),
        _ => _ = encode::write_uint(out, number).ok()?,
    }
    Some(())
}

/// Puts the list's head in place of the byte that was kept for it.
fn write_count(out: &mut Vec<u8>, at: usize, count: u32) -> Option<()> {
    if count <= MOST_ITEMS_IN_ONE_BYTE {
        out[at] = rmp::Marker::FixArray(count as u8).to_u8();
        return Some(());
    }
    let mut head = [0; 5];
    let mut unused = &mut head[..];
    encode::write_array_len(&mut unused, count).ok()?;
    let length = 5 - unused.len();
    out.splice(at..=at, head[..length].iter().copied());
    Some(())
}
