//! An HTTP gateway that deploys functions, finds their endpoints and invokes them.

mod endpoints;
mod function;

use std::net::SocketAddr;
use std::time::Duration;

use berth_sdk::http::{Call, Request, Response};
use berth_sdk::prelude::*;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use serde::Deserialize;

use endpoints::EndpointSlice;
use function::{Function, LABEL, Summary};

/// Less than a call's default limit, so that a slow function gives a 502 and not a failed call.
const INVOKE_TIMEOUT: Duration = Duration::from_secs(25);

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Gateway {
    namespace: String,
}

impl Default for Gateway {
    fn default() -> Self {
        Self { namespace: "default".into() }
    }
}

plugin!(describe);

fn describe() -> Result<Plugin> {
    let gateway: Gateway = config()?;
    let namespace = &gateway.namespace;
    let slices = Watch::of::<EndpointSlice>().index_label("service", "kubernetes.io/service-name");
    let manage = |access: Access| access.namespace(namespace).apply().delete().live_get();
    Ok(Plugin::new()
        .version(env!("CARGO_PKG_VERSION"))
        .description(env!("CARGO_PKG_DESCRIPTION"))
        .watch(Watch::of::<Deployment>().namespace(namespace).labels(LABEL))
        .watch(Watch::of::<Meta<Service>>().namespace(namespace))
        .watch(slices.namespace(namespace))
        .access(manage(Access::to::<Deployment>()))
        .access(manage(Access::to::<Service>()))
        .handler(move |request| gateway.route(&request).or_else(explain)))
}

impl Gateway {
    fn route(&self, request: &Request) -> Result<Response> {
        let not_allowed = |allow| Ok(problem(405, "wrong method")?.with_header("allow", allow));
        match (request.method.as_str(), request.segments().as_slice()) {
            (_, [name, ..]) if !function::is_name(name) => {
                problem(400, "a name is at most 63 of a-z, 0-9 and -, and starts with a letter")
            }
            ("GET", []) => self.list(),
            ("GET", [name]) => self.get(name),
            ("PUT", [name]) => self.put(name, request),
            ("DELETE", [name]) => self.delete(name),
            ("POST", [name, "invoke"]) => self.invoke(name, request),
            (_, []) => not_allowed("GET"),
            (_, [_]) => not_allowed("GET, PUT, DELETE"),
            (_, [_, "invoke"]) => not_allowed("POST"),
            _ => problem(404, "no such path"),
        }
    }

    fn list(&self) -> Result<Response> {
        let deployments = Cache::<function::Deployed>::of_kind(&Deployment::kind()).list();
        let summaries = deployments.skip_undecodable().map(|deployed| deployed.map(Summary::from));
        Response::json(200, &json!({"functions": summaries.collect::<Result<Vec<_>>>()?}))
    }

    fn get(&self, name: &str) -> Result<Response> {
        match self.endpoints(name)? {
            Some(endpoints) => Response::json(200, &json!({"endpoints": endpoints})),
            None => problem(404, "no such function"),
        }
    }

    fn put(&self, name: &str, request: &Request) -> Result<Response> {
        let function = match request.decode().and_then(Function::checked) {
            Ok(function) => function,
            Err(error) => return problem(400, &error.to_string()),
        };
        let (deployment, service) = (self.live::<Deployment>(name)?, self.live::<Service>(name)?);
        if deployment.iter().chain(&service).any(|object| object.label(LABEL).is_none()) {
            return problem(409, "a Deployment or Service that is not a function has this name");
        }
        self.api::<Deployment>().apply(&function.deployment(name))?;
        self.api::<Service>().apply(&function.service(name))?;
        Response::json(if deployment.is_some() { 200 } else { 201 }, &json!({"name": name}))
    }

    fn delete(&self, name: &str) -> Result<Response> {
        // The Service goes first, so that no call is sent to Pods that are stopping.
        match (self.delete_own::<Service>(name)?, self.delete_own::<Deployment>(name)?) {
            (false, false) => problem(404, "no such function"),
            _ => Ok(Response::new(204)),
        }
    }

