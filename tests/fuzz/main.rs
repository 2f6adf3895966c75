//! One libFuzzer program for all the targets in `src/fuzz/`, so that they share one build.

#![no_main]

use std::env::var;
use std::path::Path;
use std::sync::LazyLock;

use klamm::fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = var("FUZZ_TARGET").expect("tests/fuzz/run sets FUZZ_TARGET");
    let target = TARGETS.iter().find(|target| target.name == name);
    target.unwrap_or_else(|| panic!("there is no fuzz target named {name:?}"))
});

fn write_seeds() {
    let corpus = var("FUZZ_CORPUS").expect("tests/fuzz/run sets FUZZ_CORPUS");
    for (index, seed) in (TARGET.seeds)().into_iter().enumerate() {
        let path = Path::new(&corpus).join(format!("seed-{index}"));
        std::fs::write(path, seed).expect("the corpus can be written");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.run)(input));
