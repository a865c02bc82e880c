//! Random players, and the checker of what they were told. The simulation, the kill test and the
//! cluster test differ only in what they do to the servers meanwhile.

mod crowd;
mod history;

pub use crowd::{Crowd, Fronts};
pub use history::Findings;
