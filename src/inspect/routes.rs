//! The paths of the HTTP API and their parameters. Names go in the query, since an id may be `..`.

use std::future::ready;

use actix_web::http::{Method, StatusCode, header};
use actix_web::web::{self, Json, Query, ServiceConfig, to};
use actix_web::{HttpRequest, HttpResponse, Resource, Responder, ResponseError, Route, guard};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::fold::fold;
use super::joining::AskOutline;
use super::nodes::AskNodes;
use super::problem::{Checked, Problem};
use super::questions::{Question, path_of, serve};
use super::replicas::AskReplicas;
use super::shares::AskShares;
use super::story::Cursor;
use super::strips::{AskStrip, RECORDS_MAX};
use super::timelines::AskSteps;
use super::transactions::{AskAbort, AskHolds, AskTransaction, AskTransactions};
use super::views::Messages;
use super::why::{AskLag, AskOffsets};
use super::{page, stream, transactions};
use crate::broker::Broker;
use crate::faults::RuleId;
use crate::types::{Text, TxnState};

type Inspector = web::Data<super::Inspector>;

const BODY_MAX_BYTES: usize = 64 << 10;
/// A question between nodes may name every partition of a transaction.
const QUESTION_MAX_BYTES: usize = 8 << 20;
const RECORDS_DEFAULT: u16 = 50;

pub fn add_all(config: &mut ServiceConfig) {
    use Method as M;
    let read = |route| vec![(M::GET, route)];
    let table: [(&str, Vec<(Method, Route)>); _] = [
        ("/health", read(to(health))),
        ("/metrics", read(to(metrics))),
        ("/api/broker", read(to(broker))),
        (
            "/api/states",
            read(to(async || Json(transactions::state_machine()))),
        ),
        ("/api/transactions", read(to(list))),
        ("/api/transaction", read(to(show))),
        ("/api/transaction/messages", read(to(messages))),
        ("/api/transaction/abort", vec![(M::POST, to(abort))]),
        ("/api/events", read(to(events))),
        ("/api/excerpt", read(to(excerpt))),
        ("/api/why", read(to(why))),
        ("/api/shares", read(to(shares))),
        ("/api/records", read(to(records))),
        ("/api/cluster", read(to(cluster))),
        ("/api/replicas", read(to(replicas))),
        ("/api/story", read(to(story))),
        (
            "/api/faults",
            vec![
                (M::GET, to(faults)),
                (M::POST, to(add_fault)),
                (M::DELETE, to(clear_faults)),
            ],
        ),
        ("/api/faults/release", vec![(M::POST, to(release_faults))]),
    ];
    for (path, routes) in table {
        config.service(resource(path, routes));
    }
    config.service(vec![
        question::<AskOutline>(),
        question::<AskSteps>(),
        question::<AskTransactions>(),
        question::<AskTransaction>(),
        question::<AskHolds>(),
        question::<AskAbort>(),
        question::<AskOffsets>(),
        question::<AskLag>(),
        question::<AskShares>(),
        question::<AskStrip>(),
        question::<AskReplicas>(),
        question::<AskNodes>(),
    ]);
    let query = web::QueryConfig::default().error_handler(|it, _| Problem::bad_request(it).into());
    config.app_data(query).app_data(body_up_to(BODY_MAX_BYTES));
    config.default_service(to(file));
}

fn body_up_to(limit_bytes: usize) -> web::JsonConfig {
    let body = web::JsonConfig::default().limit(limit_bytes);
    body.error_handler(|it, _| Problem::bad_request(it).into())
}

fn question<Q: Question>() -> Resource {
    let routes = vec![(Method::POST, to(serve::<Q>))];
    resource(&path_of::<Q>(), routes).app_data(body_up_to(QUESTION_MAX_BYTES))
}

/// What takes GET also takes HEAD, for which actix leaves the body out.
pub fn resource(path: &str, routes: Vec<(Method, Route)>) -> Resource {
    let (mut resource, mut allowed) = (web::resource(path), String::new());
    for (method, route) in routes {
        allowed.extend([method.as_str(), ", "]);
        resource = resource.route(match method {
            Method::GET => {
                allowed.push_str("HEAD, ");
                route.guard(guard::Any(guard::Get()).or(guard::Head()))
            }
            method => route.method(method),
        });
    }
    allowed.push_str("OPTIONS");
    resource.default_service(to(move |request| ready(other_method(&request, &allowed))))
}

