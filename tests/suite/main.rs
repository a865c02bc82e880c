//! The tests that go through real servers and real clients, as one binary so that it links once.

mod cluster;
mod contract;
mod durability;
mod format;
mod limits;
mod logins;
mod operating;
mod overload;
mod proof;
mod rig;
mod simulation;
mod stores;
mod terminal;
