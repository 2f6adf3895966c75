//! Reports a transaction's calls to other brokers, and their answers. Each function takes the answer
//! of a call that has just been queued, and returns one that stands for it.

use serde_json::json;

use crate::broker::node::Broker;
use crate::events::{ActorMessage, ClusterEvent, Event, Verification, json_of};
use crate::types::{Answer, ErrorCode, Marker, Reply, TopicPartition};

/// A code for each partition, in order.
type Codes = Answer<Vec<ErrorCode>>;

pub fn report_markers<B: Broker>(
    broker: &B,
    leader: i32,
    marker: Marker,
    partitions: &[TopicPartition],
    answer: Codes,
) -> Codes {
    const ACTOR: &str = "txn-coordinator";
    let events = &broker.environment().events;
    if events.observer().is_none() && !events.reports_messages() {
        return answer;
    }
    let partitions = partitions.to_vec();
    let sent = ClusterEvent::MarkersSent {
        leader,
        marker,
        partitions: partitions.clone(),
    };
    report(broker, ACTOR, sent);
    let fields = move || json_of(&json!({ "node": leader, "marker": marker }));
    let message_to = |partition| {
        let message = ActorMessage::new(format!("partition/{partition}").into(), "WriteTxnMarkers");
        events.report_message(message.clone(), &fields, broker.now());
        message
    };
    let messages = partitions.iter().filter(|_| events.reports_messages());
    let mut messages = Vec::from_iter(messages.map(message_to)).into_iter();
    on_answer(broker, partitions.len(), answer, move |broker, codes| {
        for (partition, &code) in partitions.into_iter().zip(codes) {
            if let Some(message) = messages.next() {
                let reply = message.reply(code.is_error().then(|| code.to_string()));
                let fields = || json_of(&json!({ "node": leader }));
                (broker.environment().events).report_message(reply, &fields, broker.now());
            }
            let answered = ClusterEvent::MarkerAnswered {
                leader,
                marker,
                partition,
                code,
            };
            report(broker, ACTOR, answered);
        }
    })
}

pub fn report_verification<B: Broker>(broker: &B, sent: Verification, answer: Codes) -> Codes {
    const ACTOR: &str = "broker";
    if broker.environment().events.observer().is_none() {
        return answer;
    }
    report(broker, ACTOR, ClusterEvent::VerificationSent(sent.clone()));
    on_answer(broker, sent.partitions.len(), answer, |broker, codes| {
        let code = codes.iter().find(|it| it.is_error()).copied();
        let answered = ClusterEvent::VerificationAnswered(sent, code.unwrap_or_default());
        report(broker, ACTOR, answered);
    })
}

fn report(broker: &impl Broker, actor: &str, event: ClusterEvent) {
    (broker.environment().events).report(actor, Event::Cluster(event), broker.now());
}

/// In a task of its own, since the caller may be waiting for a slower broker meanwhile.
fn on_answer<B: Broker>(
    broker: &B,
    count: usize,
    answer: Codes,
    take: impl FnOnce(&B, &[ErrorCode]) + 'static,
) -> Codes {
    let (reply, passed_on) = Reply::channel(ErrorCode::NETWORK_EXCEPTION);
    let owner = broker.clone();
    broker.spawn(async move {
        let codes = answer.await.unwrap_or_else(|it| vec![it.code; count]);
        take(&owner, &codes);
        reply.ok(codes);
    });
    passed_on
}
