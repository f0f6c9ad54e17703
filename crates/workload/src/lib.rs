//! Internal to kernsmith: readers of traces and models, and what their operations cost.
