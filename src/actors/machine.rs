//! The actor that drives any one state machine.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Handler, SpawnHandle};
use actix_rt::ArbiterHandle;

use super::clock::system_time;
use super::messages::{Delivery, Reporter};
use crate::broker::{Broker, Driven, Message};
use crate::events::{Events, Origin, make_room_for_actor};
use crate::types::{Handle, Machine, Reply, Timestamp};

/// A timer runs no longer than this before the deadline is read again, since the clock can be set.
const TIMER_MAX_MS: i64 = 60_000;

pub struct MachineActor<S: Driven> {
    machine: S,
    carry_out: CarryOut<S>,
    timer: Option<(Timestamp, SpawnHandle)>,
    shared: Arc<Shared>,
}

type CarryOut<S> = Box<dyn Fn(&S, <S as Machine>::Effect)>;

/// What an actor and its mailbox both know.
#[derive(Default)]
struct Shared {
    /// The count of its unread messages, which actix does not tell.
    unread: AtomicUsize,
    reporter: OnceLock<Reporter>,
}

/// Compiles only for a type that actix can run.
pub const fn assert_actor<A: Actor>() {}

pub struct Mailbox<S: Driven> {
    address: Addr<MachineActor<S>>,
    shared: Arc<Shared>,
}

impl Shared {
    fn introduce(&self, actor: &str, events: &Events) {
        make_room_for_actor(actor);
        if events.reports_messages() {
            let (actor, events) = (actor.into(), events.clone());
            self.reporter.get_or_init(|| Reporter { actor, events });
        }
    }
}

impl<S: Driven> Mailbox<S> {
    /// Also returns what starts the actor, which needs the broker that holds the mailbox.
    pub fn new<B: Broker>() -> (Self, impl FnOnce(S, B)) {
        let (context, shared) = (Context::new(), Arc::<Shared>::default());
        let mailbox = Self {
            address: context.address(),
            shared: shared.clone(),
        };
        let start = move |machine: S, broker: B| {
            shared.introduce(machine.name(), &broker.environment().events);
            let carry_out = move |machine: &S, effect| machine.carry_out(effect, &broker);
            context.run(MachineActor::new(machine, Box::new(carry_out), shared));
        };
        (mailbox, start)
    }

    /// Starts the actor on another thread, which cannot have the broker.
    pub fn start_in(
        thread: &ArbiterHandle,
        machine: S,
        events: &Events,
        carry_out: impl Fn(&S, S::Effect) + Send + 'static,
    ) -> Self
    where
        S: Send,
    {
        let shared = Arc::<Shared>::default();
        shared.introduce(machine.name(), events);
        let own = shared.clone();
        let new = move |_: &mut _| MachineActor::new(machine, Box::new(carry_out), own);
        let address = MachineActor::start_in_arbiter(thread, new);
        Self { address, shared }
    }

    /// `Addr::send` would reorder when the mailbox is full, and cancel when its future is dropped.
    pub fn send<M: Message>(&self, message: M, mut reply: Reply<S::Output>)
    where
        S: Handle<M>,
    {
        let reporter = self.shared.reporter.get();
        let delivery = reporter.map(|it| it.report(&message, &mut reply));
        self.shared.unread.fetch_add(1, Relaxed);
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

impl<S: Driven> MachineActor<S> {
    fn new(machine: S, carry_out: CarryOut<S>, shared: Arc<Shared>) -> Self {
        Self {
            machine,
            carry_out,
            timer: None,
            shared,
        }
    }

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
            (self.carry_out)(&self.machine, effect);
        }
        // A timer that fires early does no harm, so it is only ever moved to an earlier time.
        let deadline = self.machine.next_deadline();
        let Some(deadline) = deadline.filter(|it| self.timer.is_none_or(|(set, _)| *it < set))
        else {
            return;
        };
        let now = system_time();
        let delay_ms = (deadline - now).clamp(0, TIMER_MAX_MS);
        let timer = context.run_later(Duration::from_millis(delay_ms as u64), Self::on_timer);
        if let Some((_, replaced)) = self.timer.replace((deadline.min(now + delay_ms), timer)) {
            context.cancel_future(replaced);
        }
    }

    fn on_timer(&mut self, context: &mut Context<Self>) {
        self.timer = None;
        let now = system_time();
        if self.machine.next_deadline().is_some_and(|it| it <= now) {
            self.machine.on_deadline(now);
        }
        self.drive(context);
    }
}

impl<S: Driven> Actor for MachineActor<S> {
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
    S: Driven + Handle<M, Output = T>,
{
    type Result = ();

    fn handle(&mut self, envelope: Envelope<M, T>, context: &mut Context<Self>) {
        if is_being_dropped(context) {
            return;
        }
        let _request = (envelope.delivery).map(|it| (it.origin.enter(), it.span.entered()));
        let (more_follow, now) = (self.shared.unread.fetch_sub(1, Relaxed) > 1, system_time());
        (self.machine).receive(envelope.message, envelope.reply, more_follow, now);
        self.drive(context);
    }
}
