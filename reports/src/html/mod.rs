//! Self-contained pages. maud escapes all text, and the script only ever sets `textContent`.

mod anomaly;
mod bench;
mod context;
mod diagram;
mod index;
mod lanes;
mod latency;
mod layout;
mod pages;
mod timeline;

pub(crate) use bench::bench_page;
pub(crate) use index::index_page;
pub use pages::{check_page, run_page};
