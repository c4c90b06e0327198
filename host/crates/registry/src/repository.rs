//! One repository, with one set of credentials. All that it gives has been checked against its digest.

use std::path::PathBuf;
use std::time::Duration;

use berth_model::reference::{self, Reference};
use berth_system::tls;
use futures_util::StreamExt;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError as Failure;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, RegistryOperation};

use crate::credentials::Credentials;
use crate::digest;
use crate::error::{self, Cause, Error};
use crate::layout::{self, Layer, Manifest};

/// The indexes are asked for too, so that a container image is named for what it is.
const ACCEPTED: [&str; 4] = [
    layout::MANIFEST,
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// How registries are reached.
pub struct Access {
    plain_http: Vec<String>,
    authorities: Vec<Certificate>,
}

pub struct Repository {
    /// Its own, as a client remembers credentials by registry.
    client: Client,
    reference: Reference,
    auth: RegistryAuth,
    /// For when the credentials are refused.
    remedy: String,
}

impl Access {
    pub fn new(plain_http: Vec<String>, files: &[PathBuf]) -> Result<Self, tls::Error> {
        let mut authorities = Vec::new();
        for file in files {
            let der = |it: rustls::pki_types::CertificateDer| Certificate {
                encoding: CertificateEncoding::Der,
                data: it.to_vec(),
            };
            authorities.extend(tls::certificates(file)?.into_iter().map(der));
        }
        Ok(Self { plain_http, authorities })
    }
}

impl Repository {
    pub async fn for_pulling(
        access: &Access,
        reference: &Reference,
        credentials: &Credentials,
    ) -> Result<Self, Error> {
        Self::open(access, reference, credentials.clone(), RegistryOperation::Pull).await
    }

    pub async fn for_pushing(access: &Access, reference: &Reference) -> Result<Self, Error> {
        Self::open(access, reference, Credentials::Docker, RegistryOperation::Push).await
    }

    async fn open(
        access: &Access,
        reference: &Reference,
        credentials: Credentials,
        operation: RegistryOperation,
    ) -> Result<Self, Error> {
        // The client takes no provider but the process' own.
        (*tls::provider()).clone().install_default().ok();
        let config = ClientConfig {
            protocol: ClientProtocol::HttpsExcept(access.plain_http.clone()),
            extra_root_certificates: access.authorities.clone(),
            connect_timeout: Some(CONNECT_TIMEOUT),
            // It also bounds the wait for the answer to an upload.
            read_timeout: (operation == RegistryOperation::Pull).then_some(READ_TIMEOUT),
            use_monolithic_push: true,
            user_agent: concat!("berth/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        let reference = reference.clone();
        let prepare = tokio::task::spawn_blocking(move || {
            let (auth, remedy) = (
                credentials.for_repository(&reference.registry, &reference.name())?,
                credentials.remedy(),
            );
            let client = Client::try_from(config).map_err(|failure| Error::of(failure, &remedy))?;
            Ok(Self { client, reference, auth, remedy })
        });
        let unusable = |_| {
            Cause::Refused
                .saying("TLS cannot be set up; install the system's certificate authorities")
        };
        let this: Self = prepare.await.map_err(unusable)??;
        let login = this.client.auth(&this.named("latest"), &this.auth, operation).await;
        login.map_err(|failure| this.explain(failure))?;
        Ok(this)
    }

    fn named(&self, tag_or_digest: &str) -> oci_client::Reference {
        let (Reference { registry, repository, .. }, name) =
            (self.reference.clone(), tag_or_digest.to_owned());
        match name.contains(':') {
            true => oci_client::Reference::with_digest(registry, repository, name),
            false => oci_client::Reference::with_tag(registry, repository, name),
        }
    }

    fn explain(&self, failure: Failure) -> Error {
        Error::of(failure, &self.remedy)
    }

    /// With its digest. None if the repository lacks it.
    pub async fn manifest(&self, tag_or_digest: &str) -> Result<Option<(String, Manifest)>, Error> {
        let bytes = match self
            .client
            .pull_manifest_raw(&self.named(tag_or_digest), &self.auth, &ACCEPTED)
            .await
        {
            Ok((bytes, _)) => bytes,
            Err(failure) if error::is_absent(&failure) => return Ok(None),
            Err(failure) => return Err(self.explain(failure)),
        };
        let digest = digest(&bytes);
        if tag_or_digest.contains(':') && digest != tag_or_digest {
            return Err(Error::corrupt("the manifest is not what its digest says"));
        }
        let manifest = serde_json::from_slice(&bytes)
            .map_err(|_| Error::corrupt("the answer is no OCI manifest"))?;
        Ok(Some((digest, manifest)))
    }

    /// The digests of the manifests that refer to this one.
    pub async fn referrers(&self, digest: &str) -> Result<Vec<String>, Error> {
        let index = self.client.pull_referrers(&self.named(digest), None).await;
        let entries = index.map_err(|failure| self.explain(failure))?.manifests;
        Ok(entries
            .into_iter()
            .map(|entry| entry.digest)
            .filter(|it| reference::is_digest(it))
            .collect())
    }

    /// It reads no more than the size that `layer` states, which the caller has found to be bearable.
    pub async fn blob(&self, layer: &Layer) -> Result<Vec<u8>, Error> {
        if !reference::is_digest(&layer.digest) {
            return Err(Error::corrupt("a layer's digest is not SHA-256"));
        }
        let stream =
            self.client.pull_blob_stream(&self.named("latest"), layer.digest.as_str()).await;
        let (mut stream, mut bytes) = (
            stream.map_err(|failure| self.explain(failure))?,
            Vec::with_capacity(layer.size as usize),
        );
        // Whatever ends the stream early shows in the length.
        while let Some(Ok(chunk)) = stream.next().await {
            if (bytes.len() + chunk.len()) as u64 > layer.size {
                return Err(Error::corrupt("the layer is larger than its manifest says"));
            }
            bytes.extend_from_slice(&chunk);
        }
        match bytes.len() as u64 {
            length if length < layer.size => Err(Error::corrupt(&format!(
                "the layer is cut off at {length} of {} bytes",
                layer.size
            ))),
            _ if digest(&bytes) != layer.digest => {
                Err(Error::corrupt("the layer is not what its digest says"))
            }
            _ => Ok(bytes),
        }
    }

    pub async fn push(&self, blobs: Vec<Vec<u8>>, manifest: &[u8]) -> Result<(), Error> {
        let name = self.named(self.reference.tag.as_deref().unwrap_or_default());
        for blob in blobs {
            let digest = digest(&blob);
            self.client
                .push_blob(&name, blob, &digest)
                .await
                .map_err(|failure| self.explain(failure))?;
        }
        let form = layout::MANIFEST.parse().expect("it is a valid header");
        self.client
            .push_manifest_raw(&name, manifest.to_vec(), form)
            .await
            .map(drop)
            .map_err(|failure| self.explain(failure))
    }
}
