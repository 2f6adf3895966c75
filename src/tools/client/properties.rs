//! The flags that give a client its TLS and SASL.

use std::path::PathBuf;

use crate::config::{ClientSettings, ConfigError};
use crate::events::escape;
use crate::security::{ClientSecurity, TlsError};

#[derive(Clone, Default, clap::Args)]
pub struct ClientProperties {
    /// A file of client properties for TLS and SASL, as for Kafka's tools or for kcat
    #[arg(short = 'F', long, value_name = "FILE", aliases = ["client-config", "properties"])]
    #[arg(global = true, help_heading = "Connection")]
    command_config: Option<PathBuf>,

    /// One client property, over that file; may be given many times
    #[arg(short = 'X', long = "command-property", value_name = "KEY=VALUE")]
    #[arg(global = true, help_heading = "Connection")]
    client_properties: Vec<String>,
}

pub struct Loaded {
    pub security: ClientSecurity,
    pub bootstrap: Vec<String>,
    pub client_id: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum PropertiesError {
    #[error(transparent)]
    Settings(#[from] ConfigError),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl ClientProperties {
    pub fn of_file(path: impl Into<PathBuf>) -> Self {
        Self {
            command_config: Some(path.into()),
            ..Self::default()
        }
    }

    pub fn are_given(&self) -> bool {
        self.command_config.is_some() || !self.client_properties.is_empty()
    }

    pub fn load(&self) -> Result<Loaded, PropertiesError> {
        let read = ClientSettings::read(self.command_config.as_deref(), &self.client_properties)?;
        if let Some(warning) = read.warning {
            eprintln!("klamm: {}", escape(warning));
        }
        Ok(Loaded {
            security: ClientSecurity::load(read.tls.as_ref(), read.login.as_ref())?,
            bootstrap: read.bootstrap,
            client_id: read.client_id,
        })
    }
}
