//! The reports that are not pages: JUnit XML, Markdown, tables, JSON and histogram logs.

mod batch;
mod bench;
mod hlog;
