//! Self-contained pages. maud escapes all text, and the script only ever sets `textContent`.

mod anomaly;
mod bench;
mod chart;
mod cycle;
mod diagram;
mod exchange;
mod header;
mod index;
mod lanes;
mod latency;
mod layout;
mod outages;
mod pages;
mod series;
mod story;
mod timeline;
mod timeline_ops;
mod view;

pub(crate) use bench::bench_page;
pub(crate) use index::index_page;
pub use pages::{check_page, run_page};
