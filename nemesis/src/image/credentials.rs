//! What `docker login` has stored for a registry.

use super::manifest::parse;
use super::reference::DOCKER_HUB;
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// Docker keeps the login for its own registry under this name.
const HUB_LOGIN: &str = "https://index.docker.io/v1/";

pub(super) enum Credentials {
    /// The value of an `Authorization` header.
    Basic(String),
    /// An OAuth 2 refresh token.
    IdentityToken(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DockerConfig {
    auths: BTreeMap<String, Login>,
    creds_store: String,
    cred_helpers: BTreeMap<String, String>,
}

/// An entry of `auths`, or a credential helper's answer.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Login {
    auth: String,
    identitytoken: String,
    #[serde(alias = "Username")]
    username: String,
    #[serde(alias = "Secret")]
    password: String,
}

impl Login {
    fn credentials(self) -> Option<Credentials> {
        let basic = |pair| Some(Credentials::Basic(format!("Basic {pair}")));
        match self {
            Login { identitytoken, .. } if !identitytoken.is_empty() => Some(Credentials::IdentityToken(identitytoken)),
            Login { auth, .. } if !auth.is_empty() => basic(auth),
            Login { username, password, .. } if username == "<token>" => Some(Credentials::IdentityToken(password)),
            Login { username, .. } if username.is_empty() => None,
            Login { username, password, .. } => basic(BASE64_STANDARD.encode(format!("{username}:{password}"))),
        }
    }
}

/// A login may be stored under a URL.
fn host_of(server: &str) -> &str {
    server.rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or(server)
}

/// `None` if the helper is missing or knows no login, since a public image needs none.
fn ask_helper(helper: &str, server: &str) -> Option<Login> {
    let mut command = Command::new(format!("docker-credential-{helper}"));
    let mut child =
        command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    // A helper that does not read is still waited for.
    let _ = child.stdin.take()?.write_all(server.as_bytes());
    parse(&child.wait_with_output().ok().filter(|output| output.status.success())?.stdout).ok()
}

pub(super) fn find(registry: &str) -> Result<Option<Credentials>> {
    let folder = std::env::var_os("DOCKER_CONFIG").map(PathBuf::from);
    let Some(folder) = folder.or_else(|| Some(std::env::home_dir()?.join(".docker"))) else { return Ok(None) };
    let path = folder.join("config.json");
    let config: Result<DockerConfig> = match std::fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(Into::into).and_then(|bytes| parse(&bytes)),
    };
    let config = config.with_context(|| format!("cannot read the logins in {}", path.display()))?;
    let server = if registry == DOCKER_HUB { HUB_LOGIN } else { registry };
    let is_for_it = |name: &str| [registry, host_of(server)].contains(&host_of(name));
    let helper = config.cred_helpers.iter().find(|(name, _)| is_for_it(name));
    let helper = Some(helper.map_or(&config.creds_store, |(_, helper)| helper)).filter(|helper| !helper.is_empty());
    let login = helper.and_then(|helper| ask_helper(helper, server));
    let stored = config.auths.into_iter().find(|(name, _)| is_for_it(name)).map(|(_, login)| login);
    Ok(login.or(stored).and_then(Login::credentials))
}
