//! Who a kubeconfig's user is: a token, a password or a certificate, or what issues them.

mod credential;
mod helper;
mod issued;
mod oidc;
mod write_back;

use std::sync::Arc;

use parking_lot::Mutex;

pub use self::credential::Credential;
use self::credential::bearer;
use self::helper::Helper;
use self::issued::{Issued, Issuer};
use self::oidc::Provider;
use crate::Error;
use crate::address::basic;
use crate::file::Entry;
use crate::schema::{Cluster, User};
use crate::tls::Identity;

pub enum Auth {
    Fixed(Arc<Credential>),
    Issued(Arc<Issued<Method>>),
}

impl Default for Auth {
    fn default() -> Self {
        Self::Fixed(Arc::default())
    }
}

#[derive(PartialEq)]
pub enum Method {
    Helper(Helper),
    Oidc(Provider),
}

impl Issuer for Method {
    async fn issue(&self) -> Result<Credential, Error> {
        match self {
            Self::Helper(helper) => helper.run().await,
            Self::Oidc(provider) => provider.credential().await,
        }
    }
}

/// Keeps what was issued while the kubeconfig, read again, asks for it in the same way.
#[derive(Default)]
pub struct Issuers(Mutex<Option<Arc<Issued<Method>>>>);

impl Issuers {
    fn of(&self, method: Method) -> Auth {
        let mut last = self.0.lock();
        last.take_if(|last| *last.issuer != method);
        Auth::Issued(last.get_or_insert_with(|| Issued::new(method)).clone())
    }
}

/// A user whose fields agree with each other.
pub struct Offered<'a> {
    user: &'a Entry<'a, User>,
    /// The certificate and the key, each with the field that gave it.
    pair: Option<[(String, Vec<u8>); 2]>,
}

impl Auth {
    /// What kubectl checks even if the server is not one that it sends credentials to.
    pub fn check<'a>(user: &'a Entry<'a, User>) -> Result<Offered<'a>, Error> {
        let User {
            client_certificate, client_certificate_data, client_key, client_key_data, ..
        } = &**user;
        let has_basic = !user.username.is_empty() || !user.password.is_empty();
        if has_basic && !user.token.is_empty() {
            return Err(user.fault("token", "a username or password is set too; remove one"));
        }
        if let Some(exec) = &user.exec {
            if user.auth_provider.is_some() {
                return Err(user.fault("exec", "auth-provider is set too; remove one"));
            }
            Helper::check(user, exec)?;
        }
        let certificate =
            user.file_or_data("client-certificate", client_certificate, client_certificate_data)?;
        let Some(certificate) = certificate else { return Ok(Offered { user, pair: None }) };
        let key = user.file_or_data("client-key", client_key, client_key_data)?;
        let message = "it needs a client-key or client-key-data";
        let key = key.ok_or_else(|| user.fault(&certificate.0, message))?;
        Ok(Offered { user, pair: Some([certificate, key]) })
    }

    pub async fn credential(&self) -> Result<Arc<Credential>, Error> {
        match self {
            Self::Fixed(credential) => Ok(credential.clone()),
            Self::Issued(issued) => issued.credential().await,
        }
    }

    pub async fn replace(&self, refused: &Arc<Credential>) -> Result<(), Error> {
        match self {
            Self::Fixed(_) => Ok(()),
            Self::Issued(issued) => issued.replace(refused).await,
        }
    }
}

impl Offered<'_> {
    pub fn is_any(&self) -> bool {
        let User { token, token_file, username, exec, auth_provider, .. } = &**self.user;
        [token, token_file, username].iter().any(|it| !it.is_empty())
            || self.pair.is_some()
            || exec.is_some()
            || auth_provider.is_some()
    }

    /// What the kubeconfig itself holds comes before a helper, which is then never run.
    pub fn load(
        self,
        cluster: &Cluster,
        authorities: &[u8],
        issuers: &Issuers,
    ) -> Result<Auth, Error> {
        let user = self.user;
        let identity = self.pair.map(|[(certificate_field, certificate), (key_field, key)]| {
            let chain = Identity::chain(&certificate);
            let chain = chain.map_err(|cause| user.fault(&certificate_field, cause))?;
            Identity::new(chain, &key).map_err(|cause| user.fault(&key_field, cause))
        });
        let identity = identity.transpose()?;
        let authorization = match (token(user)?, user.username.is_empty()) {
            (token, true) => token,
            (None, false) => Some(basic(user.username.as_bytes(), user.password.as_bytes())),
            (Some(_), false) => Err(user.fault("tokenFile", "a username is set too; remove one"))?,
        };
        let helper = user.exec.as_ref().map(|exec| Helper::new(user, exec, cluster, authorities));
        let provider = user.auth_provider.as_ref();
        let provider = provider.map(|provider| Provider::new(user, provider, identity.clone()));
        Ok(match (&authorization, helper.transpose()?, provider.transpose()?) {
            (None, Some(helper), _) if identity.is_none() => issuers.of(Method::Helper(helper)),
            (None, _, Some(provider)) => issuers.of(Method::Oidc(provider)),
            _ => Auth::Fixed(Arc::new(Credential { authorization, identity, expires: None })),
        })
    }
}

/// The file's token comes first, unless there is none in it.
fn token(user: &Entry<User>) -> Result<Option<http::HeaderValue>, Error> {
    let of_file = (!user.token_file.is_empty()).then(|| {
        let bytes = user.read("tokenFile", &user.token_file)?;
        let text = berth_model::file::decode(&user.resolve(&user.token_file), &bytes);
        match text.map_err(|error| user.fault("tokenFile", error))?.trim() {
            "" => Err(user.fault("tokenFile", "the file is empty")),
            token => Ok(token.to_owned()),
        }
    });
    let (field, token) = match (of_file, user.token.trim()) {
        (None, "") => return Ok(None),
        (Some(Err(error)), "") => return Err(error),
        (Some(Ok(token)), _) => ("tokenFile", token),
        (_, token) => ("token", token.into()),
    };
    bearer(&token).map(Some).map_err(|cause| user.fault(field, cause))
}
