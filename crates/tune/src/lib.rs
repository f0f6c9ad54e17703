//! Internal to kernsmith: the search, the store and the worker's supervisor.
//!
//! A [`session`] spends a budget on problems. It asks the [`search`] what to try, has a [`worker`] process try it, and
//! commits each outcome to the [`store`]. Nothing here names a back end, and nothing here prints.

pub mod learn;
pub mod search;
pub mod session;
pub mod store;
pub mod worker;
