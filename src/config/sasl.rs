//! One listener's SASL settings, and the places where its users may be given.

use std::collections::BTreeMap;

use super::environment::Variables;
use super::error::{ConfigError, InvalidSetting};
use super::jaas::{self, LoginModule};
use super::oauth::OAuthSettings;
use super::scope::{Scope, prefix_of};
use super::value::{Secret, Value, choice};
use super::{Login, images, properties};

pub const JAAS: &str = "sasl.jaas.config";
pub const JAAS_FILE: &str = "java.security.auth.login.config";
pub(super) const MAX_REAUTH: &str = "connections.max.reauth.ms";

choice! {
    Mechanism {
        Plain = "PLAIN",
        ScramSha256 = "SCRAM-SHA-256",
        ScramSha512 = "SCRAM-SHA-512",
    }
}

impl Mechanism {
    fn login_module(self) -> &'static str {
        match self {
            Self::Plain => "org.apache.kafka.common.security.plain.PlainLoginModule",
            _ => "org.apache.kafka.common.security.scram.ScramLoginModule",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SaslSettings {
    /// Each with the time for which a proof holds, or 0 for as long as the connection.
    pub mechanisms: Vec<(Mechanism, i64)>,
    pub plain_users: BTreeMap<String, Secret>,
    pub oauth: Option<OAuthSettings>,
    pub max_receive_bytes: usize,
}

/// What a listener falls back on where it has no `sasl.jaas.config` for a mechanism.
#[derive(Default)]
pub struct Logins {
    /// Of the JAAS file.
    sections: BTreeMap<String, Vec<LoginModule>>,
    /// `sasl.jaas.config` without a prefix.
    unprefixed: Option<LoginModule>,
    pub image_users: BTreeMap<String, Secret>,
    pub warnings: Vec<String>,
}

impl Logins {
    pub fn read(
        variables: &Variables,
        unprefixed: Option<LoginModule>,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            sections: read_jaas_file(variables)?,
            unprefixed,
            image_users: images::client_users(variables)?,
            warnings: Vec::new(),
        })
    }

    /// The user as which a broker calls other nodes' listeners of this name.
    pub fn own_login(
        &self,
        scope: &mut Scope,
        mechanism: Mechanism,
    ) -> Result<Option<Login>, InvalidSetting> {
        let key = format!("{}.{JAAS}", mechanism.name().to_lowercase());
        let own = own_module(scope, &key, mechanism)?;
        let modules = own.iter().chain(self.modules(&scope.listener));
        let mut modules = modules.filter(|it| it.class == mechanism.login_module());
        Ok(modules.find_map(|it| Login::of_module(mechanism, it)))
    }

    /// In Kafka's order: the listener's section, and then the server's.
    fn modules(&self, listener: &str) -> &[LoginModule] {
        let own = format!("{}.KafkaServer", listener.to_ascii_lowercase());
        let section = self.sections.get(&own).or(self.sections.get("KafkaServer"));
        section.map_or(self.unprefixed.as_slice(), Vec::as_slice)
    }
}

fn read_jaas_file(
    variables: &Variables,
) -> Result<BTreeMap<String, Vec<LoginModule>>, ConfigError> {
    let Some(property) = variables.system_property(JAAS_FILE) else {
        return Ok(BTreeMap::new());
    };
    // Java also takes a URL, and a second `=` to say that no other file counts.
    let path = property
        .value
        .trim_start_matches('=')
        .trim_start_matches("file:");
    let error = |problem: &dyn std::fmt::Display| {
        let variable = property.variable;
        ConfigError(format!(
            "the JAAS file {path:?}, named in {variable}: {problem}"
        ))
    };
    let bytes = std::fs::read(path).map_err(|it| error(&it))?;
    let mut sections = jaas::parse_file(&properties::decode(&bytes)).map_err(|it| error(&it))?;
    sections.retain(|name, _| name.ends_with("KafkaServer"));
    for (key, value) in sections
        .values_mut()
        .flatten()
        .flat_map(|it| &mut it.options)
    {
        *value = expand(value, variables).ok_or_else(|| {
            error(&format_args!(
                "{key:?} has a ${{name}} that no -Dname=value fills in; {JAAS} can use config.providers"
            ))
        })?;
    }
    Ok(sections)
}

/// Java puts system properties into a JAAS file's values, and fails if one is missing.
fn expand(text: &str, variables: &Variables) -> Option<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((name, after)) = after.split_once('}')
    {
        (expanded, rest) = (
            expanded + before + variables.system_property(name)?.value,
            after,
        );
    }
    Some(expanded + rest)
}

