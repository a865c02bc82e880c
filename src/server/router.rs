//! The public port's paths: the game, health and reflection, as gRPC and as gRPC-Web, and the page.

use std::convert::Infallible;
use std::future::ready;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use http::{HeaderMap, HeaderName, Method, Request, Response, StatusCode, Version, header};
use http_body_util::BodyExt;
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
use crate::limits::{Census, READER_STALLED, REQUEST_BYTES, STANDARD_STREAMS};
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
    standard_streams: Census,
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
        let grpc = Grpc {
            service: service.clone(),
            game: service.routes(),
            standard: standard.into(),
            standard_streams: Census::default(),
        };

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
        let kind = request.headers().get(header::CONTENT_TYPE).map_or(&[][..], |kind| kind.as_bytes());
        // A browser sends other kinds of request to another origin without asking first.
        if !kind.starts_with(b"application/grpc") && request.method() != Method::OPTIONS {
            return Box::pin(ready(Ok(page::plain(StatusCode::UNSUPPORTED_MEDIA_TYPE))));
        }
        if request.version() == Version::HTTP_2
            && request.method() == Method::POST
            && !kind.starts_with(b"application/grpc-web")
        {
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
        let refuse = |refusal: Refusal| -> Answer { Box::pin(ready(Ok(self.service.status(refusal).into_http()))) };
        if let Some(Crowded(most)) = request.extensions().get() {
            return refuse(Refusal::limit("connections", most));
        }
        let Some((_, handler)) = self.standard.iter().find(|(start, _)| request.uri().path().starts_with(start)) else {
            return self.game.clone().call(request);
        };
        if self.standard_streams.count() >= STANDARD_STREAMS && !request.uri().path().ends_with("/Check") {
            return refuse(Refusal::limit("health and reflection streams", STANDARD_STREAMS));
        }
        let counted = self.standard_streams.add();
        let counting = |body: Body| Body::new(body.inspect_frame(move |_| _ = &counted));
        Box::pin(handler.clone().oneshot(request).map_ok(|response| response.map(counting)))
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
