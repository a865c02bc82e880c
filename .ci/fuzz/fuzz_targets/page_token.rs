//! Any page token is refused, or stands for a place that encodes and decodes to itself.
#![no_main]

use rps::records::PageToken;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let checksummed = data_encoding::BASE64URL_NOPAD.encode(&[body, &crc32fast::hash(body).to_le_bytes()].concat());
    for text in [&*String::from_utf8_lossy(body), &checksummed] {
        if let Ok(Some(token)) = PageToken::decode(text) {
            assert_eq!(PageToken::decode(&token.encode()), Ok(Some(token)));
        }
    }
});
