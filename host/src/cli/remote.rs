//! Asking a running host, for `berth status` and `berth why`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use berth_model::text::{chain, printable};
use berth_system::tls::Trust;
use bytes::Bytes;
use http::{Request, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

use crate::fetch::{self, Client};
use crate::server::api::Refusal;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 256 << 20;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The host's status port, as given to its --listen
    #[arg(long, env = "BERTH_URL", default_value = "http://127.0.0.1:8081", value_parser = parse_url)]
    pub url: Url,

    /// The format of the output
    #[arg(short, long, value_enum, default_value_t = Format::Text, value_name = "FORMAT")]
    pub output: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "no host answers at {url}: {cause}. Give its address with --url; for one in a cluster, \
         first run `kubectl port-forward POD 8081`"
    )]
    NoAnswer { url: Url, cause: String },
    #[error("{url} does not answer as a Berth host does ({cause}); --url takes its --listen port")]
    Foreign { url: Url, cause: String },
    #[error("the host at {0} is too busy to answer; try again")]
    Busy(Url),
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Client(#[from] fetch::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Remote {
    base: Url,
    client: Client,
}

impl Remote {
    pub fn new(base: Url) -> Result<Self, Error> {
        Ok(Self { base, client: Client::new(&Trust::default(), TIMEOUT, MAX_ANSWER_BYTES)? })
    }

    /// Reads the JSON at `path` under `/v1`.
    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<T, Error> {
        let cause = StatusCode::NOT_FOUND.to_string();
        self.find(path, query)
            .await?
            .ok_or_else(|| Error::Foreign { url: self.base.clone(), cause })
    }

    /// As [`Self::get`], for a route that an older host lacks.
    pub async fn find<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Option<T>, Error> {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP URL").pop_if_empty().push("v1").extend(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let foreign = |cause: String| Error::Foreign { url: self.base.clone(), cause };
        let request = Request::get(url.as_str()).body(Bytes::new());
        let answer = self.client.send(request.map_err(|it| foreign(it.to_string()))?).await;
        let answer = answer.map_err(|error| {
            // The last cause is the telling one, such as "Connection refused".
            let causes =
                std::iter::successors(Some(&*error as &dyn std::error::Error), |it| (*it).source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            Error::NoAnswer { url: self.base.clone(), cause }
        })?;
        match answer.status() {
            StatusCode::OK => serde_json::from_slice(answer.body())
                .map(Some)
                .map_err(|it| foreign(it.to_string())),
            StatusCode::SERVICE_UNAVAILABLE => Err(Error::Busy(self.base.clone())),
            StatusCode::NOT_FOUND
                if let Ok(Refusal { message }) = serde_json::from_slice(answer.body())
                    && path.len() > 1 =>
            {
                Err(Error::NotFound(message))
            }
            StatusCode::NOT_FOUND => Ok(None),
            status => Err(foreign(status.to_string())),
        }
    }
}

/// Runs a command to its end. A reader that has seen enough, such as `head`, is no error.
pub fn run(command: impl Future<Output = Result<(), Error>>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Error::Io).and_then(|runtime| runtime.block_on(command)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            report(&error);
            ExitCode::FAILURE
        }
    }
}

pub fn report(error: &Error) {
    eprintln!("error: {}", printable(&chain(error)));
}

pub fn print(text: &str) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}

/// Also takes what `--listen` does: `HOST:PORT` or `:PORT`.
fn parse_url(text: &str) -> Result<Url, String> {
    let whole = match text {
        _ if text.contains("://") => text.to_owned(),
        _ if text.starts_with(':') => format!("http://127.0.0.1{text}"),
        _ => format!("http://{text}"),
    };
    let url =
        Url::parse(&whole).map_err(|it| format!("{it}; give one like http://127.0.0.1:8081"))?;
    match url.scheme() {
        "http" | "https" if url.username().is_empty() && url.password().is_none() => Ok(url),
        "http" | "https" => Err("the status port takes no credentials".into()),
        _ => Err("it must start with http:// or https://".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::server::examples::{Fixed, start, troubled};

    #[test]
    fn an_address_needs_no_scheme() {
        assert_eq!(parse_url("localhost:9").unwrap().as_str(), "http://localhost:9/");
        assert_eq!(parse_url(":9").unwrap().as_str(), "http://127.0.0.1:9/");
        for bad in ["", "ftp://a", "a:b", "http://user:secret@a"] {
            assert!(parse_url(bad).is_err(), "{bad}");
        }
    }

    #[tokio::test]
    async fn each_way_to_fail_has_its_own_message() {
        let (address, server) = start(Fixed(troubled())).await;
        let error = async |base: &str, path: &[&str]| {
            let remote = Remote::new(parse_url(&format!("{address}{base}")).unwrap()).unwrap();
            remote.get::<Value>(path, &[]).await.unwrap_err().to_string()
        };
        assert!(error("", &["plugins", "a/b?"]).await.starts_with("no plugin is named \"a/b?\""));
        assert!(error("/other", &["host"]).await.contains("as a Berth host does (404 Not Found)"));
        server.abort();
        server.await.unwrap_err();
        let message = error("", &["host"]).await;
        assert!(
            message.starts_with("no host answers at") && message.contains("refused"),
            "{message}"
        );
    }
}
