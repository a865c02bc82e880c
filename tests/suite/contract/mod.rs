//! What the protos promise. These run on one server, and with `RPS_TEST_CLUSTER` set across three.

mod endings;
mod input;
mod moves;
mod pairing;
mod records;
mod secrecy;
mod streams;
