//! How to talk to a collector, as the `OTEL_EXPORTER_OTLP_` variables say.

use crate::export::otlp::variables::{parse_pairs, text};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use std::time::Duration;
use ureq::http::{HeaderName, HeaderValue};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

const USUAL_TIMEOUT: Duration = Duration::from_secs(10);
/// It stands for none, too.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Settings {
    pub as_json: bool,
    pub gzip: bool,
    /// For one request, with all its tries.
    pub timeout: Duration,
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

/// The name and the value of the one for traces, or else of the general one.
pub fn exporter_variable(ending: &str) -> Option<(String, String)> {
    let names = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{ending}"));
    names.into_iter().find_map(|name| text(&name).map(|value| (name, value)))
}

fn parsed<T>(ending: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    exporter_variable(ending)
        .map(|(name, value)| parse(&value).map_err(|why| format!("{name}: {why}")))
        .transpose()
}

impl Settings {
    pub fn from_environment() -> Result<Self, String> {
        let as_json = parsed("PROTOCOL", |protocol| match &*protocol.to_ascii_lowercase() {
            "http/json" => Ok(true),
            // Then the endpoint is perfmark's own, and the variable is meant for another exporter.
            "http/protobuf" | "grpc" => Ok(false),
            _ => Err("write http/protobuf or http/json".into()),
        })?;
        let gzip = parsed("COMPRESSION", |method| match &*method.to_ascii_lowercase() {
            "gzip" => Ok(true),
            "none" => Ok(false),
            _ => Err("write gzip or none".into()),
        })?;
        let timeout = parsed("TIMEOUT", |millis| match millis.parse() {
            Ok(0) => Ok(LONGEST_TIMEOUT),
            Ok(millis) => Ok(Duration::from_millis(millis).min(LONGEST_TIMEOUT)),
            Err(_) => Err("write a number of milliseconds, such as 10000".into()),
        })?;
        let headers = parsed("HEADERS", |text| parse_pairs(text)?.iter().map(header).collect())?;
        Ok(Self {
            as_json: as_json == Some(true),
            gzip: gzip == Some(true),
            timeout: timeout.unwrap_or(USUAL_TIMEOUT),
            headers: headers.unwrap_or_default(),
        })
    }
}

fn header((name, value): &(String, String)) -> Result<(HeaderName, HeaderValue), String> {
    let (Ok(name), Ok(mut value)) = (name.parse::<HeaderName>(), value.parse::<HeaderValue>()) else {
        return Err("a name or a value has a character that no header may have".into());
    };
    value.set_sensitive(true);
    Ok((name, value))
}

/// For an `https` endpoint.
pub fn tls(shows_own_certificate: bool) -> Result<TlsConfig, String> {
    let provider = CryptoProvider::get_default().ok_or(
        "for https, the program must choose its cryptography with rustls's CryptoProvider::install_default",
    )?;
    let read = |path: &str| std::fs::read(path).map_err(|cause| format!("cannot read {path}: {cause}"));
    let certificates = |path: &str| {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
        all.ok().filter(|all| !all.is_empty()).ok_or(format!("{path} has no certificate in PEM format"))
    };
    let for_ureq = |all: &[CertificateDer<'_>]| {
        Vec::from_iter(all.iter().map(|der| Certificate::from_der(der).to_owned()))
    };

    let roots =
        parsed("CERTIFICATE", certificates)?.map(|roots| RootCerts::new_with_certs(&for_ureq(&roots)));
    let own = match (parsed("CLIENT_CERTIFICATE", certificates)?, parsed("CLIENT_KEY", read)?) {
        _ if !shows_own_certificate => None,
        (None, None) => None,
        (Some(chain), Some(pem)) => {
            // ureq would panic.
            let fits = |key| CertifiedKey::from_der(chain.clone(), key, provider).is_ok();
            let key = PrivateKey::from_pem(&pem)
                .ok()
                .filter(|_| PrivateKeyDer::from_pem_slice(&pem).is_ok_and(fits));
            let key = key.ok_or(
                "OTEL_EXPORTER_OTLP_CLIENT_KEY is not the key of the client's certificate, in PEM format",
            )?;
            Some(ClientCert::new_with_certs(&for_ureq(&chain), key))
        }
        _ => {
            return Err(
                "set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY".into()
            );
        }
    };
    Ok(TlsConfig::builder().root_certs(roots.unwrap_or(RootCerts::WebPki)).client_cert(own).build())
}
