//! Pages in a real browser.

use serde_json::Value;

use crate::site::{CHECKOUT, Ran, Site};

impl Site {
    /// What a fixture reports after it has opened the site's `page.html` in Chromium.
    pub fn seen_in_browser(&self, fixture: &str) -> Value {
        self.shell(&format!("cp {CHECKOUT}/tests/fixtures/{fixture} ."))
            .ok();
        let flags = "--net --map-root-user chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
                     --allow-file-access-from-files --virtual-time-budget=5000 --dump-dom";
        let url = format!("file://{}", self.text(fixture));
        let shown = Ran::of(self.command("unshare").args(flags.split(' ')).arg(url))
            .ok()
            .stdout;
        let encoded = shown
            .split("<output>")
            .nth(1)
            .and_then(|rest| rest.split_once("</output>"))
            .unwrap()
            .0;
        serde_json::from_str(
            &percent_encoding::percent_decode_str(encoded)
                .decode_utf8()
                .unwrap(),
        )
        .unwrap()
    }
}
