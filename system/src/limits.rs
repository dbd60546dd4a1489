//! The sizes that the store bounds, but for those in `instruments::knobs`.
//! `docs/store.md` lists the ones that users meet.

pub(crate) const KEY_BYTES: usize = 1024;
pub(crate) const VALUE_BYTES: usize = 1 << 20;
/// Fits a batch of log entries that ends in the largest `cas`.
pub(crate) const FRAME_BYTES: usize = 4 << 20;
pub(crate) const STREAMS_PER_CONNECTION: u32 = 1024;
/// Gets, or writes, in one request.
pub(crate) const BATCH_OPERATIONS: usize = 128;
/// Clients' operations that one node works on at once.
pub(crate) const REQUESTS_IN_FLIGHT: usize = 2048;
/// Watches that wait at one node. They are counted apart, so that they cannot crowd out gets and writes.
pub(crate) const WATCHES_IN_FLIGHT: usize = 2048;
pub(crate) const SHARDS: usize = 1024;

/// Clients check before they send, and nodes check again.
pub(crate) fn check<'a>(key: &str, values: impl IntoIterator<Item = &'a bytes::Bytes>) -> Result<(), String> {
    if key.len() > KEY_BYTES {
        return Err(format!("the key has {} bytes, and the limit is {KEY_BYTES}", key.len()));
    }
    match values.into_iter().find(|value| value.len() > VALUE_BYTES) {
        Some(value) => Err(format!("the value has {} bytes, and the limit is {VALUE_BYTES}", value.len())),
        None => Ok(()),
    }
}