fn other_method(request: &HttpRequest, allowed: &str) -> impl Responder + use<> {
    let response = match *request.method() {
        Method::OPTIONS => HttpResponse::Ok().finish(),
        ref method => {
            let cause = format!("{} does not take {method}", request.path());
            Problem(StatusCode::METHOD_NOT_ALLOWED, cause).error_response()
        }
    };
    response.customize().insert_header((header::ALLOW, allowed))
}

async fn file(request: HttpRequest) -> Checked<HttpResponse> {
    let unknown = || Problem::not_found(format!("there is nothing at {}", request.path()));
    let (content_type, text) = page::file_at(request.path()).ok_or_else(unknown)?;
    Ok(HttpResponse::Ok().content_type(content_type).body(text))
}

/// Answered only if the actors' thread is at work.
async fn health(inspector: Inspector) -> impl Responder {
    inspector.remote.run(async |_| ()).await;
    Json(json!({ "status": "ok" }))
}

async fn metrics(inspector: Inspector) -> Checked<impl Responder> {
    const FORMAT: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let text = inspector.metrics().await?;
    Ok(HttpResponse::Ok().content_type(FORMAT).body(text))
}

async fn broker(inspector: Inspector) -> impl Responder {
    let facts = inspector
        .remote
        .run(async |broker| (broker.environment().cluster_id(), broker.metadata()));
    let (cluster_id, image) = facts.await;
    let topics =
        (image.topics()).map(|it| json!({ "name": it.name, "partitions": it.partition_count() }));
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "cluster_id": cluster_id,
        "node_id": inspector.peers.node_id,
        "in_cluster": inspector.peers.is_member,
        "bootstrap": inspector.bootstrap,
        "sequence": inspector.timeline.last_sequence(),
        "faults_enabled": inspector.faults.check_enabled().is_ok(),
        "topics": topics.collect::<Vec<_>>(),
    }))
}

macro_rules! parameters {
    ($($item:item)*) => {$(
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        $item
    )*};
}

