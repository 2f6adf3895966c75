//! Which files each file imports, with re-exports followed to the file that defines the item.

use std::collections::{BTreeMap, BTreeSet};

use super::Source;

struct File {
    /// The paths of its `use` declarations, re-exports included.
    declared: Vec<String>,
    /// The names and paths that it imports for itself, or that its code spells.
    used: BTreeSet<String>,
}

/// Files go by their module paths, such as `api::records::fetch`.
pub struct Imports(BTreeMap<String, File>);

impl Imports {
    pub fn of(sources: impl Iterator<Item = Source>) -> Self {
        Self(sources.map(|it| (it.name, parse(&it.code))).collect())
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|it| &**it)
    }

    pub fn imported_by(&self, file: &str) -> BTreeSet<&str> {
        let used = self.0[file].used.iter();
        let defining = used.filter_map(|path| self.resolve(file, path));
        defining.filter(|it| *it != file).collect()
    }

    /// `None` for a path into another crate.
    fn resolve(&self, file: &str, path: &str) -> Option<&str> {
        let mut current = file.to_owned();
        for (index, name) in path.split("::").enumerate() {
            let child = format!("{current}::{name}");
            let child = child.trim_start_matches("::");
            current = match name {
                "self" => current,
                "crate" => String::new(),
                "super" => current.rsplit_once("::").unwrap_or_default().0.to_owned(),
                _ if self.0.contains_key(child) => child.to_owned(),
                _ => {
                    let mut declared = self.0.get(&current)?.declared.iter();
                    match declared.find(|it| it.ends_with(&format!("::{name}"))) {
                        Some(import) if import != path || current != file => {
                            return self.resolve(&current, import);
                        }
                        _ if index == 0 => return None,
                        _ => break,
                    }
                }
            };
        }
        self.0.get_key_value(&current).map(|(name, _)| &**name)
    }
}

fn parse(code: &str) -> File {
    let (mut declared, mut used) = (Vec::new(), BTreeSet::new());
    let mut lines = code.lines().map(|it| it.split("//").next().unwrap().trim());
    while let Some(line) = lines.next() {
        let is_public = line.starts_with("pub");
        let item = line.split_once(' ').filter(|_| is_public);
        let item = item.map_or(line, |(_, item)| item);
        if let Some(tree) = item.strip_prefix("use ") {
            let mut tree = tree.to_owned();
            while !tree.ends_with(';')
                && let Some(line) = lines.next()
            {
                tree += line;
            }
            let paths = flatten(&tree);
            used.extend(paths.iter().filter(|_| !is_public).cloned());
            declared.extend(paths);
        } else if !item.starts_with("mod ") {
            let words = line.split(|it: char| !it.is_alphanumeric() && !"_:".contains(it));
            let is_item = |it: &&str| it.contains("::") || it.starts_with(char::is_uppercase);
            let paths = words.filter(is_item).map(|it| it.trim_matches(':'));
            used.extend(paths.map(str::to_owned));
        }
    }
    File { declared, used }
}

/// `a::{b, c::{self, d}};` gives `a::b`, `a::c` and `a::c::d`.
fn flatten(tree: &str) -> Vec<String> {
    let (mut paths, mut prefixes) = (Vec::new(), Vec::new());
    for piece in tree.split_inclusive(['{', '}', ',', ';']) {
        let (text, delimiter) = piece.split_at(piece.len() - 1);
        let text = text.split(" as ").next().unwrap().trim();
        if delimiter == "{" {
            prefixes.push(text);
        } else if !text.is_empty() {
            let path = prefixes.concat() + text;
            paths.push(path.trim_end_matches("::self").to_owned());
        }
        if delimiter == "}" {
            prefixes.pop();
        }
    }
    paths
}
