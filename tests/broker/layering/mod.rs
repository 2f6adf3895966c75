//! The rules of `docs/architecture.md` that the compiler does not check.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use imports::Imports;

/// A module may import only those of earlier rows, and those before it in its own.
const ROWS: &[&[&str]] = &[
    &["types", "config", "protocol", "record", "events", "faults"],
    &["history"],
    &["storage"],
    &["metadata", "security"],
    &["partition"],
    &["coordinator"],
    &["controller", "raft"],
    &["network"],
    &["broker"],
    &["api"],
    &["actors"],
    &["inspect", "server", "embed", "sim", "fuzz"],
    &["tools"],
];

/// No two files of these import each other, directly or through others.
const WITHOUT_CIRCLES: &[&str] = &[
    "partition",
    "coordinator",
    "controller",
    "raft",
    "network",
    "broker",
    "api",
    "actors",
];

/// These take time and randomness as arguments, so that a seed can reproduce a run.
const DETERMINISTIC: &[&str] = &[
    "history",
    "storage",
    "metadata",
    "security",
    "partition",
    "coordinator",
    "controller",
    "broker",
    "api",
];
const OUTSIDE_WORLD: &[&str] = &[
    "actix",
    "tokio::net",
    "tokio::time",
    "SystemTime",
    "Instant::",
    "Rng::new()",
];

/// Each actor's file, and the types whose `Handle` impls are its messages.
const ACTORS: &[(&str, &[&str])] = &[
    ("partition", &["Partition"]),
    ("transaction_coordinator", &["TxnCoordinator", "Runtime<S>"]),
    ("group_coordinator", &["GroupCoordinator", "Runtime<S>"]),
    ("share_coordinator", &["ShareCoordinator", "Runtime<S>"]),
    ("controller", &["Controller", "Runtime<S>"]),
];

struct Source {
    /// The file's module path, such as `api::records::fetch`.
    name: String,
    /// What comes before the file's own tests.
    code: String,
}

fn module_of(file: &str) -> &str {
    file.split("::").next().unwrap()
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|it| files_under(&it.unwrap().path()))
            .collect(),
        Err(_) => vec![path.to_owned()],
    }
}

fn sources() -> impl Iterator<Item = Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    files_under(&root).into_iter().filter_map(move |path| {
        let relative = path
            .strip_prefix(&root)
            .ok()?
            .to_str()?
            .strip_suffix(".rs")?;
        let name = relative.trim_end_matches("/mod").replace('/', "::");
        let is_exempt = relative
            .split('/')
            .any(|it| ["lib", "main", "tests"].contains(&it));
        let text = fs::read_to_string(&path).unwrap();
        let code = text.split("\nmod tests {").next()?.to_owned();
        (!is_exempt).then_some(Source { name, code })
    })
}

#[test]
fn imports_point_one_way() {
    let order = ROWS.concat();
    let rank = |module: &str| order.iter().position(|it| *it == module).expect(module);
    for Source { name, code } in sources() {
        for rest in code.split("crate::").skip(1) {
            let imported = rest.split(|it: char| !it.is_alphanumeric()).next().unwrap();
            assert!(
                rank(imported) <= rank(module_of(&name)),
                "{name} imports {imported}"
            );
        }
    }
}

/// The imports that lie on a circle.
fn circles(imports: &Imports) -> Vec<(&str, &str)> {
    let files = imports.files().map(|it| (it, imports.imported_by(it)));
    let graph: BTreeMap<_, _> = files.collect();
    let reaches = |from, goal| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(file) = next.pop() {
            let nearby = (graph[file].iter()).filter(|it| module_of(it) == module_of(goal));
            next.extend(nearby.filter(|it| seen.insert(**it)));
        }
        seen.contains(goal)
    };
    let edges = (graph.iter()).flat_map(|(from, all)| all.iter().map(move |to| (*from, *to)));
    edges.filter(|(from, to)| reaches(*to, *from)).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let imports = Imports::of(sources());
    let mut found = circles(&imports);
    found.retain(|(file, _)| WITHOUT_CIRCLES.contains(&module_of(file)));
    assert_eq!(found, [], "each of these imports is part of a circle");
}

#[test]
fn a_circle_is_found_through_a_re_export() {
    let files = [
        ("m", "mod a;\nmod b;\npub use a::A;\npub use c::C;"),
        ("m::a", "use super::b::{self,\nB};"),
        ("m::b", "use super::A;"),
        ("m::c", "use crate::m::A;"),
    ];
    let imports = Imports::of(files.into_iter().map(|(name, code)| Source {
        name: name.into(),
        code: code.into(),
    }));
    assert_eq!(circles(&imports), [("m::a", "m::b"), ("m::b", "m::a")]);
}

#[test]
fn rules_name_no_actor_socket_or_clock() {
    for Source { name, code } in sources().filter(|it| DETERMINISTIC.contains(&module_of(&it.name)))
    {
        for forbidden in OUTSIDE_WORLD {
            assert!(!code.contains(forbidden), "{name} names {forbidden}");
        }
    }
}

#[test]
fn each_actor_lists_the_messages_that_it_handles() {
    let sources: BTreeMap<_, _> = sources().map(|it| (it.name, it.code)).collect();
    let lines = sources.values().flat_map(|code| code.lines());
    let impls = lines.filter_map(|line| {
        let (_, rest) = line.strip_prefix("impl")?.split_once(" Handle<")?;
        rest.trim_end_matches(" {").split_once("> for ")
    });
    let impls: Vec<_> = impls.collect();
    for (actor, machines) in ACTORS {
        let handled = impls.iter().filter(|it| machines.contains(&it.1));
        let handled: BTreeSet<_> = handled.map(|(message, _)| *message).collect();
        let lines = sources[&format!("actors::{actor}")].lines();
        let listed =
            lines.filter_map(|line| Some(line.strip_prefix("//! - `")?.split_once("`: ")?.0));
        assert_eq!(listed.collect::<BTreeSet<_>>(), handled, "{actor}");
    }
    for (message, machine) in impls {
        let is_listed = ACTORS.iter().any(|it| it.1.contains(&machine));
        assert!(is_listed, "no actor's file lists {message} for {machine}");
    }
}

#[test]
fn the_architecture_page_names_files_that_exist() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let paths = Vec::from_iter(page.split('`').filter(|it| it.starts_with("src/")));
    assert!(paths.len() > 10, "the walk through a commit is gone");
    for path in paths {
        assert!(root.join(path).exists(), "{path} does not exist");
    }
}
