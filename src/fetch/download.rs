//! One URL into a draft file, with retries for faults that may pass.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use fluent_uri::{Uri, UriRef};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_plan::settings::Settings;
use tempfile::NamedTempFile;
use ureq::http::{Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};

use crate::process;

const NOT_IN_ADDRESSES: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'|');
const MAX_REDIRECTS: usize = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

struct Fault {
    cause: String,
    /// `None` when trying again cannot help; otherwise the least time to wait.
    retry_after: Option<Duration>,
    /// Whether the server works, and has no such file.
    is_absence: bool,
}

impl Fault {
    fn new(cause: impl ToString, retry_after: Option<Duration>) -> Self {
        Self {
            cause: cause.to_string(),
            retry_after,
            is_absence: false,
        }
    }

    /// `asked` is the pause that the server asks for, in seconds.
    fn of_status(status: StatusCode, asked: Option<u64>) -> Self {
        let may_pass = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        Self {
            cause: format!("HTTP {status}"),
            retry_after: may_pass.then(|| Duration::from_secs(asked.unwrap_or(0))),
            // Object stores answer 403 to those who may not list them.
            is_absence: matches!(status.as_u16(), 403 | 404 | 410),
        }
    }

    fn about(self, url: &str) -> Error {
        Error::failure(format!("{}: {}", without_secrets(url), self.cause))
    }
}

type Piece = std::result::Result<Vec<u8>, Fault>;

pub fn is_local(url: &str) -> bool {
    url.starts_with("file://")
}

/// The URL without the password or token that it may carry.
pub fn without_secrets(url: &str) -> String {
    let url = url.split('?').next().unwrap_or(url);
    let Some((scheme, rest)) = url.split_once("://") else {
        return url.into();
    };
    let authority = rest.split('/').next().unwrap_or(rest);
    format!(
        "{scheme}://{}",
        &rest[authority.rfind('@').map_or(0, |at| at + 1)..]
    )
}

/// The draft lies beside `target`, and is not yet checked.
pub fn download(url: &str, target: &Path, settings: &Settings) -> Result<NamedTempFile> {
    attempt(url, target, u64::MAX, settings)?.map_err(|fault| fault.about(url))
}

/// Downloads a file of up to `limit` bytes, which may well not be there.
pub fn download_if_there(
    url: &str,
    target: &Path,
    limit: u64,
    settings: &Settings,
) -> Result<Option<NamedTempFile>> {
    match attempt(url, target, limit, settings)? {
        Err(fault) if fault.is_absence => Ok(None),
        ended => ended.map(Some).map_err(|fault| fault.about(url)),
    }
}

fn attempt(
    url: &str,
    target: &Path,
    limit: u64,
    settings: &Settings,
) -> Result<std::result::Result<NamedTempFile, Fault>> {
    let mut pause = FIRST_PAUSE;
    let mut retries = settings.download_retries;
    loop {
        process::check_signal()?;
        let mut draft = files::private_draft(target)?;
        let fault = if needs_curl(url) {
            by_curl(url, &draft, limit, settings)?
        } else {
            receive(&request(url, agent(settings)), &mut draft, limit)?
        };
        let Some(fault) = fault else {
            return Ok(Ok(draft));
        };
        drop(draft);
        let Some(asked) = fault.retry_after.filter(|_| retries > 0) else {
            return Ok(Err(fault));
        };
        let until = Instant::now() + pause.max(asked).min(LONGEST_PAUSE);
        while Instant::now() < until && process::caught_signal().is_none() {
            std::thread::sleep(process::POLL);
        }
        pause = pause.saturating_mul(2);
        retries -= 1;
    }
}

/// ureq has no FTP, which some easyconfigs still use. It also asks a proxy for a tunnel even to
/// port 80, and most proxies allow one only to port 443.
fn needs_curl(url: &str) -> bool {
    let is_proxied = |address: ureq::http::Uri| {
        ureq::Proxy::try_from_env().is_some_and(|proxy| !proxy.is_no_proxy(&address))
    };
    url.starts_with("ftp:") || (url.starts_with("http:") && url.parse().is_ok_and(is_proxied))
}

