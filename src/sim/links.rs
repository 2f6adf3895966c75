//! What lies between the nodes. A link belongs to its caller: it carries that node's requests to one
//! other node, and the replies to them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::rc::{Rc, Weak};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::{Notify, oneshot};

use super::broker::SimBroker;
use super::network::{Dial, Server};
use super::scheduler::Scheduler;
use crate::broker::quorum::on_connection_closed;
use crate::protocol::{Request, RequestHeader, decode_response, encode_request, encode_response};
use crate::types::ApiKey;

/// Some time must pass, or two nodes that call each other in a loop would stop the clock.
const LATENCY_MS: std::ops::RangeInclusive<i64> = 1..=2;
const CLIENT: i32 = -1;

/// What befalls a link until it is healed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// Connections are reset, so neither requests nor replies arrive.
    Cut,
    /// They arrive when the link is healed, even if their sender has given up or died.
    HeldRequests,
    HeldReplies,
    LostReplies,
}

/// What befalls one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    RequestLost,
    /// Its sender gives up before it arrives.
    RequestLate,
    RequestRepeated,
    /// Its sender gives up while it is being served.
    Abandoned,
    ReplyLost,
    ReplyLate,
}

/// Decides the mishaps of a random run.
pub trait Mishaps {
    /// With how late the request, its copy or its reply is.
    fn choose(&self, link: Link, key: ApiKey) -> Option<(Mishap, i64)>;

    /// A request that nobody waited for any more has been served.
    fn note_stray(&self, key: ApiKey, request: Bytes);
}

/// The caller and the node that it calls.
pub type Link = (i32, i32);
/// Is given a request and its reply, and returns the reply to deliver.
type Rewrite = Box<dyn FnMut(&Bytes, Bytes) -> Bytes>;
type Tamper = Box<dyn FnMut(Bytes) -> Bytes>;
type Serve = Box<dyn Fn(SocketAddr, Bytes) -> LocalBoxFuture<'static, Option<Bytes>>>;

pub struct Listener {
    process: Rc<Scheduler>,
    serve: Serve,
    /// It is told of connections that close.
    node: Option<SimBroker>,
}

impl Listener {
    pub fn new<F: Future<Output = Option<Bytes>> + 'static>(
        process: Rc<Scheduler>,
        serve: impl Fn(SocketAddr, Bytes) -> F + 'static,
    ) -> Self {
        Self {
            process,
            serve: Box::new(move |peer, frame| serve(peer, frame).boxed_local()),
            node: None,
        }
    }

    pub fn of_node(process: Rc<Scheduler>, node: &SimBroker) -> Self {
        let (served, node) = (node.clone(), Some(node.clone()));
        let listener = Self::new(process, move |peer, it| served.clone().serve_from(peer, it));
        Self { node, ..listener }
    }
}

pub struct Links {
    scheduler: Rc<Scheduler>,
    rng: RefCell<fastrand::Rng>,
    /// By node id and port.
    listening: RefCell<BTreeMap<(i32, u16), Rc<Listener>>>,
    /// Those that answer nothing, not even with a refusal.
    powerless: RefCell<BTreeSet<i32>>,
    /// Each for one API, or for all.
    troubles: RefCell<Vec<(Link, Option<ApiKey>, Trouble)>>,
    rewrites: RefCell<BTreeMap<(Link, ApiKey), Rewrite>>,
    /// Is given every request and reply between nodes, and returns what arrives.
    pub tamper: RefCell<Option<Tamper>>,
    pub mishaps: RefCell<Option<Weak<dyn Mishaps>>>,
    healed: Notify,
    connection_count: Cell<u32>,
    sent: RefCell<Option<Vec<(Link, ApiKey, Bytes)>>>,
}

