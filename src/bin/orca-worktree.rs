#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    orca::cli::finish("orca-worktree", orca::cli::worktree::main())
}
