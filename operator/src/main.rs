//! The `nodetide` command.

fn main() -> std::process::ExitCode {
    nodetide::cli::main()
}
