//! Klamm is a Kafka-compatible broker built from actors. `docs/architecture.md` maps the code.

mod protocol;
mod record;
mod types;