/// It leads to one process, and not to the next at that address.
struct Connection {
    links: Rc<Links>,
    link: Link,
    peer: SocketAddr,
    listener: Weak<Listener>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        let (links, link, peer) = (self.links.clone(), self.link, self.peer);
        // A machine that loses power closes nothing.
        if links.powerless.borrow().contains(&link.0) {
            return;
        }
        let listener = self.listener.clone();
        self.links.scheduler.spawn_outside(async move {
            links.travel(link, None, Trouble::HeldRequests).await;
            let listener = listener.upgrade()?;
            let node = listener.node.clone()?;
            Some((listener.process).spawn(async move { on_connection_closed(&node, peer) }))
        });
    }
}

impl Connection {
    async fn carry(self: Rc<Self>, request: Bytes, mut caller: oneshot::Sender<Bytes>) {
        let (links, link) = (&self.links, self.link);
        let key = ApiKey::from_code(header_of(&request).api_key).expect("a known API");
        if let Some(sent) = &mut *links.sent.borrow_mut()
            && !links.has(link, Some(key), Trouble::Cut)
        {
            sent.push((link, key, request.clone()));
        }
        let mishaps = links.mishaps.borrow().as_ref().and_then(Weak::upgrade);
        let (mishap, delay_ms) = mishaps.as_ref().and_then(|it| it.choose(link, key)).unzip();
        let delay = links.sleep(delay_ms.unwrap_or(0));
        let note_stray = {
            let request = request.clone();
            move || mishaps.inspect(|it| it.note_stray(key, request))
        };
        match mishap {
            Some(Mishap::RequestLost) => return caller.closed().await,
            Some(Mishap::RequestLate | Mishap::RequestRepeated | Mishap::Abandoned) => {
                let (copy, request, note_stray) =
                    (self.clone(), request.clone(), note_stray.clone());
                let delay = links.sleep(delay_ms.unwrap_or(0));
                links.scheduler.spawn_outside(async move {
                    delay.await;
                    copy.deliver(key, request).await;
                    note_stray();
                });
                if mishap != Some(Mishap::RequestRepeated) {
                    return;
                }
            }
            _ => {}
        }
        let reply = self.deliver(key, request.clone()).await;
        if caller.is_closed() {
            note_stray();
        }
        if mishap == Some(Mishap::ReplyLate) {
            delay.await;
        }
        if reply.is_none() {
            links.await_power(link.1).await;
        }
        links.travel(link, Some(key), Trouble::HeldReplies).await;
        let is_lost = |it| links.has(link, Some(key), it);
        if let Some(reply) = reply
            && mishap != Some(Mishap::ReplyLost)
            && ![Trouble::Cut, Trouble::LostReplies]
                .into_iter()
                .any(is_lost)
        {
            let _ = caller.send(match links.rewrites.borrow_mut().get_mut(&(link, key)) {
                Some(rewrite) => rewrite(&request, reply),
                None => reply,
            });
        }
    }

    async fn deliver(&self, key: ApiKey, request: Bytes) -> Option<Bytes> {
        (self
            .links
            .travel(self.link, Some(key), Trouble::HeldRequests))
        .await;
        let is_cut = self.links.has(self.link, Some(key), Trouble::Cut);
        let listener = self.listener.upgrade().filter(|_| !is_cut)?;
        let served = listener
            .process
            .spawn((listener.serve)(self.peer, self.tampered(request)));
        drop(listener);
        Some(self.tampered(served.await.ok()??))
    }

    fn tampered(&self, frame: Bytes) -> Bytes {
        match &mut *self.links.tamper.borrow_mut() {
            Some(tamper) if self.link.0 != CLIENT => tamper(frame),
            _ => frame,
        }
    }
}

impl Links {
    pub fn new(scheduler: Rc<Scheduler>, rng: fastrand::Rng) -> Rc<Self> {
        Rc::new(Self {
            scheduler,
            rng: rng.into(),
            listening: RefCell::default(),
            powerless: RefCell::default(),
            troubles: RefCell::default(),
            rewrites: RefCell::default(),
            tamper: RefCell::default(),
            mishaps: RefCell::default(),
            healed: Notify::new(),
            connection_count: Cell::default(),
            sent: RefCell::default(),
        })
    }

