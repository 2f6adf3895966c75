//! Keeps an OAUTHBEARER listener's keys up to date, on a thread of its own.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel, sync_channel};
use std::time::Duration;
use std::{fs, io, thread};

use parking_lot::RwLock;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::config::OAuthSettings;
use crate::security::{KeySet, Keys, parse_keys, ring_provider};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A key server that is down delays the start by no more than this.
const FIRST_READ_WAIT: Duration = Duration::from_secs(2);
const KEY_SET_MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("sasl.oauthbearer.jwks.endpoint.url: cannot read the key set: {0}")]
pub struct KeySetError(#[from] io::Error);

/// A file must be readable now. A server may come up later.
pub fn read_keys(settings: &OAuthSettings) -> Result<KeySet, KeySetError> {
    let ((missed, misses), (tried, first_try)) = (sync_channel(1), channel::<()>());
    let keys = Arc::new(RwLock::new(match path_of(&settings.jwks_url) {
        Some(_) => read(&settings.jwks_url)?,
        None => Keys::new(),
    }));
    let (url, shared, mut tried) = (settings.jwks_url.clone(), keys.clone(), Some(tried));
    let refresh = move || {
        let outcome = read(&url).map(|it| *shared.write() = it);
        tried.take();
        outcome
    };
    let pauses = [
        settings.backoff_ms.0,
        settings.backoff_ms.1,
        settings.refresh_ms,
    ]
    .map(|it| Duration::from_millis(it as u64));
    (thread::Builder::new().name("key-reader".into()))
        .spawn(move || keep_reading(refresh, pauses, &misses))?;
    let _ = first_try.recv_timeout(FIRST_READ_WAIT);
    Ok(KeySet { keys, missed })
}

/// Ends with the listener. The keys that it has stay in use while a reading fails.
fn keep_reading(
    mut refresh: impl FnMut() -> Result<(), KeySetError>,
    [first, longest, interval]: [Duration; 3],
    misses: &Receiver<()>,
) {
    let mut backoff = None::<Duration>;
    loop {
        let outcome = refresh();
        if let (Err(error), None) = (&outcome, backoff) {
            tracing::warn!(
                actor = "listener",
                event = "oauth.keys_failed",
                "{error}; trying again"
            );
        }
        backoff = outcome
            .is_err()
            .then(|| backoff.map_or(first, |it| it * 2).min(longest));
        // First, so that tokens with made-up keys cannot make it flood the server.
        let pause = backoff.unwrap_or(longest.min(interval));
        thread::sleep(pause);
        let rest = if backoff.is_some() {
            Duration::ZERO
        } else {
            interval - pause
        };
        if misses.recv_timeout(rest) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
    }
}

fn path_of(url: &str) -> Option<&str> {
    url.strip_prefix("file://").or(url.strip_prefix("file:"))
}

fn read(url: &str) -> Result<Keys, KeySetError> {
    let json = match path_of(url) {
        Some(path) => fs::read(path)?,
        None => download(url).map_err(io::Error::other)?,
    };
    let (json, ..) = encoding_rs::UTF_8.decode(&json);
    Ok(parse_keys(&json).map_err(io::Error::other)?)
}

fn download(url: &str) -> Result<Vec<u8>, ureq::Error> {
    let authorities = rustls_native_certs::load_native_certs().certs;
    let authorities = authorities
        .iter()
        .map(|it| Certificate::from_der(it).to_owned());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(ring_provider().into())
        .root_certs(RootCerts::from(authorities));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(TIMEOUT));
    let response = ureq::Agent::from(config.build()).get(url).call()?;
    response
        .into_body()
        .into_with_config()
        .limit(KEY_SET_MAX_BYTES)
        .read_to_vec()
}
