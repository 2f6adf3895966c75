//! Klamm is a Kafka-compatible broker built from actors. `docs/architecture.md` maps the code.

mod config;
mod protocol;
mod record;
mod types;
