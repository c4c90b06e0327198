//! Asks the API server who a caller is, and whether they may use a path.

use std::sync::Arc;
use std::time::Duration;

use berth_kube::cluster::{Cluster, Request};
use berth_runtime::User;
use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderMap, Method};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use super::memo::Memo;
use super::rejection::Rejection;

const TOKEN_REVIEWS: &str = "/apis/authentication.k8s.io/v1/tokenreviews";
const ACCESS_REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
const TIMEOUT: Duration = Duration::from_secs(10);
/// Of each of the two kinds, so that made-up tokens hold up no known caller.
const REVIEWS_IN_FLIGHT: usize = 64;

pub struct Access {
    cluster: Arc<Cluster>,
    identities: Memo<Arc<Identity>, Rejection>,
    permissions: Memo<(), Rejection>,
    token_reviews: Semaphore,
    access_reviews: Semaphore,
}

#[derive(Default, Deserialize)]
pub struct Identity {
    #[serde(flatten)]
    pub user: User,
    /// An authoriser may go by it, as by a token's scopes.
    extra: Option<Value>,
}

#[derive(Deserialize)]
struct Review<T> {
    status: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenStatus {
    authenticated: bool,
    user: Identity,
}

#[derive(Deserialize)]
struct AccessStatus {
    allowed: bool,
}

impl Access {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            identities: Memo::new(),
            permissions: Memo::new(),
            token_reviews: Semaphore::new(REVIEWS_IN_FLIGHT),
            access_reviews: Semaphore::new(REVIEWS_IN_FLIGHT),
        }
    }

    /// The caller, if their token may use the request's path and method.
    pub async fn check(&self, request: &Parts) -> Result<Arc<Identity>, Rejection> {
        let token = bearer(&request.headers).ok_or(Rejection::Unauthenticated)?;
        let key = Sha256::digest(token);
        let identity = self.identities.get(key.into(), self.authenticate(token)).await?;
        let identity = identity.ok_or(Rejection::Unauthenticated)?;

        let (verb, path) = (request.method.as_str().to_ascii_lowercase(), request.uri.path());
        let key = Sha256::new_with_prefix(key).chain_update(&verb).chain_update(path).finalize();
        match self.permissions.get(key.into(), self.authorise(&identity, &verb, path)).await? {
            Some(()) => Ok(identity),
            None => Err(Rejection::Forbidden { user: identity.user.name.clone(), verb }),
        }
    }

    async fn authenticate(&self, token: &str) -> Result<Option<Arc<Identity>>, Rejection> {
        let status: TokenStatus =
            self.review(&self.token_reviews, TOKEN_REVIEWS, json!({"token": token})).await?;
        Ok(status.authenticated.then(|| Arc::new(status.user)))
    }

    async fn authorise(
        &self,
        Identity { user, extra }: &Identity,
        verb: &str,
        path: &str,
    ) -> Result<Option<()>, Rejection> {
        let spec = json!({
            "user": user.name, "uid": user.uid, "groups": user.groups, "extra": extra,
            "nonResourceAttributes": {"path": path, "verb": verb},
        });
        let status: AccessStatus = self.review(&self.access_reviews, ACCESS_REVIEWS, spec).await?;
        Ok(status.allowed.then_some(()))
    }

    async fn review<T: DeserializeOwned>(
        &self,
        in_flight: &Semaphore,
        path: &str,
        spec: Value,
    ) -> Result<T, Rejection> {
        let _turn = in_flight.try_acquire().map_err(|_| Rejection::Overloaded)?;
        let request = Request::new(Method::POST, path.into()).json(&json!({"spec": spec}));
        // Boxed, so that a request whose answer is remembered does not carry its state.
        match Box::pin(self.cluster.fetch(&request.timeout(TIMEOUT))).await {
            Ok(Review { status }) => Ok(status),
            Err(failure) => Err(Rejection::Unreviewed(failure.message)),
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}
