//! Self-contained pages. maud escapes all text, and the script only ever sets `textContent`.

mod anomaly;
mod bench;
mod chart;
mod context;
mod cycle;
mod diagram;
mod exchange;
mod header;
mod index;
mod lanes;
mod latency;
mod layout;
mod offsets;
mod outages;
mod pages;
mod sites;
mod story;
mod timeline;
mod timeline_ops;
mod view;

pub use bench::bench_page;
pub use index::index_page;
pub use pages::{check_page, write_run_pages};
