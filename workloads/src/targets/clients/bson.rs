//! As much of BSON (bsonspec.org) as the MongoDB client needs, to and from JSON.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

const DOUBLE: u8 = 0x01;
const STRING: u8 = 0x02;
const DOCUMENT: u8 = 0x03;
const ARRAY: u8 = 0x04;
const BINARY: u8 = 0x05;
const OBJECT_ID: u8 = 0x07;
const BOOLEAN: u8 = 0x08;
const DATE: u8 = 0x09;
const NULL: u8 = 0x0a;
const INT32: u8 = 0x10;
const TIMESTAMP: u8 = 0x11;
const INT64: u8 = 0x12;
const MAX_KEY: u8 = 0x7f;
const MIN_KEY: u8 = 0xff;
const UUID_SUBTYPE: u8 = 4;

/// An object with only this key, and 16 bytes of text as its value, is written as a UUID.
pub const UUID: &str = "$uuid";

/// Appends a document with these fields, in this order.
pub fn write<'a>(fields: impl IntoIterator<Item = (impl AsRef<str>, &'a Value)>, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4]);
    for (name, value) in fields {
        let tag = out.len();
        out.extend([&[0], name.as_ref().as_bytes(), &[0]].concat());
        out[tag] = write_value(value, out);
    }
    out.push(0);
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Gives the value's type.
fn write_value(value: &Value, out: &mut Vec<u8>) -> u8 {
    let length = |bytes: usize| (bytes as u32).to_le_bytes();
    let (tag, bytes) = match value {
        Value::Null => (NULL, Vec::new()),
        Value::Bool(truth) => (BOOLEAN, vec![u8::from(*truth)]),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => (INT64, integer.to_le_bytes().into()),
            None => (DOUBLE, number.as_f64().unwrap_or_default().to_le_bytes().into()),
        },
        Value::String(text) => (STRING, [&length(text.len() + 1), text.as_bytes(), &[0]].concat()),
        _ if let Some(uuid) = value[UUID].as_str() => {
            (BINARY, [&length(uuid.len())[..], &[UUID_SUBTYPE], uuid.as_bytes()].concat())
        }
        Value::Array(items) => {
            write(items.iter().enumerate().map(|(index, item)| (index.to_string(), item)), out);
            return ARRAY;
        }
        Value::Object(fields) => {
            write(fields, out);
            return DOCUMENT;
        }
    };
    out.extend(bytes);
    tag
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    bytes.split_off(..count).context("the document is cut short")
}

fn fixed<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    Ok(take(bytes, N)?.try_into()?)
}

/// Reads one document. The values that JSON has no type for become null.
pub fn read(bytes: &mut &[u8]) -> Result<Value> {
    Ok(read_fields(bytes)?.into_iter().collect::<Map<_, _>>().into())
}

fn read_fields(bytes: &mut &[u8]) -> Result<Vec<(String, Value)>> {
    take(bytes, 4)?;
    let mut fields = Vec::new();
    while let [tag @ 1..=255] = fixed(bytes)? {
        let name = text_of(take(bytes, bytes.iter().take_while(|&&byte| byte != 0).count() + 1)?);
        fields.push((name, read_value(tag, bytes)?));
    }
    Ok(fields)
}

fn text_of(terminated: &[u8]) -> String {
    String::from_utf8_lossy(terminated.strip_suffix(&[0]).unwrap_or(terminated)).into()
}

fn read_value(tag: u8, bytes: &mut &[u8]) -> Result<Value> {
    let length = |bytes: &mut &[u8]| fixed(bytes).map(|length| u32::from_le_bytes(length) as usize);
    let skip = |bytes: &mut &[u8], count| take(bytes, count).map(|_| Value::Null);
    Ok(match tag {
        DOUBLE => f64::from_le_bytes(fixed(bytes)?).into(),
        INT32 => i32::from_le_bytes(fixed(bytes)?).into(),
        INT64 => i64::from_le_bytes(fixed(bytes)?).into(),
        BOOLEAN => (fixed(bytes)? != [0]).into(),
        STRING => length(bytes).and_then(|count| take(bytes, count)).map(text_of)?.into(),
        DOCUMENT => read(bytes)?,
        ARRAY => read_fields(bytes)?.into_iter().map(|(_, item)| item).collect(),
        BINARY => length(bytes).and_then(|count| skip(bytes, count + 1))?,
        OBJECT_ID => skip(bytes, 12)?,
        DATE | TIMESTAMP => skip(bytes, 8)?,
        NULL | MIN_KEY | MAX_KEY => Value::Null,
        _ => bail!("the document has a value of the unknown type {tag:#04x}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn bytes_of(document: &Value) -> Vec<u8> {
        let mut bytes = Vec::new();
        write(document.as_object().unwrap(), &mut bytes);
        bytes
    }

    #[test]
    fn the_examples_of_the_specification_come_out() {
        assert_eq!(bytes_of(&json!({"hello": "world"})), b"\x16\0\0\0\x02hello\0\x06\0\0\0world\0\0");
        let awesome = b"\x31\0\0\0\x04BSON\0\x26\0\0\0\x020\0\x08\0\0\0awesome\0\x011\0\x33\x33\x33\x33\x33\x33\x14\x40\x102\0\xc2\x07\0\0\0\0";
        assert_eq!(read(&mut &awesome[..]).unwrap(), json!({"BSON": ["awesome", 5.05, 1986]}));
    }

    #[test]
    fn a_document_is_read_back_whole_or_not_at_all() {
        let document = json!({"a": Vec::from_iter(0..12), "b": {"c": null, "d": true, "é": "x\0y"}, "e": -1.5});
        let bytes = bytes_of(&document);
        assert_eq!(read(&mut &bytes[..]).unwrap(), document);
        assert!((0..bytes.len()).all(|cut| read(&mut &bytes[..cut]).is_err()));
    }
}
