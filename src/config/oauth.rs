//! One listener's settings for SASL OAUTHBEARER.

use super::error::InvalidSetting;
use super::sasl::{JAAS, MAX_REAUTH, cure_for_module};
use super::scope::Scope;
use super::{Config, jaas};

const PACKAGE: &str = "org.apache.kafka.common.security.oauthbearer";
const URL: &str = "sasl.oauthbearer.jwks.endpoint.url";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OAuthSettings {
    pub jwks_url: String,
    pub refresh_ms: i64,
    /// The first pause after a failed reading of the keys, and the longest.
    pub backoff_ms: (i64, i64),
    /// Empty if any will do.
    pub audiences: Vec<String>,
    pub issuer: Option<String>,
    pub clock_skew_ms: i64,
    pub subject_claim: String,
    /// For how long a proof holds at most, or 0 for as long as its token.
    pub lifetime_ms: i64,
}

impl OAuthSettings {
    pub const NAME: &str = "OAUTHBEARER";

    /// `None` if the listener does not offer the mechanism.
    pub(super) fn new(scope: &mut Scope) -> Result<Option<Self>, InvalidSetting> {
        let mut enabled = scope.config.sasl_enabled_mechanisms.iter();
        if !enabled.any(|it| it.eq_ignore_ascii_case(Self::NAME)) {
            return Ok(None);
        }
        check_classes(scope)?;
        let settings = Config::SETTINGS.iter();
        for setting in settings.filter(|it| it.key.starts_with("sasl.oauthbearer.")) {
            let key = format!("oauthbearer.{}", setting.key);
            if let Some(value) = scope.take(&key) {
                let result = scope.config.set(setting.key, value);
                result.map_err(|problem| scope.invalid(&key, problem.cure()))?;
            }
        }
        let lifetime_ms = scope.take_value(&format!("oauthbearer.{MAX_REAUTH}"))?;
        let config = &scope.config;
        let is_url = |url: &String| {
            ["file:", "http://", "https://"]
                .iter()
                .any(|it| url.starts_with(it))
        };
        let jwks_url = config
            .oauth_jwks_url
            .clone()
            .filter(is_url)
            .ok_or_else(|| {
                let cure = "OAUTHBEARER is enabled, and takes only signed tokens; give the file:, \
                        http: or https: address of the keys that sign them";
                scope.invalid(URL, cure)
            })?;
        for (claim, is_open) in [
            (
                "audience",
                config.oauth_audiences.is_empty() && !config.oauth_allows_any_audience,
            ),
            (
                "issuer",
                config.oauth_issuer.is_none() && !config.oauth_allows_any_issuer,
            ),
        ] {
            if is_open {
                let cure = format!("set it, or sasl.oauthbearer.allow.unverified.{claim}=true");
                return Err(scope.invalid(&format!("sasl.oauthbearer.expected.{claim}"), cure));
            }
        }
        Ok(Some(Self {
            jwks_url,
            refresh_ms: config.oauth_jwks_refresh_ms,
            backoff_ms: (
                config.oauth_jwks_backoff_ms,
                config.oauth_jwks_backoff_max_ms,
            ),
            audiences: config.oauth_audiences.clone(),
            issuer: config.oauth_issuer.clone(),
            clock_skew_ms: i64::from(config.oauth_clock_skew_seconds) * 1000,
            subject_claim: config.oauth_subject_claim.clone(),
            lifetime_ms: (lifetime_ms.unwrap_or(config.connections_max_reauth_ms)).max(0),
        }))
    }
}

/// Kafka needs these two named. They must ask for what Klamm does.
fn check_classes(scope: &mut Scope) -> Result<(), InvalidSetting> {
    let (key, class) = (
        format!("oauthbearer.{JAAS}"),
        format!("{PACKAGE}.OAuthBearerLoginModule"),
    );
    let module = scope.take(&key).filter(|it| !it.is_empty());
    if module.is_some_and(|text| !jaas::parse_module(text).is_ok_and(|it| it.class == class)) {
        return Err(scope.invalid(&key, cure_for_module(&class)));
    }
    let key = "oauthbearer.sasl.server.callback.handler.class";
    let class = format!("{PACKAGE}.OAuthBearerValidatorCallbackHandler");
    match scope.take(key) {
        Some(other) if other != class => Err(scope.invalid(key, format!("use {class}"))),
        _ => Ok(()),
    }
}
