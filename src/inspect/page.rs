//! The files of the web page, inside the binary.

const HTML: &str = "text/html; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The content type and the text.
pub fn file_at(path: &str) -> Option<(&'static str, &'static str)> {
    Some(match path {
        "/" => (HTML, include_str!("page/index.html")),
        "/page.css" => (STYLE, include_str!("page/page.css")),
        "/diagrams.css" => (STYLE, include_str!("page/diagrams.css")),
        "/icon.svg" => ("image/svg+xml", include_str!("page/icon.svg")),
        "/main.js" => (SCRIPT, include_str!("page/main.js")),
        "/api.js" => (SCRIPT, include_str!("page/api.js")),
        "/dom.js" => (SCRIPT, include_str!("page/dom.js")),
        "/lab.js" => (SCRIPT, include_str!("page/lab.js")),
        "/sequence.js" => (SCRIPT, include_str!("page/sequence.js")),
        "/states.js" => (SCRIPT, include_str!("page/states.js")),
        "/strips.js" => (SCRIPT, include_str!("page/strips.js")),
        "/summary.js" => (SCRIPT, include_str!("page/summary.js")),
        _ => return None,
    })
}
