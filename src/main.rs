//! The `kernsmith` command. Its modules are no part of the library, so they are free to change.

mod cli;
mod input;
mod tuning;

fn main() -> std::process::ExitCode {
    cli::main()
}