    fn invoke(&self, name: &str, request: &Request) -> Result<Response> {
        let Some(endpoints) = self.endpoints(name)? else {
            return problem(404, "no such function");
        };
        let Some(endpoint) = endpoints::any(&endpoints) else {
            return Ok(problem(503, "no endpoint is ready")?.with_header("retry-after", "1"));
        };
        let mut url = format!("http://{endpoint}/");
        if let Some(query) = request.query.as_deref().filter(|query| !query.is_empty()) {
            url = format!("{url}?{query}");
        }
        let mut call = Call::post(url).body(request.body.as_slice()).timeout(INVOKE_TIMEOUT);
        for name in ["content-type", "content-encoding", "accept"] {
            if let Some(value) = request.header(name) {
                call = call.header(name, value);
            }
        }
        match call.send() {
            Ok(mut response) => {
                // A function must not set cookies or the like for the whole gateway.
                response.headers.retain(|(name, _)| {
                    matches!(name.as_str(), "content-type" | "content-encoding" | "retry-after")
                });
                Ok(response)
            }
            Err(error) => {
                warn!("cannot invoke {name} at {endpoint}: {error}");
                problem(502, "the function could not be reached")
            }
        }
    }

    /// `None` if there is no such Service.
    fn endpoints(&self, name: &str) -> Result<Option<Vec<SocketAddr>>> {
        // The cache may not have caught up with a PUT, and "not found" must never be untrue.
        let cached = cache::<Service>().namespace(&self.namespace).get_raw(name)?;
        if cached.is_none() && self.live::<Service>(name)?.is_none() {
            return Ok(None);
        }
        let slices = cache::<EndpointSlice>().namespace(&self.namespace).by_index("service", name);
        endpoints::ready(slices.skip_undecodable()).map(Some)
    }

    /// Whether the function had such an object.
    fn delete_own<K: Resource>(&self, name: &str) -> Result<bool> {
        match self.live::<K>(name)?.filter(|object| object.label(LABEL).is_some()) {
            Some(object) => self.api::<K>().if_uid(object.uid).delete(name).map(|()| true),
            None => Ok(false),
        }
    }

    fn live<K: Resource>(&self, name: &str) -> Result<Option<Metadata>> {
        let objects = Api::<Meta<()>>::of_kind(&K::kind()).namespace(&self.namespace);
        Ok(objects.live_get(name)?.as_deref().cloned())
    }

    fn api<K: Resource>(&self) -> Api<K> {
        api().namespace(&self.namespace)
    }
}

/// Passes on the errors that the caller can act on. The rest are logged, and become a bare 500.
fn explain(error: Error) -> Result<Response> {
    match error.code() {
        Some(code @ (409 | 422)) => problem(code, &error.to_string()),
        Some(429 | 502..=504) => {
            warn!("the API server did not answer: {error}");
            Ok(problem(503, "the cluster is not available")?.with_header("retry-after", "1"))
        }
        _ => Err(error),
    }
}

fn problem(status: u16, message: &str) -> Result<Response> {
    Response::json(status, &json!({"error": message}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_requests_are_refused_before_the_cluster_is_asked() {
        for (method, path, body, status) in [
            ("GET", "/..", "", 400),
            ("DELETE", "/a%2Fb", "", 400),
            ("POST", "/Upper/invoke", "", 400),
            ("PUT", "/echo", "{", 400),
            ("PUT", "/echo", r#"{"image": "a", "prot": 1}"#, 400),
            ("POST", "/", "", 405),
            ("GET", "/echo/invoke", "", 405),
            ("GET", "/echo/other", "", 404),
        ] {
            let mut request = Request::default();
            (request.method, request.path, request.body) =
                (method.into(), path.into(), body.into());
            let response = Gateway::default().route(&request).unwrap();
            assert_eq!(response.status, status, "{method} {path} {body}");
        }
    }
}
