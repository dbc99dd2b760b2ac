//! A headless Chromium, driven over its DevTools pipe. It ends when the pipe closes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    _profile: tempfile::TempDir,
    session: Value,
    calls: u64,
    /// All that it has said unasked since a page was opened.
    pub events: Vec<Value>,
}

impl Browser {
    /// It saves what it downloads in `downloads`.
    pub fn start(downloads: &Path) -> Self {
        let profile = tempfile::tempdir().unwrap();
        // No name resolves, so neither the page nor the browser itself can reach anything.
        let command = "exec chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage --hide-scrollbars \
                       --disable-background-networking --disable-component-update --no-first-run --no-proxy-server \
                       --host-resolver-rules='MAP * ~NOTFOUND' --remote-debugging-pipe --user-data-dir=\"$HOME\" \
                       3<&0 4>&1 </dev/null >/dev/null 2>&1";
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).env("HOME", profile.path()).env("TMPDIR", profile.path());
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut this =
            Self { child, answers, _profile: profile, session: Value::Null, calls: 0, events: Vec::new() };
        this.call("Browser.setDownloadBehavior", json!({ "behavior": "allow", "downloadPath": downloads }));
        let target = this.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        this.session =
            this.call("Target.attachToTarget", json!({ "targetId": target, "flatten": true }))["sessionId"]
                .take();
        for domain in ["Page", "Runtime", "Network", "Log"] {
            this.call(&format!("{domain}.enable"), json!({}));
        }
        this
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({ "id": self.calls, "method": method, "params": params });
        if !self.session.is_null() {
            message["sessionId"] = self.session.clone();
        }
        let _ = write!(self.child.stdin.as_mut().unwrap(), "{message}\0");
        loop {
            let mut answer = self.receive();
            if answer["id"] == self.calls {
                assert!(answer["error"].is_null(), "{method}: {answer}");
                return answer["result"].take();
            }
            self.events.push(answer);
        }
    }

    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.answers.read_until(0, &mut bytes).unwrap();
        bytes.pop().expect("this needs chromium, which scripts/test installs");
        serde_json::from_slice(&bytes).unwrap()
    }

    pub fn open(&mut self, file: &Path, width: u32, scheme: &str) {
        let screen = json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen);
        self.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
        self.events.clear();
        let url = format!("file://{}", file.display());
        self.call("Page.navigate", json!({ "url": url }));
        while self.value("document.readyState + location.href") != format!("complete{url}") {}
    }

    /// What a script in the page comes to.
    pub fn value(&mut self, script: &str) -> Value {
        let mut answer =
            self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }));
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        answer["result"]["value"].take()
    }

    /// With the mouse, in the middle of the element that a script comes to.
    pub fn click(&mut self, element: &str) {
        let middle = "it.scrollIntoView({ block: 'center' }); const box = it.getBoundingClientRect(); \
                      return [box.x + box.width / 2, box.y + box.height / 2]";
        let at = self.value(&format!("((it) => {{ {middle} }})({element})"));
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({ "type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1 }),
            );
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if let Some(mut pipe) = self.child.stdin.take() {
            let _ = write!(pipe, "{}\0", json!({ "id": 0, "method": "Browser.close" }));
        }
        let _ = std::io::copy(&mut self.answers, &mut std::io::sink());
        let _ = self.child.wait();
    }
}
