//! Internal to kernsmith: the HTML report and the app's pages.
//!
//! One front end, in `web/`, is used twice. A [`Report`] is that front end with its data, in one file that makes no
//! request. The app is the same front end, talking to its server. `web/contract.d.ts` describes the JSON of both.
//!
//! The scripts are plain ES modules, typed through JSDoc, and reach the browser as they are written: an import map
//! carries each as a `data:` address. A bundler would save little, and would make Node a need of every build.
//!
//! This crate names neither the store nor a back end. Results arrive as [`Tuned`].

#![forbid(unsafe_code)]

mod document;
mod kernels;
mod outcome;
mod page;
mod tuned;

pub use document::{Demand, Document};
pub use page::{REPORT_FILE, Report, app_page};
pub use tuned::{Detail, Search, SourceFile, Tuned};
