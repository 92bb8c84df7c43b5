//! An HTTP server on loopback that gives scripted answers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

pub enum Reply {
    Body(Vec<u8>),
    Status(u16),
    Redirect(String),
    /// Promises more than it sends, then closes.
    Truncated,
    /// Promises more than it sends, then goes silent.
    Stalled,
}

impl Server {
    /// `answer` gets the path and the number of earlier requests. It also serves as a proxy to itself.
    pub fn start(answer: impl Fn(&str, usize) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            let mut stalled = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let read_request = |stream: &std::net::TcpStream| {
                    let lines = BufReader::new(stream).lines().map_while(Result::ok);
                    lines
                        .take_while(|line| !line.is_empty())
                        .collect::<Vec<_>>()
                        .first()
                        .cloned()
                        .unwrap_or_default()
                };
                let mut request = read_request(&stream);
                if request.starts_with("CONNECT") {
                    requests.lock().unwrap().push(request);
                    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                    request = read_request(&stream);
                }
                let path = request.split(' ').nth(1).unwrap_or_default();
                let earlier = requests.lock().unwrap().len();
                requests.lock().unwrap().push(path.into());
                let head = |status: u16, length: usize, more: &str| {
                    format!("HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nConnection: close\r\n{more}\r\n").into_bytes()
                };
                let reply = answer(path, earlier);
                let _ = stream.write_all(&match &reply {
                    Reply::Body(body) => [head(200, body.len(), ""), body.clone()].concat(),
                    Reply::Status(status) => head(*status, 0, ""),
                    Reply::Redirect(to) => head(302, 0, &format!("Location: {to}\r\n")),
                    Reply::Truncated | Reply::Stalled => {
                        [head(200, 1000, ""), b"start".to_vec()].concat()
                    }
                });
                stalled.extend(matches!(reply, Reply::Stalled).then_some(stream));
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
