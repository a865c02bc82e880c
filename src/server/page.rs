//! The page's files, which are built into the binary.

use bytes::Bytes;
use http::header::{ETAG, IF_NONE_MATCH};
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Full;
use tonic::body::Body;

const FILES: &[(&str, &str, &[u8])] = &[
    ("/", "text/html; charset=utf-8", include_bytes!("../../web/dist/index.html")),
    ("/main.js", "text/javascript; charset=utf-8", include_bytes!("../../web/dist/main.js")),
    ("/style.css", "text/css; charset=utf-8", include_bytes!("../../web/dist/style.css")),
    ("/icon.svg", "image/svg+xml", include_bytes!("../../web/dist/icon.svg")),
];

/// The page loads nothing from elsewhere, runs no inline code, and cannot turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn serve(request: &Request<Body>) -> Response<Body> {
    let Some((_, kind, content)) = FILES.iter().find(|(path, ..)| *path == request.uri().path()) else {
        return plain(StatusCode::NOT_FOUND);
    };
    let tag = format!("\"{:08x}\"", crc32fast::hash(content));
    // A proxy that compresses puts `W/` before the tag.
    let known = request.headers().get(IF_NONE_MATCH).is_some_and(|known| known.as_bytes().ends_with(tag.as_bytes()));
    let body = if known || request.method() == Method::HEAD { &[] } else { *content };
    let mut response = response(if known { StatusCode::NOT_MODIFIED } else { StatusCode::OK }, kind, body);
    response.headers_mut().extend(tag.parse().map(|tag| (ETAG, tag)));
    response
}

pub fn plain(status: StatusCode) -> Response<Body> {
    response(status, "text/plain; charset=utf-8", status.canonical_reason().unwrap_or_default().as_bytes())
}

fn response(status: StatusCode, kind: &'static str, content: &'static [u8]) -> Response<Body> {
    let mut response = Response::new(Body::new(Full::new(Bytes::from_static(content))));
    *response.status_mut() = status;
    let headers = [
        ("content-type", kind),
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-cache"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
    response
}
