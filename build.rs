//! Compiles the protos with `protox`, so that nobody needs `protoc`.

use std::{env, error::Error, fs, path::Path};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let public = protox::compile(["rps/v1/game.proto"], ["proto"])?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("descriptors.bin"), public.encode_to_vec())?;
    tonic_prost_build::configure()
        .build_transport(false)
        .use_arc_self(true)
        .codec_path("crate::proto::Codec")
        // These are large, and every event would be as large: tonic moves each one several times.
        .boxed(".rps.v1.GameEvent.kind.guest")
        .boxed(".rps.v1.GameEvent.kind.heartbeat")
        .boxed(".rps.v1.GameEvent.kind.round_resolved")
        .boxed(".rps.v1.GameEvent.kind.snapshot")
        .boxed(".rps.v1.GameEvent.kind.match_started")
        .compile_fds(protox::compile(["rps/peer/v1/peer.proto"], ["proto"])?)?;
    Ok(())
}
