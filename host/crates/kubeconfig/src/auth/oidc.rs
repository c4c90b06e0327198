//! The `auth-provider` named `oidc`: an ID token, and the refresh token that gets the next one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use berth_model::text;
use berth_system::read;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::Value;
use tower::BoxError;

use super::credential::{Credential, bearer};
use super::write_back;
use crate::address::{Address, basic};
use crate::file::{Entry, File, MAX_BYTES};
use crate::route::Route;
use crate::schema::{self, AuthProvider, NamedUser, User};
use crate::tls::{Identity, Trust};
use crate::{Error, proxy, variable};

/// A token counts as expired this long before it is.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_ANSWER: usize = 1 << 20;
const MAX_REDIRECTS: usize = 10;

type Settings = BTreeMap<String, String>;

pub struct Provider {
    kubeconfig: PathBuf,
    user: String,
    settings: Settings,
    trust: Trust,
    /// The user's client certificate, if it has one as well.
    identity: Option<Identity>,
    /// Those that the file had when it was last read, and the newest.
    tokens: Mutex<(Tokens, Tokens)>,
}

/// Tokens do not count: a provider finds newer ones in the file by itself.
impl PartialEq for Provider {
    fn eq(&self, other: &Self) -> bool {
        (&self.kubeconfig, &self.user, &self.settings, &self.identity)
            == (&other.kubeconfig, &other.user, &other.settings, &other.identity)
    }
}

#[derive(Clone, PartialEq)]
struct Tokens {
    id: String,
    refresh: String,
}

impl Tokens {
    fn of(settings: &Settings) -> Self {
        Self {
            id: get(settings, "id-token").into(),
            refresh: get(settings, "refresh-token").into(),
        }
    }
}

fn get<'a>(settings: &'a Settings, name: &str) -> &'a str {
    settings.get(name).map_or("", String::as_str)
}

impl Provider {
    pub fn new(
        user: &Entry<User>,
        AuthProvider { name, config }: &AuthProvider,
        identity: Option<Identity>,
    ) -> Result<Self, Error> {
        if name != "oidc" {
            let message = "kubectl has only oidc; use a credential helper in `exec`, such as \
                           gke-gcloud-auth-plugin or kubelogin";
            return Err(user.fault("auth-provider.name", message));
        }
        let fault = |name: &str, cause| user.fault(&format!("auth-provider.config.{name}"), cause);
        for name in ["idp-issuer-url", "client-id"] {
            if get(config, name).is_empty() {
                return Err(fault(name, "it must be set"));
            }
        }
        let (file, data) = ("idp-certificate-authority", "idp-certificate-authority-data");
        let (name, pem) = match (get(config, file), get(config, data)) {
            ("", "") => (file, Vec::new()),
            // kubectl takes this path, unlike all others, from the working directory.
            (path, "") => {
                let pem = read::file(path.as_ref(), MAX_BYTES);
                (file, pem.map_err(|error| user.fault("auth-provider.config", error))?)
            }
            (_, text) => {
                (data, schema::base64(text).ok_or_else(|| fault(data, "expected base64"))?)
            }
        };
        let mut settings = config.clone();
        settings.retain(|name, _| name != "id-token" && name != "refresh-token");
        Ok(Self {
            kubeconfig: user.file().map(Into::into).unwrap_or_default(),
            user: user.name.into(),
            settings,
            trust: Trust::of(&pem).map_err(|cause| fault(name, cause))?,
            identity,
            tokens: Mutex::new((Tokens::of(config), Tokens::of(config))),
        })
    }

    pub async fn credential(&self) -> Result<Credential, Error> {
        let late = |_| format!("the issuer did not answer within {} s", TIMEOUT.as_secs()).into();
        tokio::time::timeout(TIMEOUT, self.obtain()).await.map_err(late).flatten().map_err(
            |error: BoxError| {
                let cause = format!("its oidc auth-provider failed: {}", text::chain(&*error));
                Error::in_file(&self.kubeconfig, cause)
            },
        )
    }

    async fn obtain(&self) -> Result<Credential, BoxError> {
        let (stored, mut tokens) = self.newest();
        if tokens.id.is_empty() || end_of(&tokens.id)? <= Timestamp::now() {
            tokens = self.refresh(&tokens.refresh).await?;
            self.tokens.lock().1 = tokens.clone();
            // The issuer may have withdrawn the old refresh token, which kubectl would go on using.
            let changes = [(&*stored.id, &*tokens.id), (&stored.refresh, &tokens.refresh)];
            if let Err(error) = write_back::replace(&self.kubeconfig, &changes) {
                let kubeconfig = self.kubeconfig.display().to_string();
                tracing::warn!(kubeconfig, %error, "the new oidc tokens cannot be saved");
            }
        }
        let (authorization, expires) = (Some(bearer(&tokens.id)?), Some(end_of(&tokens.id)?));
        Ok(Credential { authorization, identity: self.identity.clone(), expires })
    }

