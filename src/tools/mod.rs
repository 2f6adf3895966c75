//! The `klamm` command, and the tools behind its subcommands.

mod cli;
mod client;
mod decode;
mod dump;
mod experiment;
mod recording;
mod running;

pub use cli::main;
