//! Internal to kernsmith: the search, the store and the worker's supervisor.

pub mod learn;
pub mod search;
