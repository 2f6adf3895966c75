//! The files of the web page, inside the binary: served one by one, or joined into a saved run.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use serde_json::{Map, Value, json};

use super::transactions::state_machine;

const INDEX: &str = include_str!("page/index.html");
/// In `INDEX`. A saved run has `replay.js` in its place.
const LIVE_SCRIPT: &str = r#"<script type="module" src="main.js"></script>"#;
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "page.css" "partitions.css" "diagrams.css" "cluster.css" "icon.svg"
    "api.js" "control.js" "cursor.js" "dom.js" "finder.js" "history.js" "lab.js" "link.js"
    "main.js" "nodes.js" "partitions.js" "replay.js" "replicas.js" "rewind.js" "sequence.js"
    "shares.js" "states.js" "strips.js" "summary.js" "view.js" "welcome.js"
};

/// The content type and the text.
pub fn file_at(path: &str) -> Option<(&'static str, &'static str)> {
    if path == "/" {
        return Some(("text/html; charset=utf-8", INDEX));
    }
    let wanted = path.strip_prefix('/')?;
    let (name, text) = FILES.iter().find(|(name, _)| *name == wanted)?;
    Some((content_type(name), text))
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit_once('.') {
        Some((_, "css")) => "text/css; charset=utf-8",
        Some((_, "svg")) => "image/svg+xml",
        _ => SCRIPT,
    }
}

/// One HTML file that replays `runs`, and whose policy lets it load nothing from anywhere.
pub fn saved_page(runs: Value) -> String {
    let (mut page, mut imports) = (INDEX.to_owned(), Map::new());
    for (name, text) in FILES {
        // A module at a `data:` URL can import only by the names of an import map.
        let text = text.replace("from \"./", "from \"klamm/");
        let kind = content_type(name);
        let url = format!("data:{kind};base64,{}", BASE64_STANDARD.encode(text));
        match kind {
            SCRIPT => drop(imports.insert(format!("klamm/{name}"), url.into())),
            _ => page = page.replace(&format!("\"{name}\""), &format!("\"{url}\"")),
        }
    }
    let imports = json!({ "imports": imports }).to_string();
    let start = r#"import "klamm/replay.js";"#;
    let [imports_hash, start_hash] =
        [&imports, start].map(|it| BASE64_STANDARD.encode(digest(&SHA256, it.as_bytes())));
    // Without a `<`, no id or value can end the element that holds it.
    let saved = json!({ "machine": state_machine(), "runs": runs });
    let saved = saved.to_string().replace('<', "\\u003c");
    let scripts = format!(
        r#"<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src data:; img-src data:; script-src data: 'sha256-{imports_hash}' 'sha256-{start_hash}'" />
    <script type="application/json" id="saved">{saved}</script>
    <script type="importmap">{imports}</script>
    <script type="module">{start}</script>"#
    );
    page.replace(LIVE_SCRIPT, &scripts)
}
