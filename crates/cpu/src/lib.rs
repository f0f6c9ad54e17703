//! Internal to kernsmith: the CPU's kernels and back end.
