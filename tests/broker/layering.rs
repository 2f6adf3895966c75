//! The rules of `docs/architecture.md` that the compiler does not check.

use std::fs;
use std::path::{Path, PathBuf};

/// A module may import only those before it.
const ORDER: &[&str] = &[
    "types",
    "config",
    "protocol",
    "record",
    "events",
    "faults",
    "storage",
    "metadata",
    "security",
    "partition",
    "coordinator",
    "controller",
    "broker",
    "api",
    "actors",
    "inspect",
    "server",
    "embed",
    "dump",
    "experiment",
    "cli",
    "sim",
    "fuzz",
];

/// These take time and randomness as arguments, so that a seed can reproduce a run.
const DETERMINISTIC: &[&str] = &[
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

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|it| files_under(&it.unwrap().path()))
            .collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Each Rust file of a module, with the module's name and the code before the file's own tests.
fn sources() -> impl Iterator<Item = (String, PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    files_under(&root).into_iter().filter_map(move |path| {
        let relative = path
            .strip_prefix(&root)
            .ok()?
            .to_str()?
            .strip_suffix(".rs")?;
        let module = relative.split('/').next()?.to_owned();
        let is_exempt =
            ["lib", "main"].contains(&relative) || relative.split('/').any(|it| it == "tests");
        let text = fs::read_to_string(&path).unwrap();
        let code = text.split("\nmod tests {").next()?.to_owned();
        (!is_exempt).then_some((module, path, code))
    })
}

#[test]
fn imports_point_one_way() {
    let rank = |module: &str| ORDER.iter().position(|it| *it == module).expect(module);
    for (module, path, code) in sources() {
        for rest in code.split("crate::").skip(1) {
            let imported = rest.split(|it: char| !it.is_alphanumeric()).next().unwrap();
            assert!(
                rank(imported) <= rank(&module),
                "{path:?} imports {imported}"
            );
        }
    }
}

#[test]
fn rules_name_no_actor_socket_or_clock() {
    for (_, path, code) in sources().filter(|(module, ..)| DETERMINISTIC.contains(&&**module)) {
        for name in OUTSIDE_WORLD {
            assert!(!code.contains(name), "{path:?} names {name}");
        }
    }
}