    /// kubectl may have refreshed the tokens meanwhile.
    fn newest(&self) -> (Tokens, Tokens) {
        let stored = || {
            let bytes = read::file(&self.kubeconfig, MAX_BYTES).ok()?;
            let file = File::parse(&self.kubeconfig, &bytes).ok()?;
            let settings = file.entry::<NamedUser>(&self.user)?.auth_provider.clone()?.config;
            let is_same = |name| get(&settings, name) == get(&self.settings, name);
            (is_same("idp-issuer-url") && is_same("client-id")).then(|| Tokens::of(&settings))
        };
        let (stored, mut tokens) = (stored(), self.tokens.lock());
        if let Some(stored) = stored {
            let (before, newest) = &mut *tokens;
            if stored.id != before.id {
                newest.id.clone_from(&stored.id);
            }
            if stored.refresh != before.refresh {
                newest.refresh.clone_from(&stored.refresh);
            }
            *before = stored;
        }
        tokens.clone()
    }

    async fn refresh(&self, refresh_token: &str) -> Result<Tokens, BoxError> {
        if refresh_token.is_empty() {
            return Err("it has no valid id-token and no refresh-token; sign in again".into());
        }
        let endpoint = self.token_endpoint().await?;
        let [id, secret] = ["client-id", "client-secret"].map(|name| get(&self.settings, name));
        let grant = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        let post = async |fields: &[(&str, &str)], authorization: Option<HeaderValue>| {
            let fields = grant.iter().chain(fields).filter(|field| !field.1.is_empty());
            let form =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            let request =
                Request::post("/").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            let mut request = request.body(form.into())?;
            request.headers_mut().extend(authorization.map(|value| (AUTHORIZATION, value)));
            self.send(&endpoint, request).await
        };
        // Issuers take the client's secret in a header or in the form, and do not say which.
        let escaped =
            |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_ref()));
        let header = basic(escaped(id).as_bytes(), escaped(secret).as_bytes());
        let mut answer = post(&[], Some(header)).await?;
        if !answer.status().is_success() {
            answer = post(&[("client_id", id), ("client_secret", secret)], None).await?;
        }
        if !answer.status().is_success() {
            let status = answer.status();
            return Err(format!(
                "the issuer answered {status} to its refresh-token; sign in again"
            )
            .into());
        }
        let field = |name| answer.body()[name].as_str().filter(|it| !it.is_empty());
        let id =
            field("id_token").ok_or("the issuer gave no id_token; ask for the scope openid")?;
        Ok(Tokens {
            id: id.into(),
            refresh: field("refresh_token").unwrap_or(refresh_token).into(),
        })
    }

    async fn token_endpoint(&self) -> Result<String, BoxError> {
        let issuer = get(&self.settings, "idp-issuer-url").trim_end_matches('/');
        let mut url = url::Url::parse(&format!("{issuer}/.well-known/openid-configuration"))?;
        for _ in 0..MAX_REDIRECTS {
            let answer = self.send(url.as_str(), Request::default()).await?;
            match (answer.status(), answer.headers().get(LOCATION)) {
                (StatusCode::OK, _) => {
                    let endpoint = answer.body()["token_endpoint"].as_str();
                    return Ok(endpoint.ok_or("the issuer names no token_endpoint")?.into());
                }
                (status, Some(to)) if status.is_redirection() => url = url.join(to.to_str()?)?,
                (status, _) => Err(format!("the issuer's discovery answered {status}"))?,
            }
        }
        Err("the issuer's discovery redirects without end".into())
    }

    /// The answer's body is null unless it is JSON.
    async fn send(
        &self,
        url: &str,
        mut request: Request<Full<Bytes>>,
    ) -> Result<http::Response<Value>, BoxError> {
        let server = Address::parse(url).ok_or("an address of the issuer is not a URL")?;
        *request.uri_mut() = (server.origin() + server.path_and_query()).try_into()?;
        let proxy = proxy::from_environment(&server, variable)?;
        let route = Route { server, proxy, trust: self.trust.clone(), server_name: None };
        request.headers_mut().extend(route.headers());
        let client = Client::builder(TokioExecutor::new()).build(route.dialers(None).http1);
        let (head, body) = client.request(request).await?.into_parts();
        let body = Limited::new(body, MAX_ANSWER).collect().await?.to_bytes();
        Ok(http::Response::from_parts(head, serde_json::from_slice(&body).unwrap_or_default()))
    }
}

fn end_of(token: &str) -> Result<Timestamp, &'static str> {
    let claims = || {
        let [_, claims, _] = Vec::from_iter(token.split('.')).try_into().ok()?;
        serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
    };
    let seconds = claims().ok_or("its id-token is not a JWT")?["exp"].as_f64().unwrap_or_default();
    Ok(Timestamp::from_second(seconds.max(0.0) as i64).unwrap_or(Timestamp::MAX) - MARGIN)
}