impl SaslSettings {
    pub(super) fn new(scope: &mut Scope, logins: &mut Logins) -> Result<Self, InvalidSetting> {
        let enabled = enabled_mechanisms(scope)?;
        let mut settings = Self {
            mechanisms: Vec::new(),
            plain_users: BTreeMap::new(),
            oauth: OAuthSettings::new(scope)?,
            max_receive_bytes: scope.config.sasl_server_max_receive_size as usize,
        };
        for name in Mechanism::NAMES {
            let mechanism = Mechanism::parse(name).expect("it is one of the names");
            let [jaas, reauth] =
                [JAAS, MAX_REAUTH].map(|it| format!("{}.{it}", name.to_lowercase()));
            let own = own_module(scope, &jaas, mechanism)?;
            let lifetime_ms = scope.take_value::<i64>(&reauth)?;
            if !enabled.contains(&mechanism) {
                continue;
            }
            let lifetime_ms = lifetime_ms.unwrap_or(scope.config.connections_max_reauth_ms);
            settings.mechanisms.push((mechanism, lifetime_ms.max(0)));
            let users = match &own {
                Some(module) => users_in(std::slice::from_ref(module), mechanism),
                None => users_in(logins.modules(&scope.listener), mechanism),
            };
            match mechanism {
                Mechanism::Plain if !users.is_empty() => settings.plain_users = users,
                Mechanism::Plain if own.is_none() && !logins.image_users.is_empty() => {
                    settings.plain_users = logins.image_users.clone();
                }
                Mechanism::Plain if own.is_some() => {
                    let cure =
                        "PLAIN is enabled, so give its users here, as user_NAME=\"PASSWORD\"";
                    return Err(scope.invalid(&jaas, cure));
                }
                Mechanism::Plain => {
                    let cure = format!(
                        "PLAIN is enabled, so give its users as user_NAME=\"PASSWORD\": here, or under \
                         KafkaServer in a file that KAFKA_OPTS names with -D{JAAS_FILE}"
                    );
                    return Err(InvalidSetting::new(
                        prefix_of(&scope.listener) + &jaas,
                        cure,
                    ));
                }
                _ if users.is_empty() => {}
                _ => logins.warnings.push(format!(
                    "as in Kafka, the user_ options of ScramLoginModule create no users; write \
                     klamm.scram.initial.users={name}=[name=NAME,password=PASSWORD]"
                )),
            }
        }
        Ok(settings)
    }
}

fn enabled_mechanisms(scope: &Scope) -> Result<Vec<Mechanism>, InvalidSetting> {
    let names = &scope.config.sasl_enabled_mechanisms;
    let with_passwords = (names.iter()).filter(|it| !it.eq_ignore_ascii_case(OAuthSettings::NAME));
    let enabled = with_passwords.map(|name| Mechanism::parse(&name.to_ascii_uppercase()).ok());
    let enabled = enabled.collect::<Option<Vec<_>>>();
    enabled.filter(|_| !names.is_empty()).ok_or_else(|| {
        let (listener, names) = (&scope.listener, Mechanism::NAMES.join(", "));
        let oauth = OAuthSettings::NAME;
        let cure = format!("{listener} uses SASL, so list one or more of {names}, {oauth}");
        scope.invalid("sasl.enabled.mechanisms", cure)
    })
}

fn own_module(
    scope: &mut Scope,
    key: &str,
    mechanism: Mechanism,
) -> Result<Option<LoginModule>, InvalidSetting> {
    let class = mechanism.login_module();
    let text = scope.take(key).filter(|it| !it.is_empty());
    let module = text.map(|text| jaas::parse_module(text).ok().filter(|it| it.class == class));
    let invalid = || scope.invalid(key, cure_for_module(class));
    module.map(|it| it.ok_or_else(invalid)).transpose()
}

pub fn cure_for_module(class: &str) -> String {
    format!("write it as `{class} required key=\"value\" ...;`, on one logical line")
}

/// Of two modules that name a user, the first counts.
fn users_in(modules: &[LoginModule], mechanism: Mechanism) -> BTreeMap<String, Secret> {
    let own = modules
        .iter()
        .filter(|it| it.class == mechanism.login_module());
    let user = |(key, password): (&String, &String)| {
        Some((key.strip_prefix("user_")?.into(), Secret::new(password)))
    };
    own.rev()
        .flat_map(|it| &it.options)
        .filter_map(user)
        .collect()
}