fn by_curl(
    url: &str,
    draft: &NamedTempFile,
    limit: u64,
    settings: &Settings,
) -> Result<Option<Fault>> {
    let program = Environment::of_caller().which("curl").ok_or_else(|| {
        Error::failure(format!(
            "{} needs `curl`, which is not on PATH",
            without_secrets(url)
        ))
    })?;
    let mut curl = std::process::Command::new(program);
    let seconds = settings.download_timeout.as_secs().to_string();
    // A command line is there for all users to read, and the address may hold a password.
    let mut request = tempfile::tempfile().on("write in", &std::env::temp_dir())?;
    writeln!(request, "url = {url:?}")
        .and_then(|()| request.rewind())
        .on("write in", &std::env::temp_dir())?;
    curl.args([
        "--disable",
        "--config",
        "-",
        "--silent",
        "--fail",
        "--globoff",
        "--location",
    ])
    .args(["--connect-timeout", &seconds, "--speed-time", &seconds])
    .args(["--max-filesize", &limit.min(i64::MAX as u64).to_string()])
    .args(["--write-out", "%{http_code}", "--output"])
    .arg(draft.path())
    .stdin(request);
    // curl reads this one in lower case alone.
    if std::env::var_os("http_proxy").is_none() {
        curl.envs(std::env::var_os("HTTP_PROXY").map(|proxy| ("http_proxy", proxy)));
    }
    let mut log = tempfile::tempfile().on("write in", &std::env::temp_dir())?;
    let Err(how) = process::run_on(&mut curl, &log, Default::default()) else {
        return Ok(None);
    };
    let said = log
        .rewind()
        .and_then(|()| io::read_to_string(log))
        .unwrap_or_default();
    Ok(Some(match said.parse::<StatusCode>() {
        Ok(status) if url.starts_with("http:") && !status.is_success() => {
            Fault::of_status(status, None)
        }
        _ => Fault::new(format!("curl {how}"), Some(Duration::ZERO)),
    }))
}

/// Servers put spaces into the addresses that they redirect to, which ureq would refuse.
fn follow(
    url: &str,
    agent: &ureq::Agent,
) -> std::result::Result<Response<ureq::Body>, ureq::Error> {
    let mut address = url.to_owned();
    for _ in 0..=MAX_REDIRECTS {
        let response = agent.get(&address).call()?;
        let location = response.headers().get("location");
        let Some(next) = location.filter(|_| response.status().is_redirection()) else {
            return Ok(response);
        };
        let next = percent_encode(next.as_bytes(), NOT_IN_ADDRESSES).to_string();
        let resolved = || {
            let base = Uri::parse(address.split('#').next()?).ok()?;
            Some(
                UriRef::parse(&*next)
                    .ok()?
                    .resolve_against(&base)
                    .ok()?
                    .into_string(),
            )
        };
        address = resolved().unwrap_or(next);
    }
    Err(ureq::Error::TooManyRedirects)
}

fn open(url: &str, agent: &ureq::Agent) -> std::result::Result<Box<dyn Read>, Fault> {
    if let Some(path) = url.strip_prefix("file://") {
        let file = File::open(path).map_err(|cause| Fault {
            is_absence: cause.kind() == io::ErrorKind::NotFound,
            ..Fault::new(cause, None)
        })?;
        return Ok(Box::new(file));
    }
    let response = follow(url, agent).map_err(|cause| {
        use ureq::Error::{ConnectionFailed, Io, Protocol, Timeout};
        let may_pass = match &cause {
            // rustls reports a refused certificate as invalid data.
            Io(cause) => cause.kind() != io::ErrorKind::InvalidData,
            other => matches!(other, Timeout(_) | ConnectionFailed | Protocol(_)),
        };
        Fault::new(cause, may_pass.then_some(Duration::ZERO))
    })?;
    let status = response.status();
    if status.as_u16() == 200 {
        return Ok(Box::new(response.into_body().into_reader()));
    }
    let asked = response
        .headers()
        .get("retry-after")
        .and_then(|value| value.to_str().ok()?.parse().ok());
    Err(Fault::of_status(status, asked))
}

/// Reads on a thread that nobody waits for, so that a silent server cannot hold up a signal.
fn request(url: &str, agent: ureq::Agent) -> Receiver<Piece> {
    let url = url.to_owned();
    let (pieces, receiver) = mpsc::sync_channel(4);
    std::thread::spawn(move || {
        let mut body = match open(&url, &agent) {
            Ok(body) => body,
            Err(fault) => return pieces.send(Err(fault)),
        };
        loop {
            let mut piece = vec![0; 1 << 16];
            match body.read(&mut piece) {
                Ok(0) => return Ok(()),
                Ok(length) => piece.truncate(length),
                Err(cause) => {
                    let cause = format!("the download was cut off: {cause}");
                    return pieces.send(Err(Fault::new(cause, Some(Duration::ZERO))));
                }
            }
            pieces.send(Ok(piece))?;
        }
    });
    receiver
}

/// A fault of the network is returned, and one of the disk is an error.
fn receive(
    pieces: &Receiver<Piece>,
    draft: &mut NamedTempFile,
    limit: u64,
) -> Result<Option<Fault>> {
    let mut length = 0;
    loop {
        process::check_signal()?;
        match pieces.recv_timeout(process::POLL) {
            Ok(Ok(piece)) => {
                length += piece.len() as u64;
                if length > limit {
                    return Ok(Some(Fault::new(
                        format!("it has more than the {limit} bytes that it may have"),
                        None,
                    )));
                }
                draft.write_all(&piece).on("write", draft.path())?;
            }
            Ok(Err(fault)) => return Ok(Some(fault)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
        }
    }
}

/// ureq takes the proxy from the usual variables.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, and builds far faster than aws-lc"
)]
fn agent(settings: &Settings) -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let limit = Some(settings.download_timeout);
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("rbuild/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_resolve(limit)
        .timeout_connect(limit)
        .timeout_recv_response(limit)
        .timeout_per_read(limit)
        .timeout_per_write(limit)
        .build()
        .into()
}
