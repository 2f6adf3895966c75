//! The `klamm` command, and the tools behind its subcommands.

mod cli;
mod dump;
mod experiment;

pub use cli::main;
