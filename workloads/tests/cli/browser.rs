//! Drives headless Chromium over its debugging pipe.

use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
    calls: u64,
    /// Console messages, exceptions, and requests for anything but the page.
    pub complaints: Vec<Value>,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn start() -> Browser {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        command.args([
            "-c",
            r#"exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1"#,
            "sh",
            "--headless",
            "--remote-debugging-pipe",
            "--window-size=1280,900",
        ]);
        command.args([
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ]);
        // Chromium will not run its sandbox as root.
        command
            .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser =
            Browser { child, replies, session: Value::Null, calls: 0, complaints: Vec::new(), _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        browser.session = browser
            .call("Target.attachToTarget", json!({"targetId": target["targetId"], "flatten": true}))["sessionId"]
            .clone();
        for domain in ["Runtime", "Log", "Network", "Page"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.replies.read_until(0, &mut bytes).unwrap();
        let message: Value = serde_json::from_slice(bytes.strip_suffix(&[0]).expect("is chromium installed?")).unwrap();
        let url = message["params"]["request"]["url"].as_str().unwrap_or("data:");
        let noise =
            ["Runtime.consoleAPICalled", "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"];
        if noise.iter().any(|method| message["method"] == *method)
            || !(url.starts_with("data:") || url.starts_with("file:") && url.ends_with(".html"))
        {
            self.complaints.push(message.clone());
        }
        message
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes()).unwrap();
        let id = self.calls;
        let reply = std::iter::repeat_with(|| self.receive()).find(|reply| reply["id"] == id).unwrap();
        assert!(reply["error"].is_null() && reply["result"]["exceptionDetails"].is_null(), "{message}: {reply}");
        reply["result"].clone()
    }

    /// The tests use a desktop's width and a phone's.
    pub fn with_width(mut self, width: u32) -> Browser {
        let metrics = json!({"width": width, "height": 844, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
        self
    }

    pub fn open(&mut self, page: &Path) {
        self.load("Page.navigate", json!({"url": format!("file://{}", page.display())}));
    }

    pub fn reload(&mut self) {
        self.load("Page.reload", json!({}));
    }

    fn load(&mut self, method: &str, params: Value) {
        self.eval("window.isOld = true");
        self.call(method, params);
        crate::eventually("the page has loaded", || self.eval("!window.isOld && document.readyState") == "complete");
    }

    pub fn back(&mut self) {
        let address = self.eval("location.href");
        self.eval("history.back()");
        crate::eventually("the address has changed", || self.eval("location.href") != address);
    }

    /// At a point of the window.
    pub fn click(&mut self, x: f64, y: f64) {
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}),
            );
        }
    }

    /// Whether the element begins on the screen, and is no wider than it.
    pub fn sees(&mut self, selector: &str) -> bool {
        let find = format!("document.querySelector({}).getBoundingClientRect()", json!(selector));
        let test = "r.width > 0 && r.top > -1 && r.top < innerHeight && r.left >= 0 && r.right <= innerWidth";
        self.eval(&format!("(r => {test})({find})")) == true
    }

    pub fn eval(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}))["result"]["value"].clone()
    }

    pub fn text(&mut self, selector: &str) -> String {
        self.eval(&format!("document.querySelector({}).textContent", json!(selector))).as_str().unwrap().into()
    }

    pub fn press(&mut self, key: &str) {
        self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It quits, with its helpers, when the pipe closes.
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}
