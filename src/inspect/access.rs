//! Who may use the listener. Any web page can make a browser send requests to loopback, directly
//! or under a name that it points there, so `Origin` and `Host` are checked as well as the token.

use std::net::IpAddr;

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use actix_web::middleware::Next;
use actix_web::web;
use subtle::ConstantTimeEq;

use super::page;
use super::problem::{Checked, Problem};
use crate::config::Config;

const RESPONSE_HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CROSS_ORIGIN_RESOURCE_POLICY, "same-origin"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Access {
    token: Option<String>,
    /// The names that the settings give this broker.
    names: Vec<String>,
}

impl Access {
    pub fn new(config: &Config) -> Self {
        let own = config.http_listener.as_deref().map(host_of);
        let advertised = (config.listeners.iter()).filter_map(|it| it.advertised_host.as_deref());
        let listed = config
            .http_nodes
            .0
            .get(&config.node_id)
            .map(|it| host_of(it));
        let names = advertised.chain(own).chain(listed).chain(["localhost"]);
        Self {
            token: config
                .http_token
                .as_ref()
                .map(|token| token.reveal().into()),
            names: names.map(canonical).collect(),
        }
    }

    fn check(&self, path: &str, headers: &HeaderMap) -> Checked<()> {
        let text = |name| headers.get(name).map(|it| it.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        // Load balancers probe with HTTP/1.0, which needs no Host. A browser always sends one.
        if headers.contains_key(header::HOST) && !self.is_own(host_of(host)) {
            return Err(Problem::forbidden(format!(
                "the Host {host:?} is not this broker; use localhost, or a host that \
                 klamm.http.listener or advertised.listeners names"
            )));
        }
        let is_same = |origin: &str| {
            (origin.split_once("://")).is_some_and(|it| it.1.eq_ignore_ascii_case(host))
        };
        if !text(header::ORIGIN).is_none_or(is_same) {
            return Err(Problem::forbidden(
                "requests from other origins are refused",
            ));
        }
        let tells_nothing = path == "/health" || page::file_at(path).is_some();
        let shown = headers.get(header::AUTHORIZATION).and_then(bearer_token);
        let is_shown = |token: &String| token.as_bytes().ct_eq(shown.unwrap_or_default()).into();
        match tells_nothing || self.token.as_ref().is_none_or(is_shown) {
            true => Ok(()),
            false => Err(Problem(
                StatusCode::UNAUTHORIZED,
                "send klamm.http.token as \"Authorization: Bearer TOKEN\"".into(),
            )),
        }
    }

    fn is_own(&self, host: &str) -> bool {
        // A forwarded port reaches the broker at an address that it cannot know.
        let is_own_address = |ip: IpAddr| ip.is_loopback() || self.token.is_some();
        host.parse().is_ok_and(is_own_address) || self.names.contains(&canonical(host))
    }
}

/// The scheme's case does not count, nor do the spaces after it.
fn bearer_token(value: &HeaderValue) -> Option<&[u8]> {
    let (scheme, token) = value.as_bytes().split_at_checked("Bearer ".len())?;
    scheme
        .eq_ignore_ascii_case(b"Bearer ")
        .then(|| token.trim_ascii())
}

/// A name means the same in any case, and with the dot of the DNS root.
fn canonical(host: &str) -> String {
    host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase()
}

/// Without the port, and without the brackets of an IPv6 address.
fn host_of(authority: &str) -> &str {
    let is_port = |(_, port): &(&str, &str)| port.parse::<u16>().is_ok();
    let host = (authority.rsplit_once(':').filter(is_port)).map_or(authority, |(host, _)| host);
    let bracketed = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    bracketed.unwrap_or(host)
}

pub async fn guard(
    access: web::Data<Access>,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let mut response = match access.check(request.path(), request.headers()) {
        Ok(()) => next.call(request).await?,
        Err(problem) => request.error_response(problem),
    };
    for (name, value) in RESPONSE_HEADERS {
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(settings: &[(&str, &str)], path: &str, sent: &[(&str, &str)]) -> u16 {
        let mut headers = HeaderMap::new();
        for (name, value) in sent {
            headers.insert(name.parse().unwrap(), value.parse().unwrap());
        }
        let checked = Access::new(&Config::from_pairs(settings).unwrap()).check(path, &headers);
        checked.map_or_else(|problem| problem.0.as_u16(), |()| 200)
    }

    #[test]
    fn only_the_brokers_own_names_are_served() {
        let settings = [("advertised.listeners", "PLAINTEXT://kafka.example:9092")];
        for (host, expected) in [
            ("localhost:9094", 200),
            ("LOCALHOST", 200),
            ("kafka.example.:9094", 200),
            ("127.0.0.1:1", 200),
            ("[::1]:9094", 200),
            ("[::1]", 200),
            ("kafka.example:9094", 200),
            ("other.example:9094", 403),
            ("localhost.other.example", 403),
            ("localhost:x@other.example", 403),
            ("192.0.2.1:9094", 403),
            ("", 403),
        ] {
            assert_eq!(
                status(&settings, "/", &[("host", host)]),
                expected,
                "{host}"
            );
        }
    }

    #[test]
    fn a_request_may_name_no_host() {
        assert_eq!(status(&[], "/health", &[]), 200);
        assert_eq!(
            status(&[], "/api/faults", &[("origin", "http://other.example")]),
            403
        );
    }

    #[test]
    fn only_the_pages_own_origin_is_served() {
        for (origin, expected) in [
            ("http://localhost:9094", 200),
            ("http://LocalHost:9094", 200),
            ("http://localhost:3000", 403),
            ("https://other.example", 403),
            ("null", 403),
        ] {
            let sent = [("host", "localhost:9094"), ("origin", origin)];
            assert_eq!(status(&[], "/api/faults", &sent), expected, "{origin}");
        }
    }

    #[test]
    fn a_token_guards_all_that_tells_something() {
        for (path, shown, expected) in [
            ("/metrics", "Bearer sesame", 200),
            ("/metrics", "bearer sesame", 200),
            ("/metrics", "BEARER   sesame", 200),
            ("/metrics", "Bearer SESAME", 401),
            ("/metrics", "Bearersesame", 401),
            ("/metrics", "Basic sesame", 401),
            ("/metrics", "Bearer sesam", 401),
            ("/api/transactions", "", 401),
            ("/health", "", 200),
            ("/", "", 200),
        ] {
            let sent = [("host", "192.0.2.1:9094"), ("authorization", shown)];
            assert_eq!(
                status(&[("klamm.http.token", "sesame")], path, &sent),
                expected
            );
        }
    }
}
