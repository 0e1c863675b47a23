//! Headless Chromium, driven by real input over the DevTools protocol's pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use warpheap_report::Recording;

/// The protocol is on descriptors 3 and 4. The sandbox refuses to run as root, as containers do.
const START: &str = r#"exec timeout 300 chromium --headless --no-sandbox --disable-gpu --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync \
    --remote-debugging-pipe --user-data-dir="$0" 3<&0 4>&1 >/dev/null 2>&1"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Screen {
    Desktop,
    /// 390 px wide, with touch.
    Phone,
}

pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    screen: Screen,
    folder: TempDir,
}

impl Browser {
    /// Shows the recording's page. Any error or message on its console fails the test.
    pub fn open(recording: &Recording, screen: Screen) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let page = folder.path().join("report.html");
        recording.report().save_html(page).unwrap();
        let mut process = Command::new("sh")
            .args(["-c", START])
            .arg(folder.path().join("profile"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut browser = Self {
            replies: BufReader::new(process.stdout.take().unwrap()),
            process,
            session: None,
            screen,
            folder,
        };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        let is_phone = screen == Screen::Phone;
        let width = if is_phone { 390 } else { 1100 };
        browser.call(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": is_phone}),
        );
        browser.call(
            "Emulation.setTouchEmulationEnabled",
            json!({"enabled": is_phone}),
        );
        browser.visit("report.html");
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        let mut reply = self.receive(|message| message["id"] == 1);
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    fn send(&mut self, method: &str, params: Value) {
        let mut message = json!({"id": 1, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        let requests = self.process.stdin.as_mut().unwrap();
        (requests.write_all(format!("{message}\0").as_bytes())).expect("chromium on the PATH");
    }

    fn receive(&mut self, is_awaited: impl Fn(&Value) -> bool) -> Value {
        loop {
            let mut text = Vec::new();
            self.replies.read_until(0, &mut text).unwrap();
            text.pop()
                .expect("chromium on the PATH, and an answer from it");
            let message: Value = serde_json::from_slice(&text).unwrap();
            let faults = [
                "Runtime.exceptionThrown",
                "Runtime.consoleAPICalled",
                "Log.entryAdded",
            ];
            assert!(
                faults.iter().all(|&it| message["method"] != it),
                "{message}"
            );
            if is_awaited(&message) {
                return message;
            }
        }
    }

    /// Loads a file of the page's folder.
    fn visit(&mut self, name: &str) {
        let url = format!("file://{}", self.folder.path().join(name).display());
        self.navigate("Page.navigate", json!({"url": url}), name);
    }

    fn navigate(&mut self, method: &str, params: Value, name: &str) {
        self.send(method, params);
        let (mut is_answered, mut has_arrived) = (false, false);
        while !(is_answered && has_arrived) {
            let message = self.receive(|_| true);
            let url = message["params"]["frame"]["url"].as_str();
            is_answered |= message["id"] == 1;
            has_arrived |= url.is_some_and(|url| url.ends_with(name));
        }
        self.ask(
            "document.readyState === 'complete' || new Promise(done => onload = () => done())",
        );
    }

    pub fn leave_and_come_back(&mut self) {
        std::fs::write(self.folder.path().join("other.html"), "<!doctype html>").unwrap();
        self.visit("other.html");
        let history = self.call("Page.getNavigationHistory", json!({}));
        let earlier = &history["entries"][history["currentIndex"].as_u64().unwrap() as usize - 1];
        let entry = json!({"entryId": earlier["id"]});
        self.navigate("Page.navigateToHistoryEntry", entry, "report.html");
    }

    /// The value of an expression once the page has been drawn. It can use `probe.js`.
    pub fn ask(&mut self, expression: &str) -> Value {
        let probe = include_str!("probe.js").replace("export ", "");
        let program = format!("(async () => {{ {probe}; await drawn(); return {expression}; }})()");
        let request = json!({"expression": program, "returnByValue": true, "awaitPromise": true});
        let mut reply = self.call("Runtime.evaluate", request);
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    pub fn text(&mut self, selector: &str) -> String {
        let text = self.ask(&format!("one({selector:?}).textContent"));
        text.as_str().unwrap().into()
    }

    /// Scrolls to an element, and points at it, at a share of its width. On a phone that is a tap.
    fn reach(&mut self, selector: &str, across: f64) -> Value {
        let point = self.ask(&format!("pointIn({selector:?}, {across})"));
        if self.screen == Screen::Phone {
            for (kind, points) in [("touchStart", json!([point])), ("touchEnd", json!([]))] {
                self.call(
                    "Input.dispatchTouchEvent",
                    json!({"type": kind, "touchPoints": points}),
                );
            }
        } else {
            let event = json!({"type": "mouseMoved", "x": point["x"], "y": point["y"]});
            self.call("Input.dispatchMouseEvent", event);
        }
        point
    }

    pub fn point_at(&mut self, selector: &str) {
        self.reach(selector, 0.5);
    }

    /// A click, or on a phone a tap.
    pub fn press(&mut self, selector: &str, across: f64) {
        let mut event = self.reach(selector, across);
        if self.screen == Screen::Desktop {
            (event["button"], event["clickCount"]) = (json!("left"), json!(1));
            for kind in ["mousePressed", "mouseReleased"] {
                event["type"] = json!(kind);
                self.call("Input.dispatchMouseEvent", event.clone());
            }
        }
    }

    pub fn type_keys(&mut self, keys: &[&str]) {
        for &key in keys {
            let (code, text) = match key {
                "Tab" => (9, ""),
                "Enter" => (13, "\r"),
                "End" => (35, ""),
                "Home" => (36, ""),
                "ArrowLeft" => (37, ""),
                "ArrowRight" => (39, ""),
                "ArrowDown" => (40, ""),
                _ => panic!("no code for {key}"),
            };
            for kind in ["keyDown", "keyUp"] {
                let event =
                    json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
                self.call("Input.dispatchKeyEvent", event);
            }
        }
    }

    /// `media` is "screen" or "print", and `scheme` is "light" or "dark".
    pub fn emulate(&mut self, media: &str, scheme: &str) {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"media": media, "features": features}),
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Waiting closes the pipe, and Chromium then ends.
        let _ = self.process.wait();
    }
}
