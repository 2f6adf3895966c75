//! The `klamm` command, and the tools behind its subcommands.

mod cli;
mod client;
mod decode;
mod dump;
mod experiment;
mod recording;
mod running;
mod shell;

pub use cli::main;
