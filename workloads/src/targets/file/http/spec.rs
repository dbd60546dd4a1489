//! What `[client.http]` holds.

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Default, Serialize)]
pub struct Http {
    /// A template for what stands before a request's path.
    pub url: String,
    /// Templates for the headers of every request.
    pub headers: BTreeMap<String, String>,
    /// Every other key names an operation.
    #[serde(flatten)]
    pub operations: BTreeMap<String, Steps>,
}

/// An operation's requests. Each is sent only if the one before it was `ok`.
#[derive(Clone, Serialize)]
pub struct Steps(pub Vec<Step>);

/// The first three are templates, and the others are expressions about the reply.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// A method, a space, and a path or a whole URL.
    pub request: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    pub body: Option<String>,
    pub ok: String,
    pub fail: Option<String>,
    pub info: Option<String>,
    pub value: Option<String>,
}

// Serde's `flatten` and `untagged` would do the same, but their errors name neither the key nor the line.
impl<'de> Deserialize<'de> for Http {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Http, D::Error> {
        struct Table;
        impl<'de> Visitor<'de> for Table {
            type Value = Http;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a table of operations")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Http, A::Error> {
                let mut http = Http::default();
                while let Some(key) = table.next_key::<String>()? {
                    match &*key {
                        "url" => http.url = table.next_value()?,
                        "headers" => http.headers = table.next_value()?,
                        _ => _ = http.operations.insert(key, table.next_value()?),
                    }
                }
                if http.operations.is_empty() { Err(A::Error::custom("http has no operation")) } else { Ok(http) }
            }
        }
        deserializer.deserialize_map(Table)
    }
}

impl<'de> Deserialize<'de> for Steps {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Steps, D::Error> {
        struct OneOrMany;
        impl<'de> Visitor<'de> for OneOrMany {
            type Value = Steps;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an operation, which is a table with `request` and `ok`, or a list of such tables")
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Steps, A::Error> {
                Ok(Steps(vec![Step::deserialize(MapAccessDeserializer::new(table))?]))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Steps, A::Error> {
                let steps = Vec::deserialize(SeqAccessDeserializer::new(list))?;
                if steps.is_empty() { Err(A::Error::invalid_length(0, &self)) } else { Ok(Steps(steps)) }
            }
        }
        deserializer.deserialize_any(OneOrMany)
    }
}
