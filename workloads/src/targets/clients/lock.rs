//! Requests as calls on a service that grants locks with leases and fencing tokens.

use super::connection::Aborted;
use anyhow::{Context, Result};
use checker::events::{Outcome, Request};
use serde_json::Value;

/// Each method returns `None` or false if it certainly did nothing.
pub(super) trait LockService {
    /// Gives the token.
    async fn acquire(&mut self, lock: &str, lease_seconds: f64) -> Result<Option<i64>>;
    async fn write_guarded(&mut self, lock: &str, token: i64, value: &str) -> Result<bool>;
    async fn release(&mut self, lock: &str, token: i64) -> Result<bool>;
}

/// Returns `None` for a request that is not about a lock.
pub(super) async fn perform(service: &mut impl LockService, request: &Request) -> Result<Option<Outcome>> {
    let (lock, value) = (request.key.as_deref().unwrap_or_default(), &request.value);
    let token =
        || value["token"].as_i64().filter(|&token| token > 0).context("a `token` must be above 0").context(Aborted);
    let is_done = match &*request.f {
        "acquire" => {
            let lease = value["lease"].as_f64().context("an acquire needs a `lease` in seconds").context(Aborted)?;
            let granted = service.acquire(lock, lease).await?;
            return Ok(Some(
                granted.map_or(Outcome::Fail("the lock is held".into()), |token| Outcome::Ok(token.into())),
            ));
        }
        "write" if value.get("token").is_some() => {
            service.write_guarded(lock, token()?, &value["value"].to_string()).await?
        }
        "release" => service.release(lock, token()?).await?,
        _ => return Ok(None),
    };
    Ok(Some(if is_done { Outcome::Ok(Value::Null) } else { Outcome::Fail("the token is outdated".into()) }))
}
