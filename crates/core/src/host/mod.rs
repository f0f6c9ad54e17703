//! Operands in host memory: filling, guard bands, the f64 reference and the comparison.
