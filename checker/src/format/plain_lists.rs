//! Reads the lists and maps of plain events straight into MessagePack.

use super::scanner::Scanner;
use crate::history::{Buffer, Datum};
use rmp::encode::{self, ByteBuf};

/// A list that nests deeper is left to the full parsers.
const MOST_DEPTH: usize = 5;
const MOST_ITEMS_IN_ONE_BYTE: u32 = 15;

/// The MessagePack of the lists that have been read, and the buffer that it will fill.
#[derive(Default)]
pub(super) struct Lists {
    bytes: ByteBuf,
    buffer: Buffer,
}

impl Lists {
    /// Reads a list or a map, such as a transaction's steps.
    pub fn read<const EDN: bool>(&mut self, scanner: &mut Scanner<EDN>) -> Option<Datum> {
        let Lists { bytes, buffer } = self;
        let start = bytes.as_slice().len();
        if scanner.peek()? == b'{' { map(scanner, bytes, 1) } else { items(scanner, bytes, 1) }?;
        buffer.part(start..bytes.as_slice().len()).map(Datum::Packed)
    }

    /// The values that it has given can be read only after this.
    pub fn finish(self) {
        // A copy has just the length that is needed, and the next chunk's parser reuses the memory of the original.
        self.buffer.fill(self.bytes.as_slice().to_vec());
    }
}

fn items<const EDN: bool>(scanner: &mut Scanner<EDN>, out: &mut ByteBuf, depth: usize) -> Option<()> {
    (depth <= MOST_DEPTH && scanner.take(b'[')).then_some(())?;
    let start = out.as_slice().len();
    out.as_mut_vec().push(0);
    let mut count = 0;
    while !scanner.take(b']') {
        (count == 0 || scanner.take_separator()).then_some(())?;
        if depth > 2 && count == 2 {
            count += naturals(scanner, out);
        }
        item(scanner, out, depth)?;
        count += 1;
    }
    write_count(out.as_mut_vec(), start, count)
}

/// Reads on through a long list of small integers, and counts them. Its last item is left.
fn naturals<const EDN: bool>(scanner: &mut Scanner<EDN>, out: &mut ByteBuf) -> u32 {
    // Copies that live in registers and on the stack spare each item two trips through memory.
    let (mut ahead, mut small, mut length, mut count) = (*scanner, [0; 128], 0, 0);
    while let Some(number) = ahead.natural_in_list() {
        count += 1;
        if number < 0x80 && length < small.len() {
            small[length] = number as u8;
            length += 1;
        } else {
            out.as_mut_vec().extend_from_slice(&small[..std::mem::take(&mut length)]);
            write_natural(out, number.into());
        }
    }
    out.as_mut_vec().extend_from_slice(&small[..length]);
    *scanner = ahead;
    count
}

#[inline(always)]
fn item<const EDN: bool>(scanner: &mut Scanner<EDN>, out: &mut ByteBuf, depth: usize) -> Option<()> {
    match scanner.peek()? {
        b'0'..=b'9' => write_natural(out, scanner.natural()? as u64),
        b'-' => encode::write_sint(out, scanner.negative()?).ok().map(drop),
        b'[' => items(scanner, out, depth + 1),
        b'{' => map(scanner, out, depth + 1),
        b'n' => scanner.take_nil().then(|| encode::write_nil(out).ok())?,
        _ => write_name(out, scanner.name()?),
    }
}

#[inline(always)]
fn write_name(out: &mut ByteBuf, name: &str) -> Option<()> {
    if name.len() >= 32 {
        return encode::write_str(out, name).ok();
    }
    out.as_mut_vec().push(rmp::Marker::FixStr(name.len() as u8).to_u8());
    name.bytes().for_each(|byte| out.as_mut_vec().push(byte));
    Some(())
}

/// Reads a small map, such as the result of a poll. A packed map has its fields in the order of their names.
fn map<const EDN: bool>(scanner: &mut Scanner<EDN>, out: &mut ByteBuf, depth: usize) -> Option<()> {
    (depth <= MOST_DEPTH && scanner.take(b'{')).then_some(())?;
    let start = out.as_slice().len();
    out.as_mut_vec().push(0);
    // Each field's name, and the length of the field.
    let mut fields = [("", 0); MOST_ITEMS_IN_ONE_BYTE as usize];
    let mut count = 0;
    while !scanner.take(b'}') {
        (count == 0 || scanner.take_separator()).then_some(())?;
        let name = if EDN && scanner.peek()?.is_ascii_digit() { scanner.digits() } else { scanner.name() }?;
        scanner.take(if EDN { b' ' } else { b':' }).then_some(())?;
        scanner.skip_spaces();
        let end = out.as_slice().len();
        write_name(out, name)?;
        item(scanner, out, depth)?;
        let length = out.as_slice().len() - end;
        let place = fields[..count].binary_search_by_key(&name, |&(name, _)| name).err()?;
        let later: usize = fields[place..count].iter().map(|&(_, length)| length).sum();
        *fields.get_mut(count)? = (name, length);
        fields[place..=count].rotate_right(1);
        out.as_mut_vec()[end - later..].rotate_right(length);
        count += 1;
    }
    out.as_mut_vec()[start] = rmp::Marker::FixMap(count as u8).to_u8();
    Some(())
}

#[inline(always)]
fn write_natural(out: &mut ByteBuf, number: u64) -> Option<()> {
    match number {
        ..0x80 => out.as_mut_vec().push(number as u8),
        0x100..0x10000 => out.as_mut_vec().extend([0xcd, (number >> 8) as u8, number as u8]),
        _ => _ = encode::write_uint(out, number).ok()?,
    }
    Some(())
}

/// Puts the list's head in place of the byte that was kept for it.
#[inline(always)]
fn write_count(out: &mut Vec<u8>, at: usize, count: u32) -> Option<()> {
    if count <= MOST_ITEMS_IN_ONE_BYTE {
        out[at] = rmp::Marker::FixArray(count as u8).to_u8();
        return Some(());
    }
    let mut head = [0; 5];
    let mut unused = &mut head[..];
    encode::write_array_len(&mut unused, count).ok()?;
    let (length, end) = (5 - unused.len(), out.len());
    out.resize(end + length - 1, 0);
    out.copy_within(at + 1..end, at + length);
    out[at..at + length].copy_from_slice(&head[..length]);
    Some(())
}
