//! The plan file: all that serving needs.
