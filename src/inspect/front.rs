//! The HTTP listener of a cluster that runs in one process. It outlives any node: it takes the
//! orders for nodes and links itself, and lends every other route to a node that is running.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;

use actix_web::App;
use actix_web::body::{BodySize, BodyStream, BoxBody, MessageBody};
use actix_web::dev::{Extensions, ServiceRequest, ServiceResponse};
use actix_web::http::Method;
use actix_web::middleware::{Next, NormalizePath, from_fn};
use actix_web::web::{self, Json, ServiceConfig, to};
use futures_util::future::LocalBoxFuture;
use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::access::{self, Access};
use super::problem::{Checked, Problem};
use super::{HttpListener, ListenError, NodeView, page, routes, run_server};
use crate::config::Config;
use crate::faults::RuleError;
use crate::faults::control::{ClusterStatus, ControlError, LinkOrder, NodeOrder, PATH};

/// No method waits for a node.
pub trait Control: Send + Sync {
    fn status(&self) -> ClusterStatus;

    fn act_on_node(&self, order: NodeOrder) -> Result<(), ControlError>;

    fn act_on_links(&self, order: &LinkOrder) -> Result<(), ControlError>;

    /// The first node that is running.
    fn serving(&self) -> Option<Serving>;
}

pub struct Serving {
    pub view: NodeView,
    /// Ends when that node no longer answers.
    pub gone: LocalBoxFuture<'static, ()>,
}

struct Cluster {
    control: Arc<dyn Control>,
    allows_faults: bool,
}

/// Dropping it closes the port.
pub struct Front {
    pub address: SocketAddr,
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Front {
    pub fn serve(
        listener: HttpListener,
        config: &Config,
        control: Arc<dyn Control>,
    ) -> Result<Self, ListenError> {
        let access = web::Data::new(Access::new(config));
        let cluster = web::Data::new(Cluster {
            control,
            allows_faults: config.faults_enable,
        });
        let app = move || {
            let app = App::new()
                .app_data(cluster.clone())
                .app_data(access.clone());
            let app = app.wrap(from_fn(lend_to_node)).wrap(from_fn(access::guard));
            (app.wrap(NormalizePath::trim()).configure(add_control)).configure(routes::add_all)
        };
        let serving = run_server!(app, listener.socket).map_err(ListenError::Serve)?;
        let stop = CancellationToken::new();
        let serving = stop.clone().run_until_cancelled_owned(serving);
        let thread = std::thread::Builder::new().name("klamm-front".into());
        let thread = thread.spawn(|| _ = actix_rt::System::new().block_on(serving));
        Ok(Self {
            address: listener.address,
            stop,
            thread: Some(thread.map_err(ListenError::Serve)?),
        })
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        self.stop.cancel();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn add_control(config: &mut ServiceConfig) {
    type Shared = web::Data<Cluster>;
    let status = async |cluster: Shared| cluster.answer(|_| Ok(()));
    let node = async |cluster: Shared, order: Json<NodeOrder>| {
        cluster.answer(|control| control.act_on_node(*order))
    };
    let link = async |cluster: Shared, order: Json<LinkOrder>| {
        cluster.answer(|control| control.act_on_links(&order))
    };
    for (path, method, route) in [
        ("", Method::GET, to(status)),
        ("/node", Method::POST, to(node)),
        ("/link", Method::POST, to(link)),
    ] {
        config.service(routes::resource(
            &format!("{PATH}{path}"),
            vec![(method, route)],
        ));
    }
}

impl Cluster {
    fn answer(
        &self,
        act: impl FnOnce(&dyn Control) -> Result<(), ControlError>,
    ) -> Checked<Json<ClusterStatus>> {
        if !self.allows_faults {
            return Err(Problem::forbidden(RuleError::Disabled));
        }
        act(&*self.control).map_err(|error| match error {
            ControlError::NoNode { .. } => Problem::not_found(error),
            ControlError::Down(_) => Problem::conflict(error),
            _ => Problem::bad_request(error),
        })?;
        Ok(Json(self.control.status()))
    }
}

/// A node that dies or freezes would leave a request, or a stream of events, to hang.
async fn lend_to_node(
    cluster: web::Data<Cluster>,
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    if request.path().starts_with(PATH) || page::file_at(request.path()).is_some() {
        return next.call(request).await;
    }
    let Some(Serving { view, mut gone }) = cluster.control.serving() else {
        return Ok(request.error_response(Problem::unavailable("no node is running")));
    };
    let mut data = Extensions::new();
    data.insert(view.0);
    request.add_data_container(Rc::new(data));
    let response = tokio::select! {
        response = next.call(request) => response?,
        () = &mut gone => {
            let problem = Problem::unavailable("the node that was answering has gone; ask again");
            return Err(problem.into());
        }
    };
    Ok(response.map_body(|_, body| match body.size() {
        BodySize::Stream => {
            let mut body = Box::pin(body);
            let chunks = stream::poll_fn(move |context| body.as_mut().poll_next(context));
            BodyStream::new(chunks.take_until(gone)).boxed()
        }
        _ => body,
    }))
}
