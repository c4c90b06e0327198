//! Whatever is made of two real signatures, their keys approve no other digest.

#![no_main]

use berth_registry::Signature;

const SIGNED: &str = "sha256:a5daae03f314b4e672f1e9d4c4e65d8d62922f24051426222658f2822274b30f";
const KEYS: [&str; 2] = [
    "-----BEGIN PUBLIC KEY-----
MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAE67tKFuBGL56V0Nz7mh3N2Nyev9wQ
TDaVuCy0Loe3lS7hS4fpPXfL/BVMeROM2OxwKD5QcTsNgXqiC3ZMLmp9Ig==
-----END PUBLIC KEY-----",
    "-----BEGIN PUBLIC KEY-----
MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEH66hYdv2QVUom6/A0SYu9aWR7PEe
gKzCHTApim/Ol1BNU2yIVPEWgCObn5UxwSt6b22rDvI9f3g+dMd4AjXPkw==
-----END PUBLIC KEY-----",
];
const SEEDS: [&str; 2] =
    [include_str!("../../seeds/signature/simple"), include_str!("../../seeds/signature/bundle")];

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (signature, message) = input.split_once('\n').unwrap_or_default();
    let found =
        [Signature::simple(message.into(), signature), Signature::bundled(input.as_bytes())];
    let mut approved = found.iter().flatten().filter(|it| KEYS.iter().any(|key| it.is_by(key)));
    assert!(approved.clone().next().is_some() || !SEEDS.contains(&input));
    assert!(approved.all(|it| it.subjects == [SIGNED]));
});
