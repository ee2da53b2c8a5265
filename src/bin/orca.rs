#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    orca::cli::finish("orca", orca::cli::orca::main())
}
