//! A gRPC match service for Rock-Paper-Scissors.
//!
//! [`rules`] is the engine, and [`proto`] has the generated clients. The other modules are public for
//! the project's own tests and tools, and change without notice.

pub mod commitment;
pub mod proto;
pub mod rules;
pub mod seat;

#[doc(hidden)]
pub mod arena;
#[doc(hidden)]
pub mod auth;
mod bell;
#[doc(hidden)]
pub mod client;
#[doc(hidden)]
pub mod computer;
#[doc(hidden)]
pub mod game;
#[doc(hidden)]
pub mod grpc;
#[doc(hidden)]
pub mod ids;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod lobby;
mod metrics;
#[doc(hidden)]
pub mod node;
mod rating;
#[doc(hidden)]
pub mod records;
mod refusal;
#[doc(hidden)]
pub mod server;
#[doc(hidden)]
pub mod store;
mod timer;
