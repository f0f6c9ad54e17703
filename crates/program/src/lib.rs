//! Internal to kernsmith: job files, program features and similarity.
