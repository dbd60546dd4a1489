//! A key or a value in 16 bytes. The shapes that most histories consist of need no allocation.

use super::packed::{Packed, pack};
use super::shared::SharedBytes;
use rmp::encode::ByteBuf;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const WORD_BYTES: usize = 14;

/// Each value has one form, the first here that it fits, so equal values are equal data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Datum {
    /// Nil, or a missing field.
    #[default]
    Nil,
    /// An integer that fits 64 bits with its sign.
    Integer(i64),
    /// A list `[a b]` of small values.
    Pair(Atom, Atom),
    /// A list `[key [old new]]` of small values.
    KeyedPair(Atom, Atom, Atom),
    /// A short string, padded with zeros.
    Word { length: u8, bytes: [u8; WORD_BYTES] },
    /// Any other string.
    Text(Box<Box<str>>),
    /// Any other value as MessagePack, with the fields of maps in order. It must fit no form above.
    Packed(SharedBytes),
}

const _: () = assert!(size_of::<Datum>() == 16);

/// Nil, or an integer from 0 to about four billion, which is kept as one more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Atom(pub u32);

impl Atom {
    pub const NIL: Atom = Atom(0);

    pub fn integer(number: i64) -> Option<Atom> {
        u32::try_from(number).ok()?.checked_add(1).map(Atom)
    }

    fn of(value: &Value) -> Option<Atom> {
        if value.is_null() { Some(Atom::NIL) } else { Atom::integer(value.as_i64()?) }
    }

    /// Returns `None` for nil.
    pub fn number(self) -> Option<u32> {
        self.0.checked_sub(1)
    }

    fn unpack(self) -> Value {
        self.number().into()
    }
}

impl Datum {
    pub fn of(value: Value) -> Datum {
        match &value {
            Value::Null => Some(Datum::Nil),
            Value::Number(number) => number.as_i64().map(Datum::Integer),
            Value::String(text) => Some(Datum::text(text)),
            Value::Array(items) => Datum::list(items),
            _ => None,
        }
        .unwrap_or_else(|| Datum::Packed(pack(value).into()))
    }

    #[inline]
    pub fn of_packed(value: Packed) -> Datum {
        let other = || value.as_str().map_or_else(|| Datum::of(value.unpack()), Datum::text);
        value.as_i64().map_or_else(other, Datum::Integer)
    }

    /// A list for [`Datum::items`] to give back. It is not in its smallest form, so it must not be compared.
    pub fn of_items(items: &[Datum]) -> Datum {
        let mut bytes = ByteBuf::new();
        _ = rmp::encode::write_array_len(&mut bytes, items.len() as u32);
        items.iter().for_each(|item| item.pack_into(&mut bytes));
        Datum::Packed(bytes.into_vec().into())
    }

    /// Adds its MessagePack. Writing to memory cannot fail.
    pub fn pack_into(&self, bytes: &mut ByteBuf) {
        match self {
            Datum::Nil => _ = rmp::encode::write_nil(bytes),
            &Datum::Integer(number) => _ = rmp::encode::write_sint(bytes, number),
            other => bytes.as_mut_vec().extend(pack(other.unpack())),
        }
    }

    /// Returns `None` for a value that has a smaller form, which no list of lists has.
    #[inline]
    pub fn as_packed(&self) -> Option<Packed<'_>> {
        if let Datum::Packed(bytes) = self { Some(Packed::new(bytes)) } else { None }
    }

    /// Returns `None` unless the value is a list.
    pub fn items(&self) -> Option<Vec<Datum>> {
        match self.as_packed() {
            Some(packed) => Some(packed.items()?.map(Datum::of_packed).collect()),
            None => Some(self.unpack().as_array_mut()?.drain(..).map(Datum::of).collect()),
        }
    }

    /// Whether it looks like `[["append", k, v], ["r", k, null]]`.
    pub fn is_transaction(&self) -> bool {
        let is_step = |step: Packed| {
            let mut parts = step.items().unwrap_or_default();
            parts.next().and_then(Packed::as_str).is_some_and(|f| parts.len() == 2 || (parts.len(), f) == (1, "delete"))
        };
        self.as_packed().and_then(Packed::items).is_some_and(|mut steps| !steps.is_empty() && steps.all(is_step))
    }

    fn list(items: &[Value]) -> Option<Datum> {
        let [first, second] = items else { return None };
        Some(match second.as_array().map(Vec::as_slice) {
            Some([old, new]) => Datum::KeyedPair(Atom::of(first)?, Atom::of(old)?, Atom::of(new)?),
            _ => Datum::Pair(Atom::of(first)?, Atom::of(second)?),
        })
    }

    pub fn text(text: &str) -> Datum {
        if text.len() > WORD_BYTES {
            return Datum::Text(Box::new(text.into()));
        }
        let mut bytes = [0; WORD_BYTES];
        bytes[..text.len()].copy_from_slice(text.as_bytes());
        Datum::Word { length: text.len() as u8, bytes }
    }

    pub fn unpack(&self) -> Value {
        match self {
            Datum::Nil => Value::Null,
            Datum::Integer(number) => (*number).into(),
            Datum::Pair(first, second) => Value::Array(vec![first.unpack(), second.unpack()]),
            Datum::KeyedPair(key, old, new) => Value::Array(vec![key.unpack(), Datum::Pair(*old, *new).unpack()]),
            Datum::Word { length, bytes } => String::from_utf8_lossy(&bytes[..usize::from(*length)]).into(),
            Datum::Text(text) => (***text).into(),
            Datum::Packed(bytes) => Packed::new(bytes).unpack(),
        }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Datum::Nil)
    }

    pub fn as_atom(&self) -> Option<Atom> {
        match *self {
            Datum::Nil => Some(Atom::NIL),
            Datum::Integer(number) => Atom::integer(number),
            _ => None,
        }
    }

    /// For a value that is to be kept for long, and would otherwise keep all of a buffer that it shares.
    pub fn unshare(&mut self) {
        if let Datum::Packed(bytes) = self {
            bytes.unshare();
        }
    }

    /// The bytes that it holds outside itself.
    #[inline(always)]
    pub fn weight(&self) -> usize {
        match self {
            Datum::Text(text) => size_of::<Box<str>>() + text.len(),
            Datum::Packed(bytes) => bytes.len(),
            _ => 0,
        }
    }

    /// The first item, if it is a list of two or more.
    pub fn head(&self) -> Option<Datum> {
        if let Datum::Pair(first, _) | Datum::KeyedPair(first, ..) = self {
            return Some(first.number().map_or(Datum::Nil, |number| Datum::Integer(number.into())));
        }
        let mut list = self.unpack();
        list.as_array_mut().filter(|items| items.len() >= 2).map(|items| Datum::of(items.swap_remove(0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_value_comes_back_and_only_equal_ones_are_equal() {
        let values = json!([
            null, 0, -1, u64::MAX, 1.5, true, "", "\0", "fourteen bytes", "fifteen bytes..", "é", [], [1], [null, 0],
            [0, null], [4294967294u32, 1], [4294967295u32, 1], [-1, 1], [1, [null, 2]], [1, [2, 3, 4]], [1, 2, 3],
            ["k", [1, 2]], {"a": [1, 2]}
        ]);
        let values = values.as_array().unwrap();
        for (place, value) in values.iter().enumerate() {
            let datum = Datum::of(value.clone());
            assert_eq!(datum.unpack(), *value);
            assert!(values[..place].iter().all(|other| Datum::of(other.clone()) != datum), "{value}");
            assert_eq!(datum.head(), value.get(1).map(|_| Datum::of(value[0].clone())));
        }
    }
}
