//! The two servers beside a large registry: the one that gives tokens, and the store that layers are redirected to.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair};
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::PASSWORD;
use crate::{unique, write_atomically};

pub struct Tokens {
    address: SocketAddr,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

struct Shared {
    directory: PathBuf,
    key: EcdsaKeyPair,
    certificate: Vec<u8>,
    redirected: Mutex<Vec<bool>>,
}

impl Tokens {
    /// `directory` is the registry's.
    pub async fn start(directory: &Path) -> Self {
        let made = rcgen::generate_simple_self_signed(["issuer".to_owned()]).expect("valid name");
        write_atomically(&directory.join("issuer.pem"), made.cert.pem());
        let key = EcdsaKeyPair::from_pkcs8(
            &ECDSA_P384_SHA384_FIXED_SIGNING,
            &made.signing_key.serialize_der(),
        );
        let (key, certificate) = (key.expect("it is a P-384 key"), made.cert.der().to_vec());
        let shared = Arc::new(Shared {
            directory: directory.into(),
            key,
            certificate,
            redirected: Mutex::default(),
        });
        let router =
            Router::new().route("/token", get(token)).fallback(layer).with_state(shared.clone());
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port is free");
        let address = listener.local_addr().expect("it is bound");
        Self {
            address,
            shared,
            _task: AbortOnDropHandle::new(tokio::spawn(
                axum::serve(listener, router).into_future(),
            )),
        }
    }

    /// The registry's part.
    pub fn config(&self) -> Value {
        let (url, bundle) =
            (format!("http://{}", self.address), self.shared.directory.join("issuer.pem"));
        json!({
            "auth": {"token": {"realm": format!("{url}/token"), "service": "test", "issuer": "test", "rootcertbundle": bundle}},
            "middleware": {"storage": [{"name": "redirect", "options": {"baseurl": url}}]},
        })
    }

    pub fn redirected(&self) -> Vec<bool> {
        self.shared.redirected.lock().clone()
    }
}

/// Grants the user all that is asked, and anyone else nothing.
async fn token(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Json<Value>, StatusCode> {
    let (login, right) = (
        headers.get("authorization"),
        format!("Basic {}", BASE64_STANDARD.encode(format!("team:{PASSWORD}"))),
    );
    if login.is_some_and(|it| *it != right) {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let scopes = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
        .filter(|(name, _)| name == "scope" && login.is_some());
    let access = Vec::from_iter(scopes.map(|(_, scope)| {
        let parts = Vec::from_iter(scope.split(':'));
        json!({"type": parts[0], "name": parts[1], "actions": Vec::from_iter(parts[2].split(','))})
    }));
    let now = jiff::Timestamp::now().as_second();
    let head =
        json!({"typ": "JWT", "alg": "ES384", "x5c": [BASE64_STANDARD.encode(&shared.certificate)]});
    let claims = json!({"iss": "test", "aud": "test", "sub": "team", "iat": now, "nbf": now - 60, "exp": now + 600, "jti": unique("token"), "access": access});
    let signed =
        [head, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature =
        shared.key.sign(&SystemRandom::new(), signed.as_bytes()).expect("the key is valid");
    Ok(Json(json!({"token": format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))})))
}

async fn layer(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Vec<u8>, StatusCode> {
    shared.redirected.lock().push(headers.contains_key("authorization"));
    std::fs::read(shared.directory.join("storage").join(uri.path().trim_start_matches('/')))
        .map_err(|_| StatusCode::NOT_FOUND)
}
