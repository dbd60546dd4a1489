//! A registry on loopback with one image, `team/app`. Like Docker Hub, it asks for a token, and redirects to another
//! server for blobs.

use super::build::Image;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};

pub struct State {
    pub image: Image,
    /// The `Authorization` header that the token server demands, if any.
    pub login: Option<&'static str>,
    /// The blob of which only half is sent.
    pub cut_short: Option<String>,
    /// Where blobs are redirected to.
    pub storage: String,
    /// The path of each request, in order.
    pub requests: Vec<String>,
    origin: String,
}

pub struct Registry {
    /// Its host and port.
    pub address: String,
    state: Arc<Mutex<State>>,
}

/// A status with any further headers, and a body.
type Reply = (String, Vec<u8>);

impl State {
    fn registry(&mut self, path: &str, authorization: Option<&str>) -> Reply {
        let wanted = path.strip_prefix("/v2/team/app/").and_then(|rest| rest.split_once('/'));
        let (status, body) = match wanted {
            _ if path.starts_with("/token?") => {
                let is_in_scope = path.replace("%3A", ":").replace("%2F", "/").contains("scope=repository:team/");
                let is_granted = is_in_scope
                    && path.contains("service=a%2Cb")
                    && (self.login.is_none() || self.login == authorization);
                if is_granted { ("200 OK".into(), r#"{"token": "t0ken"}"#) } else { ("401 Unauthorized".into(), "") }
            }
            _ if authorization != Some("Bearer t0ken") => (
                format!("401 Unauthorized\r\nWWW-Authenticate: Bearer service=\"a,b\",realm=\"{}/token\"", self.origin),
                "",
            ),
            Some(("manifests", "1")) => return ("200 OK".into(), self.image.blobs[&self.image.top].clone()),
            Some(("manifests", name)) if self.image.blobs.contains_key(name) => {
                return ("200 OK".into(), self.image.blobs[name].clone());
            }
            Some(("blobs", name)) => (format!("307 Temporary Redirect\r\nLocation: {}/{name}", self.storage), ""),
            _ => ("404 Not Found".into(), r#"{"errors": [{"message": "manifest unknown"}]}"#),
        };
        (status, body.into())
    }

    /// Real storage refuses a second kind of authorization, and must not learn the registry's.
    fn storage(&mut self, path: &str, authorization: Option<&str>) -> Reply {
        match self.image.blobs.get(&path[1..]).filter(|_| authorization.is_none()) {
            Some(blob) => ("200 OK".into(), blob.clone()),
            None => ("400 Bad Request".into(), Vec::new()),
        }
    }
}

type Answer = fn(&mut State, &str, Option<&str>) -> Reply;

fn converse(mut stream: impl Read + Write, state: &Mutex<State>, answer: Answer) -> Option<()> {
    let lines =
        Vec::from_iter(BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let path = lines.first()?.split(' ').nth(1)?;
    let authorization = lines
        .iter()
        .filter_map(|line| line.split_once(": "))
        .find(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    let mut state = state.lock().unwrap();
    state.requests.push(path.into());
    let (status, body) = answer(&mut state, path, authorization.map(|(_, value)| value));
    let sent = if state.cut_short.as_deref() == Some(&path[1..]) { body.len() / 2 } else { body.len() };
    drop(state);
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len()).ok()?;
    stream.write_all(&body[..sent]).ok()?;
    stream.flush().ok()
}

impl Registry {
    pub fn start(image: Image) -> Registry {
        Registry::with_tls(image, None)
    }

    /// Its threads last as long as the tests do.
    pub fn with_tls(image: Image, tls: Option<Arc<rustls::ServerConfig>>) -> Registry {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [address, storage] = listeners.each_ref().map(|listener| listener.local_addr().unwrap().to_string());
        let [origin, storage] =
            [&address, &storage].map(|address| format!("{}://{address}", if tls.is_some() { "https" } else { "http" }));
        let state =
            Arc::new(Mutex::new(State { image, login: None, cut_short: None, storage, requests: Vec::new(), origin }));
        for (listener, answer) in listeners.into_iter().zip([State::registry as Answer, State::storage]) {
            let (state, tls) = (state.clone(), tls.clone());
            std::thread::spawn(move || {
                for stream in listener.incoming().flatten() {
                    match tls.clone().map(|tls| rustls::ServerConnection::new(tls).unwrap()) {
                        Some(session) => converse(rustls::StreamOwned::new(session, stream), &state, answer),
                        None => converse(stream, &state, answer),
                    };
                }
            });
        }
        Registry { address, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The full name of its image.
    pub fn image(&self) -> String {
        format!("{}/team/app:1", self.address)
    }

    pub fn downloads_of(&self, digest: &str) -> usize {
        self.state().requests.iter().filter(|path| path[1..] == *digest).count()
    }
}
