//! Meters that answer HTTP with JSON. Only the address that the user gave is ever asked: there is no discovery, no
//! proxy and no redirect.

pub(super) mod plugs;
pub(super) mod redfish;

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use serde_json::Value;
use ureq::http::Uri;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::request::Credentials;
use crate::{Fault, MeterError, SensorRequest};

const LONGEST_ANSWER: u64 = 4 << 20;
const REFUSED: &str = "it refused the credentials";

struct Client {
    agent: ureq::Agent,
    /// The scheme and the host.
    origin: String,
    timeout: Duration,
    credentials: Option<Credentials>,
    scheme: Scheme,
    /// What to try if it cannot be read at all.
    help: String,
}

/// How the device has asked to be authenticated to.
enum Scheme {
    None,
    Basic,
    Digest(Box<digest_auth::WwwAuthenticateHeader>),
}

impl Client {
    /// `protocol` is for an address that names none.
    fn new(request: &SensorRequest, protocol: &str, timeout: Duration) -> Result<Self, MeterError> {
        let target = request.target.as_deref().unwrap_or_default();
        if target.contains('@') {
            return Err(MeterError::failed(
                "a meter's address must not hold credentials",
                request.credentials_help(),
            ));
        }
        let uri = if target.contains("://") {
            target.parse()
        } else {
            format!("{protocol}://{target}").parse::<Uri>()
        };
        let origin = uri.ok().and_then(|uri| match (uri.scheme_str()?, uri.authority()?) {
            (protocol @ ("http" | "https"), host) => Some(format!("{protocol}://{host}")),
            _ => None,
        });
        let origin = origin.ok_or_else(|| {
            MeterError::failed("a meter's address is not one", "write HOST, HOST:PORT or https://HOST")
        })?;
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let agent = config.timeout_global(Some(timeout)).tls_config(tls(request)?).build().into();
        let help = format!(
            "check the address. For a password, {}. For a certificate of its own, give ca=FILE, or insecure to trust any",
            request.credentials_help()
        );
        Ok(Self { agent, origin, timeout, credentials: request.credentials()?, scheme: Scheme::None, help })
    }

    fn unusable(&self, fault: &Fault) -> MeterError {
        MeterError::failed(format!("{}: {fault}", self.origin), &self.help)
    }

    /// `Null` if there is no such resource. A message never holds the path, which may hold a password.
    fn get(&mut self, path: &str) -> Result<Value, Fault> {
        let unreadable = |why: &str| Fault::Unreadable(why.to_owned());
        if !path.starts_with('/') {
            return Err(unreadable("it links to another address"));
        }
        for is_retry in [false, true] {
            let mut request =
                self.agent.get(format!("{}{path}", self.origin)).header("Accept", "application/json");
            if let Some(authorization) = self.authorization(path) {
                request = request.header("Authorization", authorization);
            }
            let mut response = request.call().map_err(|error| self.fault(error))?;
            let challenge = response
                .headers()
                .get("WWW-Authenticate")
                .and_then(|it| it.to_str().ok())
                .map(digest_auth::parse);
            let body = response
                .body_mut()
                .with_config()
                .limit(LONGEST_ANSWER)
                .read_to_vec()
                .map_err(|error| self.fault(error))?;
            match response.status().as_u16() {
                200 => {
                    return serde_json::from_slice(&body).map_err(|_| unreadable("its answer is not JSON"));
                }
                404 => return Ok(Value::Null),
                401 if self.credentials.is_none() => return Err(unreadable("it asks for credentials")),
                401 if !is_retry => {
                    self.scheme = challenge
                        .and_then(Result::ok)
                        .map_or(Scheme::Basic, |it| Scheme::Digest(Box::new(it)))
                }
                401 | 403 => break,
                status => return Err(unreadable(&format!("it answered with HTTP status {status}"))),
            }
        }
        Err(unreadable(REFUSED))
    }

    fn authorization(&mut self, path: &str) -> Option<String> {
        let Credentials { user, password } = self.credentials.as_ref()?;
        let user = user.as_deref().unwrap_or("admin");
        match &mut self.scheme {
            Scheme::None => None,
            Scheme::Basic => Some(format!(
                "Basic {}",
                base64::prelude::BASE64_STANDARD.encode(format!("{user}:{password}"))
            )),
            Scheme::Digest(prompt) => Some(
                prompt.respond(&digest_auth::AuthContext::new(user, password, path)).ok()?.to_header_string(),
            ),
        }
    }

    fn fault(&self, error: ureq::Error) -> Fault {
        match error {
            ureq::Error::Timeout(_) => Fault::Silent(self.timeout),
            ureq::Error::BadUri(_) => Fault::Unreadable("it links to what is no address".to_owned()),
            ureq::Error::Io(cause) => Fault::Unreadable(cause.to_string()),
            other => Fault::Unreadable(other.to_string()),
        }
    }
}

#[allow(
    deprecated,
    reason = "its successor adds post-quantum ciphers, which no meter has, and minutes to the build"
)]
fn tls(request: &SensorRequest) -> Result<TlsConfig, MeterError> {
    let config = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let Some(path) = &request.ca else { return Ok(config.disable_verification(request.insecure).build()) };
    let pem = std::fs::read(path).unwrap_or_default();
    let certificates: Vec<_> = parse_pem(&pem)
        .map_while(Result::ok)
        .filter_map(|item| if let PemItem::Certificate(it) = item { Some(it) } else { None })
        .collect();
    if certificates.is_empty() {
        return Err(MeterError::failed(
            format!("cannot read a certificate in {}", path.display()),
            "give that of the meter's authority, as PEM",
        ));
    }
    Ok(config.root_certs(RootCerts::new_with_certs(&certificates)).build())
}

fn watts(value: Option<&Value>) -> Result<f64, Fault> {
    value.and_then(Value::as_f64).ok_or_else(|| Fault::Unreadable("its answer has no power in it".to_owned()))
}