    pub(super) fn listen(&self, address: (i32, u16), listener: Listener) {
        self.listening.borrow_mut().insert(address, listener.into());
    }

    pub(super) fn stop_listening(&self, id: i32) {
        self.listening.borrow_mut().retain(|at, _| at.0 != id);
    }

    pub(super) fn set_power(&self, id: i32, is_on: bool) {
        match is_on {
            true => self.powerless.borrow_mut().remove(&id),
            false => self.powerless.borrow_mut().insert(id),
        };
        self.healed.notify_waiters();
    }

    pub(super) fn dial_from(self: &Rc<Self>, from: i32) -> Dial {
        let links = self.clone();
        Rc::new(move |address| {
            let (id, port) = (address.trim_start_matches("node").split_once(':')).unwrap();
            let (link, port) = ((from, id.parse().unwrap()), port.parse().unwrap());
            links.clone().connect(link, port).boxed_local()
        })
    }

    /// Only a refusal has to travel: the first request would wait for the same.
    async fn connect(self: Rc<Self>, link: Link, port: u16) -> Option<Server> {
        let listener = || {
            self.listening
                .borrow()
                .get(&(link.1, port))
                .map(Rc::downgrade)
        };
        if listener().is_none() {
            self.travel(link, None, Trouble::HeldRequests).await;
            self.await_power(link.1).await;
        }
        let Some(listener) = listener() else {
            self.travel(link, None, Trouble::HeldReplies).await;
            return None;
        };
        self.connection_count.update(|it| it + 1);
        let connection = Rc::new(Connection {
            links: self.clone(),
            link,
            peer: (self.connection_count.get().to_be_bytes(), 50_000).into(),
            listener,
        });
        Some(Rc::new(move |frame| {
            let (caller, reply) = oneshot::channel();
            (self.scheduler).spawn_outside(connection.clone().carry(frame, caller));
            reply.map(Result::ok).boxed_local()
        }))
    }

    /// For a client, whose links have no trouble. `None` if the node is down, or dies meanwhile.
    pub async fn call<R: Request>(
        self: Rc<Self>,
        (id, port): (i32, u16),
        version: i16,
        request: R,
    ) -> Option<R::Response> {
        let frame = encode_request(&request, version, 0, "sim").into_bytes();
        let reply = self.connect((CLIENT, id), port).await?(frame.unwrap().slice(4..));
        Some(decode_response::<R>(reply.await?, version).unwrap().1)
    }

    fn has(&self, link: Link, key: Option<ApiKey>, trouble: Trouble) -> bool {
        let troubles = self.troubles.borrow();
        troubles.contains(&(link, None, trouble)) || troubles.contains(&(link, key, trouble))
    }

    fn sleep(&self, duration_ms: i64) -> impl Future<Output = ()> + use<> {
        (self.scheduler).sleep_until(self.scheduler.now() + duration_ms)
    }

    async fn travel(&self, link: Link, key: Option<ApiKey>, held: Trouble) {
        let latency_ms = self.rng.borrow_mut().i64(LATENCY_MS);
        self.sleep(latency_ms).await;
        while self.has(link, key, held) {
            self.healed.notified().await;
        }
    }

    async fn await_power(&self, id: i32) {
        while self.powerless.borrow().contains(&id) {
            self.healed.notified().await;
        }
    }

    /// No packet of `from` reaches `to`, whichever of them calls.
    pub fn block(&self, from: i32, to: i32) {
        self.disturb(from, to, None, Trouble::HeldRequests);
        self.disturb(to, from, None, Trouble::HeldReplies);
    }

    pub fn cut(&self, from: i32, to: i32) {
        self.disturb(from, to, None, Trouble::Cut);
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

    pub(super) fn record_requests(&self) {
        self.sent.replace(Some(Vec::new()));
    }

    /// The requests of one kind that have set out on a link since this was last asked.
    pub fn take_sent<R: Request>(&self, from: i32, to: i32) -> Vec<R> {
        let mut sent = self.sent.borrow_mut();
        let sent = sent.as_mut().expect("they are recorded");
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
