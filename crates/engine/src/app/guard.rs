//! Who may use the server. Any web page can make the user's browser send requests to loopback, so listening there
//! is not enough.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::refusal::Refusal;

const PROTECTIONS: [(HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
];

pub struct Guard {
    pub token: String,
    /// The host names that are accepted besides `localhost` and numeric addresses.
    names: Vec<String>,
}

impl Guard {
    pub fn new(names: Vec<String>) -> Result<Self, getrandom::Error> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret)?;
        Ok(Self { token: format!("{:032x}", u128::from_ne_bytes(secret)), names })
    }

    fn check(&self, request: &Request) -> Result<(), Refusal> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header(header::HOST).unwrap_or_default();
        if !self.knows(host) {
            return Err(Refusal::forbidden("This host name is not allowed; `kernsmith serve --allow-host` adds one."));
        }
        let is_ours = |origin: &str| origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(host));
        if header(header::ORIGIN).is_some_and(|origin| !is_ours(origin)) {
            return Err(Refusal::forbidden("Requests from other sites are refused."));
        }
        let in_address = || request.uri().query()?.split('&').find_map(|pair| pair.strip_prefix("token="));
        let token = match request.uri().path() {
            "/" => in_address(),
            _ => header(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")),
        };
        if !token.is_some_and(|token| equal_in_constant_time(token, &self.token)) {
            return Err(Refusal::forbidden("Open the address that `kernsmith serve` printed, with its token."));
        }
        Ok(())
    }

    /// Another site can point a name of its own at this server, but not a number. The port is free, for tunnels.
    fn knows(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        let mut names = self.names.iter().map(String::as_str).chain(["localhost"]);
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || names.any(|known| known.eq_ignore_ascii_case(name))
    }
}

fn equal_in_constant_time(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).fold(0, |differences, (a, b)| differences | (a ^ b)) == 0
}

pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    response.headers_mut().extend(PROTECTIONS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
