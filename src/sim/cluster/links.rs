//! What lies between the nodes. A link belongs to its caller: it carries that node's requests to one
//! other node, and the replies to them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::sync::Notify;

use super::{BROKERS, CONTROLLER};
use crate::protocol::{Request, RequestHeader, decode_response, encode_request, encode_response};
use crate::sim::network::{Server, SimNetwork};
use crate::sim::scheduler::Scheduler;
use crate::types::ApiKey;

pub(super) const PORT: u16 = 9092;
/// Some time must pass, or two nodes that call each other in a loop would stop the clock.
const LATENCY_MS: std::ops::RangeInclusive<i64> = 1..=2;

pub(super) fn host(id: i32) -> String {
    format!("node{id}")
}

pub(super) fn address(id: i32) -> String {
    format!("{}:{PORT}", host(id))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// Connections are reset, so neither requests nor replies arrive.
    Cut,
    /// They arrive when the link is healed, even if their sender has given up or died.
    HeldRequests,
    HeldReplies,
    LostReplies,
}

/// The caller and the node that it calls.
type Link = (i32, i32);
/// Is given a request and its reply, and returns the reply to deliver.
type Rewrite = Box<dyn FnMut(&Bytes, Bytes) -> Bytes>;

pub struct Links {
    scheduler: Rc<Scheduler>,
    rng: RefCell<fastrand::Rng>,
    /// Each with the process in which it serves.
    listening: RefCell<BTreeMap<i32, (Rc<Scheduler>, Server)>>,
    /// Each for one API, or for all.
    troubles: RefCell<Vec<(Link, Option<ApiKey>, Trouble)>>,
    rewrites: RefCell<BTreeMap<(Link, ApiKey), Rewrite>>,
    healed: Notify,
    sent: RefCell<Vec<(Link, ApiKey, Bytes)>>,
}

impl Links {
    pub(super) fn new(scheduler: Rc<Scheduler>, rng: fastrand::Rng) -> Rc<Self> {
        Rc::new(Self {
            scheduler,
            rng: rng.into(),
            listening: RefCell::default(),
            troubles: RefCell::default(),
            rewrites: RefCell::default(),
            healed: Notify::new(),
            sent: RefCell::default(),
        })
    }

