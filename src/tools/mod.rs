//! The `klamm` command, and the tools behind its subcommands.

mod cli;
mod client;
mod dump;
mod experiment;

pub use cli::main;
