//! One log record: length, checksum of the length, checksum of the payload, payload, end mark.
//!
//! The length has its own checksum so that a damaged length is never taken for a torn tail. The
//! end mark is not zero, so that the zeros which a crash can leave never look like part of a record.

use serde::Serialize;

const HEADER: usize = 12;
const END_MARK: u8 = 0xA5;

pub(super) fn encode(out: &mut Vec<u8>, record: &impl Serialize) {
    let start = out.len();
    out.extend([0; HEADER]);
    rmp_serde::encode::write(out, record).expect("records are plain data");
    let (header, payload) = out[start..].split_at_mut(HEADER);
    let length = (payload.len() as u32).to_le_bytes();
    header[..4].copy_from_slice(&length);
    header[4..8].copy_from_slice(&crc32fast::hash(&length).to_le_bytes());
    header[8..].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
    out.push(END_MARK);
}

pub(super) enum Decoded<'a> {
    /// `size` is that of the whole record.
    Whole { payload: &'a [u8], size: usize },
    /// The bytes end before the record does.
    Torn,
    /// A checksum or the end mark is wrong, somewhere in the first `size` bytes.
    Damaged { size: usize },
}

pub(super) fn decode(bytes: &[u8]) -> Decoded<'_> {
    let Some((header, rest)) = bytes.split_first_chunk::<HEADER>() else { return Decoded::Torn };
    let &[length, length_sum, payload_sum] = header.as_chunks::<4>().0 else { unreachable!("12 bytes") };
    if crc32fast::hash(&length).to_le_bytes() != length_sum {
        return Decoded::Damaged { size: HEADER };
    }
    match rest.get(..=u32::from_le_bytes(length) as usize) {
        None => Decoded::Torn,
        Some([payload @ .., END_MARK]) if crc32fast::hash(payload).to_le_bytes() == payload_sum => {
            Decoded::Whole { payload, size: HEADER + payload.len() + 1 }
        }
        Some(body) => Decoded::Damaged { size: HEADER + body.len() },
    }
}
