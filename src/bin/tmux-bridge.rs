#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    orca::cli::finish("tmux-bridge", orca::cli::bridge::main())
}
