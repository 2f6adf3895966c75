//! Tests of the real binary, over real sockets, with another project's codec as the client.

mod capture;
mod check;
mod commands;
mod connections;
mod containers;
mod decode;
mod dump;
mod embedded_cluster;
mod embedding;
mod experiment;
mod layering;
mod log;
mod measuring;
mod messages;
mod scenarios;
mod security;
mod stages;
mod startup;
mod support;
mod txn_show;
mod why;
