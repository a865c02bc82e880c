//! The wire types, generated from `proto/`, and their correspondence with the engine's.

use std::marker::PhantomData;

use prost::Message;
use tonic::body::Body;
use tonic::codec::BufferSettings;
use tonic_prost::{ProstDecoder, ProstEncoder};
use tower::ServiceExt;

use crate::{rules, seat};

#[allow(clippy::large_enum_variant, reason = "generated")]
mod generated {
    pub mod v1 {
        tonic::include_proto!("rps.v1");
    }
    pub mod peer {
        pub mod v1 {
            tonic::include_proto!("rps.peer.v1");
        }
    }
}

pub(crate) use generated::peer::v1 as peer;
pub use generated::v1::*;

/// A way to a server: over the network, or straight into one in this process.
pub type Link = tower::util::BoxCloneSyncService<http::Request<Body>, http::Response<Body>, tonic::Status>;

/// Whatever goes wrong below gRPC is UNAVAILABLE, and worth retrying.
pub fn link<S>(service: S) -> Link
where
    S: tower::Service<http::Request<Body>, Response = http::Response<Body>> + Clone + Send + Sync + 'static,
    S::Error: std::error::Error + Send + Sync,
    S::Future: Send,
{
    Link::new(service.map_err(|error| {
        let cause = anyhow::Error::new(error).root_cause().to_string();
        tonic::Status::unavailable(cause)
    }))
}

/// The public protos, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// tonic's prost codec with small buffers: its default costs every stream 16 KiB.
pub struct Codec<Out, In>(PhantomData<(Out, In)>);

impl<Out, In> Default for Codec<Out, In> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Out: Message + 'static, In: Message + Default + 'static> tonic::codec::Codec for Codec<Out, In> {
    type Encode = Out;
    type Decode = In;
    type Encoder = ProstEncoder<Out>;
    type Decoder = ProstDecoder<In>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::new(256, 8 * 1024))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::new(64, 8 * 1024))
    }
}

// The wire numbers gestures and rule sets in the engine's order, from 1.

impl From<rules::Gesture> for Gesture {
    fn from(gesture: rules::Gesture) -> Self {
        Self::try_from(gesture as i32 + 1).unwrap_or_default()
    }
}

impl From<rules::Ruleset> for Ruleset {
    fn from(ruleset: rules::Ruleset) -> Self {
        Self::try_from(ruleset as i32 + 1).unwrap_or_default()
    }
}

impl From<rules::Outcome> for Outcome {
    fn from(outcome: rules::Outcome) -> Self {
        match outcome {
            rules::Outcome::Win => Self::Win,
            rules::Outcome::Loss => Self::Loss,
            rules::Outcome::Tie => Self::Tie,
        }
    }
}

impl From<seat::Seat> for Seat {
    fn from(seat: seat::Seat) -> Self {
        match seat {
            seat::Seat::One => Self::One,
            seat::Seat::Two => Self::Two,
        }
    }
}

impl From<game_event::Kind> for GameEvent {
    /// An event of one stream alone, which has no sequence.
    fn from(kind: game_event::Kind) -> Self {
        Self { sequence: 0, kind: Some(kind) }
    }
}

impl peer::Order {
    pub(crate) fn new(number: u32, kind: command::Kind) -> Self {
        Self { number, command: Some(Command { kind: Some(kind) }), ..Self::default() }
    }
}

/// `None` if it is negative. prost's own conversion overflows on the most negative one.
pub fn duration(wire: prost_types::Duration) -> Option<std::time::Duration> {
    let (seconds, nanos) = (u64::try_from(wire.seconds).ok()?, u32::try_from(wire.nanos).ok()?);
    Some(std::time::Duration::new(seconds, nanos))
}

/// The seat that a wire number stands for.
pub fn seat(number: i32) -> Option<seat::Seat> {
    seat::Seat::BOTH.into_iter().find(|&seat| Seat::from(seat) as i32 == number)
}

/// The gesture that a wire number stands for, if the rule set has it.
pub fn gesture(ruleset: rules::Ruleset, number: i32) -> Option<rules::Gesture> {
    ruleset.numbered(usize::try_from(number).ok()?)
}

/// The rule set that a wire number stands for. Unset is the classic one.
pub fn ruleset(number: i32) -> Option<rules::Ruleset> {
    rules::Ruleset::all().nth(usize::try_from(number).ok()?.saturating_sub(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wire_numbers_name_the_same_things_as_the_engine() {
        for set in rules::Ruleset::all() {
            let wire = Ruleset::from(set);
            assert_eq!(wire.as_str_name(), format!("RULESET_{}", set.name().to_uppercase().replace('-', "_")));
            assert_eq!(ruleset(wire.into()), Some(set));
            for thrown in set.gestures() {
                let wire = Gesture::from(thrown);
                assert_eq!(wire.as_str_name(), format!("GESTURE_{}", thrown.name().to_uppercase()));
                assert_eq!(gesture(set, wire.into()), Some(thrown));
            }
        }
    }
}
