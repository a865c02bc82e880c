//! The flags of `rps serve`.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use http::HeaderValue;
use ipnet::IpNet;

use crate::auth::{Guests, LoginOptions};
use crate::limits::Limits;
use crate::store::Location;

#[derive(clap::Args)]
#[group(id = "serve")]
pub struct Options {
    /// Where to serve gRPC, gRPC-Web and the page; port 0 picks one
    #[arg(long, env = "RPS_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:50051")]
    pub listen: String,
    /// A folder, a postgres:// URL, or `memory` to keep nothing
    #[arg(long, env = "RPS_STORE", hide_env_values = true, default_value = "./rps-data")]
    pub store: Location,
    /// Delete ended matches after this long, such as 90d; tallies and ratings stay [default: for ever; 1h in memory]
    #[arg(long, env = "RPS_KEEP_MATCHES", value_name = "DURATION", value_parser = duration)]
    pub keep_matches: Option<Duration>,
    /// What guests may do
    #[arg(long, env = "RPS_GUESTS", value_enum, ignore_case = true, default_value_t)]
    pub guests: Guests,
    /// Where to serve Prometheus metrics
    #[arg(long, env = "RPS_METRICS_LISTEN", value_name = "ADDR")]
    pub metrics_listen: Option<String>,
    /// How to write the log, which goes to standard error
    #[arg(long, env = "RPS_LOG_FORMAT", value_name = "FORMAT", value_enum, ignore_case = true, default_value_t)]
    pub log_format: LogFormat,

    /// Serve TLS with this PEM certificate chain; SIGHUP reloads it
    #[arg(long, env = "RPS_TLS_CERT", value_name = "FILE", requires = "tls_key", help_heading = "On the internet")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, env = "RPS_TLS_KEY", value_name = "FILE", requires = "tls_cert", help_heading = "On the internet")]
    pub tls_key: Option<PathBuf>,
    /// Let pages from this origin call the service, such as https://example.com, or * for any; may be repeated
    #[arg(long, env = "RPS_ALLOW_ORIGIN", value_name = "ORIGIN", value_delimiter = ',', value_parser = origin, help_heading = "On the internet")]
    pub allow_origin: Vec<HeaderValue>,
    /// Believe X-Forwarded-For from this address or network; may be repeated
    #[arg(long, env = "RPS_TRUSTED_PROXY", value_name = "CIDR", value_delimiter = ',', value_parser = network, help_heading = "On the internet")]
    pub trusted_proxy: Vec<IpNet>,

    /// Where to take the other nodes' calls [default: a free port]
    #[arg(long, env = "RPS_PEER_LISTEN", value_name = "ADDR", help_heading = "Several nodes, on PostgreSQL")]
    pub peer_listen: Option<String>,
    /// How the other nodes reach --peer-listen [default: this machine's address as the database sees it]
    #[arg(long, env = "RPS_ADVERTISE", value_name = "HOST:PORT", value_parser = host_and_port, help_heading = "Several nodes, on PostgreSQL")]
    pub advertise: Option<String>,

    #[command(flatten)]
    pub logins: LoginOptions,
    #[command(flatten)]
    pub limits: Limits,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// As a browser sends it: in lower case, with no path and no default port.
fn origin(text: &str) -> anyhow::Result<HeaderValue> {
    if text.trim() == "*" {
        return Ok(HeaderValue::from_static("*"));
    }
    let origin = url::Url::parse(text.trim()).ok().map(|url| url.origin()).filter(url::Origin::is_tuple);
    Ok(origin
        .ok_or_else(|| anyhow::anyhow!("an origin looks like https://example.com"))?
        .ascii_serialization()
        .parse()?)
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text.trim())
        .map_err(|_| "it needs a number and a unit, such as 90d or 12h; leave it out to keep them for ever")
}

fn network(text: &str) -> anyhow::Result<IpNet> {
    Ok(text.trim().parse::<IpAddr>().map(IpNet::from).or_else(|_| text.trim().parse())?)
}

fn host_and_port(text: &str) -> anyhow::Result<String> {
    let authority: http::uri::Authority = text.trim().parse()?;
    ensure!(authority.port().is_some(), "it needs a port");
    Ok(authority.to_string())
}
