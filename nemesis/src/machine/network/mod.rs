//! Networks that can be made to fail. Each obeys the table in `links`.

pub(crate) mod links;
#[cfg(target_os = "linux")]
pub(crate) mod namespaces;
pub(crate) mod relay;
