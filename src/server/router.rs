//! The public port's paths: the game, health and reflection, as gRPC and as gRPC-Web, and the page.

use std::convert::Infallible;
use std::future::ready;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, Method, Request, Response, StatusCode, Version, header};
use ipnet::IpNet;
use tokio::task::JoinSet;
use tonic::body::Body;
use tonic::codegen::BoxFuture;
use tonic_health::ServingStatus;
use tower::util::BoxCloneSyncService;
use tower::{Layer, Service as _, ServiceExt};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::{Options, page};
use crate::grpc::{Routes, Service, Source};
use crate::limits::{READER_STALLED, REQUEST_BYTES};
use crate::proto::{self, game_service_server, player_service_server};
use crate::refusal::Refusal;

type Handler = BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>;
type Answer = BoxFuture<Response<Body>, Infallible>;

pub struct Router {
    grpc: Grpc,
    web: Handler,
    trusted_proxies: Vec<IpNet>,
}

#[derive(Clone)]
struct Grpc {
    service: Arc<Service>,
    game: Routes,
    /// By the start of their paths.
    standard: Arc<[(&'static str, Handler)]>,
}

/// Marks a request whose connection is past this limit.
#[derive(Clone, Copy)]
struct Crowded(usize);

impl Router {
    pub async fn new(
        service: &Arc<Service>,
        options: &Options,
        tasks: &mut JoinSet<Infallible>,
    ) -> anyhow::Result<Self> {
        let reflection = || {
            let descriptors = [
                proto::DESCRIPTORS,
                tonic_health::pb::FILE_DESCRIPTOR_SET,
                tonic_types::pb::FILE_DESCRIPTOR_SET,
                tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
                tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
            ];
            let builder = tonic_reflection::server::Builder::configure().include_reflection_service(false);
            descriptors.into_iter().fold(builder, |builder, set| builder.register_encoded_file_descriptor_set(set))
        };
        let standard = [
            ("/grpc.health.v1.Health/", health(service, tasks).await),
            ("/grpc.reflection.v1.", Handler::new(reflection().build_v1()?.max_decoding_message_size(REQUEST_BYTES))),
            (
                "/grpc.reflection.v1alpha.",
                Handler::new(reflection().build_v1alpha()?.max_decoding_message_size(REQUEST_BYTES)),
            ),
        ];
        let grpc = Grpc { service: service.clone(), game: service.routes(), standard: standard.into() };

        let any = options.allow_origin.iter().any(|origin| origin == "*");
        let cors = CorsLayer::new()
            .allow_origin(if any { AllowOrigin::any() } else { AllowOrigin::list(options.allow_origin.clone()) })
            .allow_methods([Method::POST])
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers(["grpc-status", "grpc-message", "grpc-status-details-bin"].map(HeaderName::from_static))
            .max_age(Duration::from_hours(2));
        let inner = grpc.clone();
        let web =
            cors.layer(tonic_web::GrpcWebLayer::new().layer(tower::service_fn(move |request| inner.route(request))));
        Ok(Self { grpc, web: Handler::new(web), trusted_proxies: options.trusted_proxy.clone() })
    }

    pub fn route(&self, mut request: Request<Body>, from: IpAddr, crowded: Option<usize>) -> Answer {
        if matches!(*request.method(), Method::GET | Method::HEAD) {
            return Box::pin(ready(Ok(page::serve(&request))));
        }
        let client = client_address(from, request.headers(), &self.trusted_proxies);
        request.extensions_mut().insert(Source::Client(client));
        crowded.map(|most| request.extensions_mut().insert(Crowded(most)));
        let is_web = request
            .headers()
            .get(header::CONTENT_TYPE)
            .is_none_or(|kind| kind.as_bytes().starts_with(b"application/grpc-web"));
        if request.version() == Version::HTTP_2 && !is_web {
            return self.grpc.route(request);
        }
        let answer = tokio::time::timeout(READER_STALLED, self.web.clone().oneshot(request));
        Box::pin(async {
            let mut response = answer.await.unwrap_or_else(|_| Ok(page::plain(StatusCode::REQUEST_TIMEOUT)))?;
            // Otherwise nginx holds back events until its buffer is full.
            response.headers_mut().insert("x-accel-buffering", header::HeaderValue::from_static("no"));
            Ok(response)
        })
    }
}

impl Grpc {
    fn route(&self, request: Request<Body>) -> Answer {
        if let Some(Crowded(most)) = request.extensions().get() {
            return Box::pin(ready(Ok(self.service.status(Refusal::limit("connections", most)).into_http())));
        }
        match self.standard.iter().find(|(start, _)| request.uri().path().starts_with(start)) {
            Some((_, handler)) => Box::pin(handler.clone().oneshot(request)),
            None => self.game.clone().call(request),
        }
    }
}

async fn health(service: &Service, tasks: &mut JoinSet<Infallible>) -> Handler {
    let (reporter, health) = tonic_health::server::health_reporter();
    let mut serving = service.node.serving.subscribe();
    let report = async move |serving: bool| {
        for name in ["", game_service_server::SERVICE_NAME, player_service_server::SERVICE_NAME] {
            reporter
                .set_service_status(name, if serving { ServingStatus::Serving } else { ServingStatus::NotServing })
                .await;
        }
    };
    let now = *serving.borrow_and_update();
    report(now).await;
    tasks.spawn(async move {
        while serving.changed().await.is_ok() {
            let now = *serving.borrow_and_update();
            report(now).await;
        }
        std::future::pending().await
    });
    Handler::new(health.max_decoding_message_size(REQUEST_BYTES))
}

/// Each trusted proxy vouches for the address before it, and nobody else for anything.
fn client_address(from: IpAddr, headers: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").into_iter().rev();
    let mut hops = lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(',')).map(str::trim);
    let mut client = from.to_canonical();
    while trusted.iter().any(|proxy| proxy.contains(&client)) {
        let address =
            |hop: &str| hop.parse().or_else(|_| hop.parse().map(|with_port: std::net::SocketAddr| with_port.ip())).ok();
        let Some(hop) = hops.next().and_then(address) else { break };
        client = IpAddr::to_canonical(&hop);
    }
    client
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trusted_proxies_are_believed() {
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        for (from, forwarded, expected) in [
            ("192.0.2.1", "198.51.100.1", "192.0.2.1"),
            ("10.0.0.1", "203.0.113.9, 198.51.100.1", "198.51.100.1"),
            ("::ffff:10.0.0.1", "198.51.100.1:4000, 10.0.0.2", "198.51.100.1"),
            ("10.0.0.1", "198.51.100.1, nonsense", "10.0.0.1"),
        ] {
            let headers =
                HeaderMap::from_iter([(HeaderName::from_static("x-forwarded-for"), forwarded.parse().unwrap())]);
            assert_eq!(client_address(from.parse().unwrap(), &headers, &trusted).to_string(), expected);
        }
    }
}
