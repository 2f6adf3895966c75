//! The actor that drives any one state machine.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::time::Duration;

use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Handler, SpawnHandle};

use super::messages::{Delivery, Reporter};
use crate::broker::{Broker, Driven, Message};
use crate::events::{Origin, make_room_for_actor};
use crate::types::{Handle, Reply, Timestamp};

/// A timer runs no longer than this before the deadline is read again, since the clock can be set.
const TIMER_MAX_MS: i64 = 60_000;

pub struct MachineActor<S, B> {
    machine: S,
    broker: B,
    timer: Option<(Timestamp, SpawnHandle)>,
    shared: Rc<Shared>,
}

/// What an actor and its mailbox both know.
#[derive(Default)]
struct Shared {
    /// The count of its unread messages, which actix does not tell.
    unread: Cell<usize>,
    reporter: OnceCell<Reporter>,
}

/// Compiles only for a type that actix can run.
pub const fn assert_actor<A: Actor>() {}

pub struct Mailbox<S: Driven, B: Broker + Unpin> {
    address: Addr<MachineActor<S, B>>,
    shared: Rc<Shared>,
}

impl<S: Driven, B: Broker + Unpin> Mailbox<S, B> {
    /// Also returns what starts the actor, which needs the broker that holds the mailbox.
    pub fn new() -> (Self, impl FnOnce(S, B)) {
        let (context, shared) = (Context::new(), Rc::<Shared>::default());
        let mailbox = Self {
            address: context.address(),
            shared: Rc::clone(&shared),
        };
        let start = move |machine: S, broker: B| {
            make_room_for_actor(machine.name());
            let events = &broker.environment().events;
            if events.reports_messages() {
                let (actor, events) = (machine.name().into(), events.clone());
                shared.reporter.get_or_init(|| Reporter { actor, events });
            }
            context.run(MachineActor {
                machine,
                broker,
                timer: None,
                shared,
            });
        };
        (mailbox, start)
    }

    /// `Addr::send` would reorder when the mailbox is full, and cancel when its future is dropped.
    pub fn send<M: Message>(&self, message: M, mut reply: Reply<S::Output>)
    where
        S: Handle<M>,
    {
        let reporter = self.shared.reporter.get();
        let delivery = reporter.map(|it| it.report(&message, &mut reply));
        self.shared.unread.update(|count| count + 1);
        self.address.do_send(Envelope {
            message,
            reply,
            delivery,
        });
    }
}

/// A typed message with its way back, and the request that it belongs to.
struct Envelope<M, T> {
    message: M,
    reply: Reply<T>,
    delivery: Option<Box<Delivery>>,
}

impl<M, T> actix::Message for Envelope<M, T> {
    type Result = ();
}

impl<S: Driven, B: Broker + Unpin> MachineActor<S, B> {
    /// Follows every input to the machine.
    fn drive(&mut self, context: &mut Context<Self>) {
        while let Some(effect) = self.machine.next_effect() {
            let _origin = self.shared.reporter.get().map(|reporter| {
                let cause = Origin::current();
                let origin = Origin {
                    actor: reporter.actor.clone(),
                    transactional_id: S::transactional_id(&effect).or(cause.transactional_id),
                    request: cause.request,
                };
                origin.enter()
            });
            self.machine.carry_out(effect, &self.broker);
        }
        // A timer that fires early does no harm, so it is only ever moved to an earlier time.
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

impl<S: Driven, B: Broker + Unpin> Actor for MachineActor<S, B> {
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

impl<S, B: Broker + Unpin, M: Message, T> Handler<Envelope<M, T>> for MachineActor<S, B>
where
    S: Driven + Handle<M, Output = T>,
{
    type Result = ();

    fn handle(&mut self, envelope: Envelope<M, T>, context: &mut Context<Self>) {
        if is_being_dropped(context) {
            return;
        }
        let _request = (envelope.delivery).map(|it| (it.origin.enter(), it.span.entered()));
        self.shared.unread.update(|count| count - 1);
        let (more_follow, now) = (self.shared.unread.get() > 0, self.broker.now());
        (self.machine).receive(envelope.message, envelope.reply, more_follow, now);
        self.drive(context);
    }
}
