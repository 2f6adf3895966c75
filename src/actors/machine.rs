//! The actor that drives any one state machine.

use std::time::Duration;

use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Handler, SpawnHandle};
use tracing::Span;

use super::ActorBroker;
use crate::api::{Broker, Driven, Message};
use crate::events::make_room_for_actor;
use crate::types::{Answer, ErrorCode, Handle, Reply, Timestamp};

/// A timer runs no longer than this before the deadline is read again, since the clock can be set.
const TIMER_MAX_MS: i64 = 60_000;

pub struct MachineActor<S> {
    machine: S,
    broker: ActorBroker,
    timer: Option<(Timestamp, SpawnHandle)>,
}

/// A typed message with its way back, and the request that it belongs to.
struct Envelope<M, T> {
    message: M,
    reply: Reply<T>,
    span: Span,
}

impl<M, T> actix::Message for Envelope<M, T> {
    type Result = ();
}

/// `Addr::send` would reorder when the mailbox is full, and cancel when its future is dropped.
pub fn ask<S, M: Message>(
    actor: Option<&Addr<MachineActor<S>>>,
    message: M,
    if_gone: ErrorCode,
) -> Answer<S::Output>
where
    S: Driven + Handle<M> + Unpin,
{
    let (reply, answer) = Reply::channel(if_gone);
    if let Some(actor) = actor {
        actor.do_send(Envelope {
            message,
            reply,
            span: current_request(),
        });
    }
    answer
}

/// Requests have spans only at debug level, and looking for one is not free.
pub fn current_request() -> Span {
    match tracing::enabled!(tracing::Level::DEBUG) {
        true => Span::current(),
        false => Span::none(),
    }
}

impl<S: Driven + Unpin> MachineActor<S> {
    pub fn new(machine: S, broker: ActorBroker) -> Self {
        make_room_for_actor(machine.name());
        Self {
            machine,
            broker,
            timer: None,
        }
    }

    /// Follows every input to the machine.
    fn drive(&mut self, context: &mut Context<Self>) {
        while let Some(effect) = self.machine.next_effect() {
            self.machine.carry_out(effect, &self.broker);
        }
        // A timer that fires early does no harm, so it is moved only forwards in time.
        let deadline = self.machine.next_deadline();
        let Some(deadline) = deadline.filter(|it| self.timer.is_none_or(|(set, _)| *it < set))
        else {
            return;
        };
        let now = self.broker.now();
        let delay_ms = (deadline - now).clamp(0, TIMER_MAX_MS);
        let timer = context.run_later(Duration::from_millis(delay_ms as u64), Self::on_timer);
        if let Some((_, replaced)) = self.timer.replace((deadline.min(now + delay_ms), timer)) {
            context.cancel_future(replaced);
        }
    }

    fn on_timer(&mut self, context: &mut Context<Self>) {
        self.timer = None;
        let now = self.broker.now();
        if self.machine.next_deadline().is_some_and(|it| it <= now) {
            self.machine.on_deadline(now);
        }
        self.drive(context);
    }
}

impl<S: Driven + Unpin> Actor for MachineActor<S> {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        if !is_being_dropped(context) {
            self.drive(context);
        }
    }
}

/// Actix runs an actor once more as its system is dropped, when no effect can be carried out.
fn is_being_dropped(context: &impl ActorContext) -> bool {
    context.state().stopping()
}

impl<S, M: Message, T> Handler<Envelope<M, T>> for MachineActor<S>
where
    S: Driven + Handle<M, Output = T> + Unpin,
{
    type Result = ();

    fn handle(&mut self, envelope: Envelope<M, T>, context: &mut Context<Self>) {
        if is_being_dropped(context) {
            return;
        }
        let _request = envelope.span.enter();
        tracing::debug!(actor = self.machine.name(), "← {:?}", envelope.message);
        (self.machine).handle(envelope.message, envelope.reply, self.broker.now());
        self.drive(context);
    }
}
