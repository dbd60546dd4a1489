//! Requests as calls on a store that has versioned keys.

use crate::targets::text::{as_text, as_value};
use anyhow::{Result, bail};
use checker::events::{Outcome, Request};
use serde_json::{Value, json};

pub(super) trait Store: Sized {
    /// The value, and its version.
    async fn get(&mut self, key: &str) -> Result<Option<(String, i64)>>;
    async fn put(&mut self, key: &str, value: &str) -> Result<()>;
    /// Writes only if the key has this version, or with `None` is missing.
    async fn swap(&mut self, key: &str, version: Option<i64>, value: &str) -> Result<bool>;

    /// Returns false if it certainly did nothing.
    async fn append(&mut self, key: &str, suffix: &str) -> Result<bool> {
        let Ok(found) = self.get(key).await else { return Ok(false) };
        let (value, version) = found.unzip();
        self.swap(key, version, &(value.unwrap_or_default() + suffix)).await
    }
}

/// After an error the outcome is unknown, and the connection is not to be trusted.
pub(super) async fn perform(store: &mut impl Store, request: &Request) -> Result<Outcome> {
    let key = request.key.as_deref().unwrap_or_default();
    let value = &request.value;
    let done = match &*request.f {
        "get" | "read" => {
            return Ok(Outcome::Ok(json!(store.get(key).await?.map(|(text, _)| as_value(request, &text)))));
        }
        "put" | "write" => store.put(key, &as_text(value)).await.map(|()| true)?,
        "append" => store.append(key, &as_text(value)).await?,
        "cas" => cas(store, key, &value[0], &value[1]).await?,
        f => bail!("this client has no operation {f:?}"),
    };
    Ok(if done {
        Outcome::Ok(value.clone())
    } else {
        Outcome::Fail("the value was another, or could not be read".into())
    })
}

async fn cas(store: &mut impl Store, key: &str, old: &Value, new: &Value) -> Result<bool> {
    match store.get(key).await {
        Ok(Some((found, version))) if found == as_text(old) => store.swap(key, Some(version), &as_text(new)).await,
        Ok(None) if old.is_null() => store.swap(key, None, &as_text(new)).await,
        _ => Ok(false),
    }
}
