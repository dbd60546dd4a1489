//! Networks that can be made to fail. Each obeys the table in `links`.

#[cfg(target_os = "linux")]
pub(crate) mod forwarder;
pub(crate) mod links;
#[cfg_attr(not(target_os = "linux"), path = "no_namespaces.rs")]
pub(crate) mod namespaces;
pub(crate) mod relay;