parameters! {
    struct ByState { state: Option<String> }
    struct ById { id: Text }
    struct Shown { id: Text, #[serde(default)] fold: bool }
    struct MessagesOf { id: Text, #[serde(default)] fold: bool, after: Option<u64>, cursor: Option<Cursor> }
    struct Since { id: Option<Text>, after: Option<u64> }
    struct ExcerptOf { id: Option<Text>, after: Option<u64>, cursor: Option<Cursor> }
    struct StoryOf { id: Option<Text>, #[serde(default)] cursor: Cursor }
    struct ByPartitions { partitions: String, count: Option<u16> }
    struct ByReader { topic: Text, group: Option<Text> }
    struct ByPartition { topic: Text, partition: i32, count: Option<u16> }
    struct ByRule { rule: Option<RuleId> }
    struct ByRuleAndId { rule: Option<RuleId>, transactional_id: Option<Text> }
}

async fn list(inspector: Inspector, Query(by): Query<ByState>) -> Checked<impl Responder> {
    let mut states = TxnState::ALL.to_vec();
    states.retain(|it| (by.state.iter()).all(|name| it.name().eq_ignore_ascii_case(name)));
    if states.is_empty() {
        let names = TxnState::ALL.map(TxnState::name).join(", ");
        return Err(Problem::bad_request(format!("a state is one of {names}")));
    }
    inspector.transactions(&states).await.map(Json)
}

async fn show(inspector: Inspector, Query(by): Query<Shown>) -> Checked<impl Responder> {
    let mut detail = inspector.transaction(by.id).await?;
    if by.fold {
        detail.timeline = fold(detail.timeline);
    }
    Ok(Json(detail))
}

async fn messages(inspector: Inspector, Query(of): Query<MessagesOf>) -> impl Responder {
    let enabled = (inspector.remote).run(async |it| it.environment().events.keeps_messages());
    let (steps, cursor) = match of.after {
        None if inspector.peers.is_member => {
            let since = of.cursor.unwrap_or_default();
            let story = inspector.joined_messages(&of.id, &since).await;
            (story.steps, Some(story.cursor))
        }
        after => (
            inspector.timeline.messages(&of.id, after.unwrap_or(0)),
            None,
        ),
    };
    Json(Messages {
        enabled: enabled.await,
        steps: if of.fold { fold(steps) } else { steps },
        cursor,
    })
}

async fn abort(inspector: Inspector, Query(by): Query<ById>) -> Checked<impl Responder> {
    inspector.abort(by.id).await.map(Json)
}

async fn events(
    inspector: Inspector,
    request: HttpRequest,
    Query(since): Query<Since>,
) -> impl Responder {
    let last_seen = request.headers().get("last-event-id");
    let last_seen = last_seen.and_then(|it| it.to_str().ok()?.parse().ok());
    let events = stream::events(
        inspector.timeline.clone(),
        since.id,
        last_seen.or(since.after),
    );
    // A stream without end would keep the connection from its next request.
    let count = if request.method() == Method::HEAD {
        0
    } else {
        usize::MAX
    };
    HttpResponse::Ok()
        .content_type("text/event-stream")
        .streaming(events.take(count))
}

/// A sequence is one node's, so with `after` the excerpt is too.
async fn excerpt(inspector: Inspector, Query(of): Query<ExcerptOf>) -> Checked<impl Responder> {
    let (id, since) = (of.id.as_deref(), of.cursor.unwrap_or_default());
    Ok(Json(match of.after {
        None if inspector.peers.is_member => inspector.joined_excerpt(id, &since).await?,
        after => inspector.excerpt(id, after.unwrap_or(0)).await,
    }))
}

fn require_cluster(inspector: &Inspector) -> Checked<()> {
    let alone = || Problem::not_found("this broker is not part of a cluster");
    inspector.peers.is_member.then_some(()).ok_or_else(alone)
}

async fn story(inspector: Inspector, Query(of): Query<StoryOf>) -> Checked<impl Responder> {
    require_cluster(&inspector)?;
    Ok(Json(
        inspector.story(of.id.as_deref(), &of.cursor, false).await,
    ))
}

async fn cluster(inspector: Inspector) -> Checked<impl Responder> {
    require_cluster(&inspector)?;
    inspector.cluster().await.map(Json)
}

async fn replicas(inspector: Inspector, Query(by): Query<ByPartitions>) -> Checked<impl Responder> {
    let partitions = Vec::from_iter(by.partitions.split_terminator(',').map(String::from));
    if partitions.len() > AskReplicas::PARTITIONS_MAX {
        let limit = AskReplicas::PARTITIONS_MAX;
        return Err(Problem::bad_request(format!(
            "name at most {limit} partitions"
        )));
    }
    let count = record_count(by.count)?;
    inspector
        .replicas(AskReplicas { partitions, count })
        .await
        .map(Json)
}

fn record_count(asked: Option<u16>) -> Checked<u16> {
    match asked.unwrap_or(RECORDS_DEFAULT) {
        count @ ..=RECORDS_MAX => Ok(count),
        _ => Err(Problem::bad_request(format!(
            "count is at most {RECORDS_MAX}"
        ))),
    }
}

async fn shares(inspector: Inspector, Query(asked): Query<AskShares>) -> Checked<impl Responder> {
    inspector.shares(asked).await.map(Json)
}

async fn why(inspector: Inspector, Query(by): Query<ByReader>) -> Checked<impl Responder> {
    inspector.why(by.topic, by.group).await.map(Json)
}

async fn records(inspector: Inspector, Query(by): Query<ByPartition>) -> Checked<impl Responder> {
    let asked = AskStrip {
        topic: by.topic,
        partition: by.partition,
        count: record_count(by.count)?,
    };
    inspector.records(asked).await.map(Json)
}

async fn faults(inspector: Inspector, Query(by): Query<ByRule>) -> Checked<impl Responder> {
    inspector.fault_rules(by.rule).map(Json)
}

async fn add_fault(
    inspector: Inspector,
    fields: Json<Map<String, Value>>,
) -> Checked<impl Responder> {
    inspector.add_fault(&fields).map(Json)
}

async fn release_faults(
    inspector: Inspector,
    Query(by): Query<ByRuleAndId>,
) -> Checked<impl Responder> {
    inspector
        .release_faults(by.rule, by.transactional_id.as_deref())
        .map(Json)
}

async fn clear_faults(
    inspector: Inspector,
    Query(by): Query<ByRuleAndId>,
) -> Checked<impl Responder> {
    inspector
        .clear_faults(by.rule, by.transactional_id.as_deref())
        .map(Json)
}
