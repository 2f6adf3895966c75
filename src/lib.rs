//! Klamm is a Kafka-compatible broker built from actors. `docs/architecture.md` maps the code.

mod config;
mod controller;
mod metadata;
mod protocol;
mod record;
mod types;
