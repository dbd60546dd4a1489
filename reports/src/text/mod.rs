//! The reports that are not pages: JUnit XML, Markdown, tables, JSON and histogram logs. Pages share their wording.

mod batch;
mod bench;
mod hlog;
pub mod meaning;
pub mod setup;
pub mod story;
