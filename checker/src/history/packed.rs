//! A value as MessagePack, read where it lies. Each value has one encoding, so equal values are equal bytes.

use rmp::Marker;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Packed<'a>(&'a [u8]);

/// The items of a list that are yet to come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Items<'a> {
    bytes: &'a [u8],
    count: usize,
}

/// The bytes up to the first value inside a value, or else to its end, and the number of values inside.
#[inline(always)]
fn head(bytes: &[u8]) -> (usize, usize) {
    let size = |width: usize| bytes[1..=width].iter().fold(0, |size, &byte| size << 8 | usize::from(byte));
    let plain = |length| (length, 0);
    match Marker::from_u8(bytes[0]) {
        Marker::U8 | Marker::I8 => plain(2),
        Marker::U16 | Marker::I16 => plain(3),
        Marker::U32 | Marker::I32 | Marker::F32 => plain(5),
        Marker::U64 | Marker::I64 | Marker::F64 => plain(9),
        Marker::FixStr(length) => plain(1 + usize::from(length)),
        Marker::Str8 => plain(2 + size(1)),
        Marker::Str16 => plain(3 + size(2)),
        Marker::Str32 => plain(5 + size(4)),
        Marker::FixArray(count) => (1, count.into()),
        Marker::Array16 => (3, size(2)),
        Marker::Array32 => (5, size(4)),
        Marker::FixMap(count) => (1, 2 * usize::from(count)),
        Marker::Map16 => (3, 2 * size(2)),
        Marker::Map32 => (5, 2 * size(4)),
        // JSON has no binary data and no extensions, so the rest are one byte.
        _ => plain(1),
    }
}

/// The length of the first `count` values.
#[inline(always)]
fn length_of(bytes: &[u8], mut count: usize) -> usize {
    let mut at = 0;
    while count > 0 {
        let are_small = |eight: &[u8; 8]| u64::from_le_bytes(*eight) & u64::from_le_bytes([0x80; 8]) == 0;
        if count >= 8 && bytes[at..].first_chunk().is_some_and(are_small) {
            (at, count) = (at + 8, count - 8);
            continue;
        }
        count -= 1;
        // Long lists consist of these. As branches they are predicted, and the next need not wait for this one.
        match bytes[at] {
            ..0x80 => at += 1,
            short @ 0x90..=0x9f => (at, count) = (at + 1, count + usize::from(short & 0xf)),
            short @ 0xa0..=0xbf => at += 1 + usize::from(short & 0x1f),
            0xcd => at += 3,
            0xce => at += 5,
            _ => {
                let (length, inside) = head(&bytes[at..]);
                at += length;
                count += inside;
            }
        }
    }
    at
}

impl<'a> Packed<'a> {
    pub const NIL: Packed<'static> = Packed(&[0xc0]);

    /// `bytes` must be one whole value, as [`pack`] writes it.
    pub fn new(bytes: &'a [u8]) -> Packed<'a> {
        Packed(bytes)
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn is_nil(self) -> bool {
        self == Packed::NIL
    }

    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        match *self.0 {
            [small @ ..0x80] | [0xcc, small] => Some(small.into()),
            [0xcd, high, low] => Some(u16::from_be_bytes([high, low]).into()),
            _ => rmp::decode::read_int(&mut &*self.0).ok(),
        }
    }

    pub fn as_str(self) -> Option<&'a str> {
        rmp::decode::read_str_from_slice(self.0).ok().map(|(text, _)| text)
    }

    /// The bytes of a string, which are quicker to get than the string.
    #[inline]
    pub fn as_text(self) -> Option<&'a [u8]> {
        if let 0xa0..=0xbf = self.0[0] { Some(&self.0[1..]) } else { self.as_str().map(str::as_bytes) }
    }

    /// Returns `None` unless the value is a list.
    #[inline]
    pub fn items(self) -> Option<Items<'a>> {
        let (length, count) = match self.0[0] {
            short @ 0x90..=0x9f => (1, usize::from(short & 0xf)),
            0xdc | 0xdd => head(self.0),
            _ => return None,
        };
        Some(Items { bytes: &self.0[length..], count })
    }

    /// A map's keys and values in turn. Returns `None` for any other value.
    pub fn fields(self) -> Option<Items<'a>> {
        let is_map = matches!(Marker::from_u8(self.0[0]), Marker::FixMap(_) | Marker::Map16 | Marker::Map32);
        let (length, count) = head(self.0);
        is_map.then(|| Items { bytes: &self.0[length..], count })
    }

    pub fn unpack(self) -> Value {
        rmp_serde::from_slice(self.0).expect("it was packed here")
    }
}

pub(crate) fn pack(mut value: Value) -> Vec<u8> {
    value.sort_all_objects();
    rmp_serde::to_vec(&value).expect("writing to memory cannot fail")
}

impl<'a> Items<'a> {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// No value's encoding starts with another's, so the bytes decide.
    pub fn starts_with(&self, start: &Items) -> bool {
        self.bytes.starts_with(start.bytes)
    }

    /// Skips the first `count` items.
    pub fn after(self, count: usize) -> Items<'a> {
        let count = count.min(self.count);
        Items { bytes: &self.bytes[length_of(self.bytes, count)..], count: self.count - count }
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Packed<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Packed<'a>> {
        self.count = self.count.checked_sub(1)?;
        let length = if self.count == 0 { self.bytes.len() } else { length_of(self.bytes, 1) };
        self.bytes.split_off(..length).map(Packed)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count, Some(self.count))
    }
}

impl ExactSizeIterator for Items<'_> {}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_items_of_a_list_are_its_values_whatever_their_size() {
        let map: serde_json::Map<_, _> = (0..20).map(|number| (number.to_string(), json!([number]))).collect();
        let list = json!([
            null, true, 0, 127, 128, 256, 65_536, u64::MAX, -1, -33, -129, -40_000, i64::MIN, 1.5, "", "x".repeat(32),
            "x".repeat(256), "x".repeat(70_000), [], vec![1; 16], vec![300; 70_000], {"a": {"b": [1]}}, map, 7
        ]);
        let bytes = pack(list.clone());
        let items = Packed::new(&bytes).items().unwrap();
        assert_eq!(items.map(Packed::unpack).collect::<Value>(), list);
        assert_eq!(items.after(23).map(Packed::as_i64).collect::<Vec<_>>(), [Some(7)]);
    }
}
