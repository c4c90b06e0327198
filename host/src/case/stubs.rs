//! What a case has in place of outside services.

use std::collections::BTreeMap;

use berth_model::call::CallError;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::Error;
use super::expect::{Content, Sent};
use super::format::use_once;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stub {
    /// `METHOD URL`. A final `*` stands for any rest.
    pub request: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unreachable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<u32>,
}

pub struct Stubs {
    grants_all: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    stubs: Vec<Stub>,
    sent: Vec<Sent>,
    /// Each is `METHOD URL`.
    unmatched: Vec<String>,
}

/// The headers and the bytes of a message in a case. A body that is no string is JSON.
pub fn message(
    headers: &BTreeMap<String, String>,
    body: Option<&Value>,
) -> Result<(HeaderMap, Vec<u8>), Error> {
    let header = |(name, value): (&String, &String)| {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        header.ok_or_else(|| Error::at(format!("headers.{name}"), "this is not a valid header"))
    };
    let mut headers: HeaderMap = headers.iter().map(header).collect::<Result<_, _>>()?;
    let body = match body {
        None => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(json) => {
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            json.to_string()
        }
    };
    Ok((headers, body.into_bytes()))
}

impl Stub {
    pub fn check(&self) -> Result<(), Error> {
        let form = "expected a method and a URL, such as GET https://example.com/path";
        self.pattern().ok_or_else(|| Error::at("request", form))?;
        if self.unreachable && (self.status.is_some() || self.body.is_some()) {
            return Err(Error::at("unreachable", "it then gives no status and no body"));
        }
        self.response().map(drop)
    }

    /// The method, the URL, and whether more may follow that.
    fn pattern(&self) -> Option<(Method, Url, bool)> {
        let (method, url) = self.request.trim().split_once(' ')?;
        let is_prefix = url.ends_with('*');
        let url = Url::parse(url.trim_end_matches('*')).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"))?;
        Some((method.to_ascii_uppercase().parse().ok()?, url, is_prefix))
    }

    fn matches(&self, method: &Method, url: &Url) -> bool {
        self.pattern().is_some_and(|(its_method, its_url, is_prefix)| {
            let rest = url.as_str().strip_prefix(its_url.as_str());
            its_method == method && rest.is_some_and(|rest| is_prefix || rest.is_empty())
        })
    }

    fn response(&self) -> Result<Response<Bytes>, Error> {
        let (headers, body) = message(&self.headers, self.body.as_ref())?;
        let status = Some(self.status.unwrap_or(200)).filter(|it| (200..600).contains(it));
        let status = status.and_then(|status| status.try_into().ok());
        let mut response = Response::new(body.into());
        *response.status_mut() =
            status.ok_or_else(|| Error::at("status", "expected 200 to 599"))?;
        *response.headers_mut() = headers;
        Ok(response)
    }
}

impl Stubs {
    pub fn new(grants_all: bool) -> Self {
        Self { grants_all, state: Mutex::default() }
    }

    pub fn set(&self, stubs: &[Stub]) {
        self.state.lock().stubs = stubs.to_vec();
    }

    /// The requests that a stub has answered since the last time.
    pub fn take_sent(&self) -> Vec<Sent> {
        std::mem::take(&mut self.state.lock().sent)
    }

    /// A message for the first request since the last time that none has.
    pub fn take_unmatched(&self) -> Option<String> {
        std::mem::take(&mut self.state.lock().unmatched).first().map(|request| no_stub(request))
    }
}

fn no_stub(request: &str) -> String {
    format!("no stub matches {request}; add one under `http`")
}

impl berth_capabilities::Stubs for Stubs {
    fn grants_all(&self) -> bool {
        self.grants_all
    }

    fn answer(&self, url: &Url, request: Request<Bytes>) -> Result<Response<Bytes>, CallError> {
        let (state, line) = (&mut *self.state.lock(), format!("{} {url}", request.method()));
        let mut fitting = state.stubs.iter_mut().filter(|it| it.matches(request.method(), url));
        let Some(stub) = fitting.find_map(|stub| use_once(&mut stub.times).then_some(stub)) else {
            let refusal = CallError::not_granted(no_stub(&line));
            state.unmatched.push(line);
            return Err(refusal);
        };
        let Content { headers, body } = Content::of(request.headers(), request.body());
        state.sent.push(Sent { request: line, headers, body });
        let origin = url.origin().ascii_serialization();
        match stub.unreachable {
            true => Err(CallError::unreachable(format!("{origin}: cannot connect"))),
            false => stub.response().map_err(CallError::bad_request),
        }
    }
}

#[cfg(test)]
mod tests {
    use berth_capabilities::Stubs as _;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_stub_that_fits_and_is_not_used_up_answers() {
        let (stubs, given) = (
            Stubs::new(true),
            json!([
                {"request": "get https://A.example:443/x", "status": 503, "times": 1},
                {"request": "GET https://a.example/x*", "status": 204},
                {"request": "GET https://b.example*"},
            ]),
        );
        stubs.set(&Vec::<Stub>::deserialize(given).unwrap());
        let get = |url: &str| {
            let response = stubs.answer(&url.parse().unwrap(), Request::default());
            response.ok().map(|response| response.status().as_u16())
        };
        let urls = ["a.example/xy", "a.example/x", "a.example/x", "b.example/?q", "b.example.org"];
        let statuses = urls.map(|url| get(&format!("https://{url}")));
        assert_eq!(statuses, [Some(204), Some(503), Some(204), Some(200), None]);
        assert_eq!(stubs.take_sent().len(), 4);
        assert!(stubs.take_unmatched().unwrap().contains("GET https://b.example.org/;"));
    }
}
