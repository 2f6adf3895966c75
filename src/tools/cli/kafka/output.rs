//! What the commands that change or describe a cluster print.

use serde::Serialize;

use crate::tools::cli::inspect::print;
use crate::tools::client::Failure;
use crate::tools::running::warn;

pub fn show(json: bool, view: &impl Serialize, lines: Vec<String>) {
    match json {
        true => print::json(serde_json::to_string_pretty(view)),
        false => print::lines(lines),
    }
}

/// A refusal for one does not keep the others from being done, and nor does a closed pipe.
pub async fn for_each<T, View: Serialize>(
    items: &[T],
    json: bool,
    work: impl AsyncFn(&T) -> Result<(View, String), Failure>,
) -> Result<(), Failure> {
    let (mut done, mut failure) = (Vec::new(), None);
    for item in items {
        match work(item).await {
            Ok(outcome) => done.push(outcome),
            Err(latest) => failure.replace(latest).into_iter().for_each(warn),
        }
    }
    let (views, lines): (Vec<_>, _) = done.into_iter().unzip();
    show(json, &views, lines);
    failure.map_or(Ok(()), Err)
}

pub fn id_list(ids: &[i32]) -> String {
    Vec::from_iter(ids.iter().map(i32::to_string)).join(",")
}
