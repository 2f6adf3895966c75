//! Calls the HTTP API.

use std::io::{BufRead, BufReader, ErrorKind};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body, RequestBuilder};

use super::{Failure, print};

const PATIENCE: Duration = Duration::from_secs(60);

/// Parameters without a value are left out.
pub type Query<'a> = &'a [(&'a str, Option<&'a str>)];

#[derive(clap::Args)]
pub struct Http {
    /// The broker's klamm.http.listener
    #[arg(
        long = "http",
        global = true,
        env = "KLAMM_HTTP",
        default_value = "127.0.0.1:9094"
    )]
    address: String,

    /// The broker's klamm.http.token, if it has one
    #[arg(long, global = true, env = "KLAMM_HTTP_TOKEN", hide_env_values = true)]
    token: Option<String>,

    /// Prints JSON in place of a table
    #[arg(long, global = true)]
    pub json: bool,
}

impl Http {
    pub fn new(address: &str, token: Option<String>) -> Self {
        Self {
            address: address.into(),
            token,
            json: false,
        }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str, query: Query<'_>) -> Result<T, Failure> {
        self.parse(self.prepare(agent().get(self.url(path)?), query).call())
    }

    pub fn delete<T: DeserializeOwned>(&self, path: &str, query: Query<'_>) -> Result<T, Failure> {
        self.parse(self.prepare(agent().delete(self.url(path)?), query).call())
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
        body: Option<Value>,
    ) -> Result<T, Failure> {
        let request = self.prepare(agent().post(self.url(path)?), query);
        let body = body.map(|it| it.to_string()).unwrap_or_default();
        self.parse(request.content_type("application/json").send(body))
    }

    /// Hands over each server-sent event, for as long as the broker runs.
    pub(super) fn follow<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
        mut take: impl FnMut(T),
    ) -> Result<(), Failure> {
        let response = self.check(self.prepare(agent().get(self.url(path)?), query).call())?;
        let lines = BufReader::new(response.into_body().into_reader()).lines();
        for line in lines.map_while(Result::ok) {
            if let Some(data) = line.strip_prefix("data: ") {
                take(serde_json::from_str(data).map_err(|error| self.stranger(error))?);
            }
        }
        Err(Failure::Gone(self.address.clone()))
    }

    /// Prints `view` as JSON if that was asked for, and otherwise the lines that `word` makes of it.
    pub(super) fn show<T: Serialize>(&self, view: &T, word: impl FnOnce(&T) -> Vec<String>) {
        match self.json {
            true => print::json(serde_json::to_string_pretty(view)),
            false => print::lines(word(view)),
        }
    }

    fn url(&self, path: &str) -> Result<String, Failure> {
        let address = self.address.trim().to_ascii_lowercase();
        let address = address.trim_start_matches("http://").trim_end_matches('/');
        // A port that cannot be read would be taken for 80.
        let port = address.rsplit_once(':').map(|it| it.1);
        match port.is_none_or(|it| it.parse::<u16>().is_ok() || it.ends_with(']'))
            && !address.contains("://")
        {
            true => Ok(format!("http://{address}{path}")),
            false => Err(Failure::NotAnAddress(self.address.clone())),
        }
    }

    fn prepare<B>(&self, request: RequestBuilder<B>, query: Query<'_>) -> RequestBuilder<B> {
        let request = request.query_pairs(
            query
                .iter()
                .filter_map(|(key, value)| Some((*key, (*value)?))),
        );
        match &self.token {
            Some(token) => request.header("authorization", format!("Bearer {token}")),
            None => request,
        }
    }

    fn parse<T: DeserializeOwned>(
        &self,
        sent: Result<Response<Body>, ureq::Error>,
    ) -> Result<T, Failure> {
        let body = BufReader::new(self.check(sent)?.into_body().into_reader());
        serde_json::from_reader(body).map_err(|error| match error.is_io() {
            true => self.unreachable(error),
            false => self.stranger(error),
        })
    }

    fn check(&self, sent: Result<Response<Body>, ureq::Error>) -> Result<Response<Body>, Failure> {
        let response = sent.map_err(|error| match error {
            ureq::Error::Io(error)
                if matches!(
                    error.kind(),
                    ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset
                ) =>
            {
                Failure::NotHttp(self.address.clone())
            }
            ureq::Error::Io(error) => self.unreachable(error),
            ureq::Error::Http(_) | ureq::Error::BadUri(_) => {
                Failure::NotAnAddress(self.address.clone())
            }
            ureq::Error::Protocol(_) => self.stranger("what it sent is not HTTP"),
            error => self.unreachable(error),
        })?;
        match response.status() {
            StatusCode::OK => Ok(response),
            StatusCode::UNAUTHORIZED => Err(Failure::Unauthorized),
            status => {
                let body: Value =
                    serde_json::from_reader(response.into_body().into_reader()).unwrap_or_default();
                Err(match (body["error"].as_str(), status) {
                    (None, _) => self.stranger(status),
                    (Some(it), StatusCode::SERVICE_UNAVAILABLE) => Failure::Unavailable(it.into()),
                    (Some(it), _) => Failure::Refused(it.into()),
                })
            }
        }
    }

    fn unreachable(&self, cause: impl ToString) -> Failure {
        Failure::Unreachable {
            address: self.address.clone(),
            cause: cause.to_string(),
        }
    }

    fn stranger(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::NotKlamm {
            address: self.address.clone(),
            cause: cause.to_string(),
        }
    }
}

/// The token goes to the named address alone: not through a proxy, and not after a redirect.
fn agent() -> Agent {
    let config = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(PATIENCE))
        .timeout_recv_response(Some(PATIENCE));
    config.build().into()
}
