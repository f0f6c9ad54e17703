//! The `kernsmith` command.

fn main() -> std::process::ExitCode {
    kernsmith::cli::main()
}