    pub(super) fn listen<F: Future<Output = Option<Bytes>> + 'static>(
        &self,
        id: i32,
        process: Rc<Scheduler>,
        serve: impl Fn(Bytes) -> F + 'static,
    ) {
        let server: Server = Rc::new(move |frame| serve(frame).boxed_local());
        self.listening.borrow_mut().insert(id, (process, server));
    }

    pub(super) fn stop_listening(&self, id: i32) {
        self.listening.borrow_mut().remove(&id);
    }

    pub(super) fn is_listening(&self, id: i32) -> bool {
        self.listening.borrow().contains_key(&id)
    }

    pub(super) fn network_of(self: &Rc<Self>, from: i32) -> SimNetwork {
        let servers = BROKERS.into_iter().chain([CONTROLLER]).map(|to| {
            let links = self.clone();
            let server: Server = Rc::new(move |frame| {
                let reply = (links.scheduler).spawn_outside(links.clone().carry((from, to), frame));
                reply.map(|it| it.ok().flatten()).boxed_local()
            });
            (address(to), server)
        });
        SimNetwork {
            scheduler: self.scheduler.clone(),
            servers: Rc::new(RefCell::new(servers.collect())),
        }
    }

    /// For a client, whose links have no trouble. `None` if the node is down, or dies meanwhile.
    pub async fn call<R: Request>(
        self: &Rc<Self>,
        to: i32,
        version: i16,
        request: &R,
    ) -> Option<R::Response> {
        let frame = encode_request(request, version, 0, "sim").into_bytes();
        let reply = self.clone().carry((-1, to), frame.unwrap().slice(4..));
        Some(decode_response::<R>(reply.await?, version).unwrap().1)
    }

    async fn carry(self: Rc<Self>, link: Link, request: Bytes) -> Option<Bytes> {
        let key = ApiKey::from_code(header_of(&request).api_key)?;
        let has = |trouble| {
            let troubles = self.troubles.borrow();
            troubles.contains(&(link, None, trouble))
                || troubles.contains(&(link, Some(key), trouble))
        };
        let travel = async |held| {
            let latency_ms = self.rng.borrow_mut().i64(LATENCY_MS);
            (self
                .scheduler
                .sleep_until(self.scheduler.now() + latency_ms))
            .await;
            while has(held) {
                self.healed.notified().await;
            }
            (!has(Trouble::Cut)).then_some(())
        };
        if !has(Trouble::Cut) {
            self.sent.borrow_mut().push((link, key, request.clone()));
        }
        travel(Trouble::HeldRequests).await?;
        let (process, serve) = self.listening.borrow().get(&link.1).cloned()?;
        let reply = process.spawn(serve(request.clone())).await.ok()??;
        travel(Trouble::HeldReplies).await?;
        match self.rewrites.borrow_mut().get_mut(&(link, key)) {
            _ if has(Trouble::LostReplies) => None,
            Some(rewrite) => Some(rewrite(&request, reply)),
            None => Some(reply),
        }
    }

    pub fn cut(&self, from: i32, to: i32) {
        self.disturb(from, to, None, Trouble::Cut);
    }

    /// Cuts every link from and to the other brokers. It can still call the controller.
    pub fn isolate(&self, id: i32) {
        for other in BROKERS {
            self.cut(id, other);
            self.cut(other, id);
        }
    }

    pub fn disturb(&self, from: i32, to: i32, api: impl Into<Option<ApiKey>>, trouble: Trouble) {
        (self.troubles.borrow_mut()).push(((from, to), api.into(), trouble));
    }

    /// Lets `change` see and alter each reply of one kind, until the link is healed.
    pub fn rewrite<R: Request>(
        &self,
        from: i32,
        to: i32,
        mut change: impl FnMut(&mut R::Response) + 'static,
    ) {
        let rewrite = move |request: &Bytes, reply| {
            let version = header_of(request).version;
            let (id, mut response) = decode_response::<R>(reply, version).unwrap();
            change(&mut response);
            let frame = encode_response::<R>(&response, version, id).into_bytes();
            frame.unwrap().slice(4..)
        };
        (self.rewrites.borrow_mut()).insert(((from, to), R::KEY), Box::new(rewrite));
    }

    pub fn heal(&self, from: i32, to: i32) {
        self.heal_where(|link, _| link == (from, to));
    }

    /// Ends the trouble that was made for this API alone.
    pub fn heal_api(&self, api: ApiKey) {
        self.heal_where(|_, key| key == Some(api));
    }

    pub fn heal_all(&self) {
        self.heal_where(|_, _| true);
    }

    fn heal_where(&self, is_meant: impl Fn(Link, Option<ApiKey>) -> bool) {
        (self.troubles.borrow_mut()).retain(|(link, key, _)| !is_meant(*link, *key));
        (self.rewrites.borrow_mut()).retain(|(link, key), _| !is_meant(*link, Some(*key)));
        self.healed.notify_waiters();
    }

    /// The requests of one kind that have set out on a link since this was last asked.
    pub fn take_sent<R: Request>(&self, from: i32, to: i32) -> Vec<R> {
        let mut sent = self.sent.borrow_mut();
        let taken = sent.extract_if(.., |it| (it.0, it.1) == ((from, to), R::KEY));
        taken.map(|(.., frame)| request_in(frame)).collect()
    }
}

pub(super) fn header_of(frame: &Bytes) -> RequestHeader {
    RequestHeader::decode(frame.clone(), usize::MAX).unwrap().0
}

pub(super) fn request_in<R: Request>(frame: Bytes) -> R {
    let (header, body) = RequestHeader::decode(frame, usize::MAX).unwrap();
    header.decode_body(body).unwrap()
}
