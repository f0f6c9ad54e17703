//! Files in, rows and tables out.

mod advice;
mod control;
mod convolutions;
mod damage;
mod inputs;
mod models;
mod ops;
mod pyprof;
mod quantized;
mod recorded;
mod sqlite;
mod tables;
mod timelines;
