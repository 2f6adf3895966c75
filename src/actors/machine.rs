//! The actor that drives any one state machine.

use std::cell::Cell;
use std::rc::Rc;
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
    unread: Rc<Cell<usize>>,
}

/// An actor's address, and the count of its unread messages, which actix does not tell.
pub struct Mailbox<S: Driven + Unpin> {
    address: Addr<MachineActor<S>>,
    unread: Rc<Cell<usize>>,
}

impl<S: Driven + Unpin> Mailbox<S> {
    /// Also returns what starts the actor, which needs the broker that holds the mailbox.
    pub fn new() -> (Self, impl FnOnce(S, ActorBroker)) {
        let (context, unread) = (Context::new(), Rc::default());
        let mailbox = Self {
            address: context.address(),
            unread: Rc::clone(&unread),
        };
        let start = move |machine: S, broker| {
            make_room_for_actor(machine.name());
            context.run(MachineActor {
                machine,
                broker,
                timer: None,
                unread,
            });
        };
        (mailbox, start)
    }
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
    mailbox: Option<&Mailbox<S>>,
    message: M,
    if_gone: ErrorCode,
) -> Answer<S::Output>
where
    S: Driven + Handle<M> + Unpin,
{
    let (reply, answer) = Reply::channel(if_gone);
    if let Some(Mailbox { address, unread }) = mailbox {
        unread.update(|count| count + 1);
        address.do_send(Envelope {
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
        self.unread.update(|count| count - 1);
        let (more_follow, now) = (self.unread.get() > 0, self.broker.now());
        (self.machine).receive(envelope.message, envelope.reply, more_follow, now);
        self.drive(context);
    }
}
