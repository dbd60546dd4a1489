//! A value as MessagePack. Most then need no allocation, and equal values have equal bytes.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use smallvec::SmallVec;

const IN_MEMORY: &str = "writing to memory cannot fail";
const NIL: u8 = 0xc0;
/// The length of a list of up to [`Packed::SHORT_LIST`] items is in the low bits of its first byte.
const EMPTY_LIST: u8 = 0x90;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Packed(SmallVec<[u8; 16]>);

/// Where a list begins, while its items are pushed.
pub(crate) struct ListStart(usize);

impl Default for Packed {
    fn default() -> Packed {
        Packed(SmallVec::from_buf_and_len([NIL; 16], 1))
    }
}

impl Packed {
    pub const SHORT_LIST: u8 = 15;

    pub fn of(mut value: Value) -> Packed {
        value.sort_all_objects();
        let mut packed = Packed::unwritten();
        rmp_serde::encode::write(&mut packed.0, &value).expect(IN_MEMORY);
        packed
    }

    pub fn unpack(&self) -> Value {
        if self.is_nil() { Value::Null } else { rmp_serde::from_slice(&self.0).expect("it was packed here") }
    }

    pub fn is_nil(&self) -> bool {
        self.0[0] == NIL
    }

    /// The bytes that it holds outside itself.
    pub fn weight(&self) -> usize {
        if self.0.spilled() { self.0.capacity() } else { 0 }
    }

    /// The first item, if it is a list of two or more.
    pub fn head(&self) -> Option<Packed> {
        let mut items = &self.0[..];
        rmp::decode::read_array_len(&mut items).ok().filter(|&length| length >= 2)?;
        let mut after = items;
        rmp_serde::from_read::<_, IgnoredAny>(&mut after).ok()?;
        Some(Packed(items[..items.len() - after.len()].into()))
    }

    /// For a parser, which must then push exactly one value.
    pub fn unwritten() -> Packed {
        Packed(SmallVec::new())
    }

    pub fn push_nil(&mut self) {
        self.0.push(NIL);
    }

    pub fn push_bool(&mut self, value: bool) {
        rmp::encode::write_bool(&mut self.0, value).expect(IN_MEMORY);
    }

    pub fn push_integer(&mut self, number: i64) {
        match u64::try_from(number) {
            Ok(natural) => rmp::encode::write_uint(&mut self.0, natural),
            Err(_) => rmp::encode::write_sint(&mut self.0, number),
        }
        .expect(IN_MEMORY);
    }

    pub fn push_text(&mut self, text: &str) {
        rmp::encode::write_str(&mut self.0, text).expect(IN_MEMORY);
    }

    pub fn begin_short_list(&mut self) -> ListStart {
        self.0.push(EMPTY_LIST);
        ListStart(self.0.len() - 1)
    }

    pub fn end_short_list(&mut self, start: ListStart, items: u8) {
        assert!(items <= Packed::SHORT_LIST);
        self.0[start.0] |= items;
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Packed, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Packed(bytes.into()))
    }
}
