//! The manual's links lead somewhere, its Rust is compiled, and its Java names can be searched for.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files(directory: &Path, extension: &str) -> Vec<(PathBuf, String)> {
    let visit = |entry: std::io::Result<fs::DirEntry>| match entry.unwrap().path() {
        path if path.is_dir() => files(&path, extension),
        path if path.extension().is_some_and(|it| it == extension) => vec![read(path)],
        _ => Vec::new(),
    };
    fs::read_dir(directory).unwrap().flat_map(visit).collect()
}

fn read(path: PathBuf) -> (PathBuf, String) {
    let text = fs::read_to_string(&path).unwrap();
    (path, text)
}

fn pages() -> Vec<(PathBuf, String)> {
    let top = ["README.md", "CHANGELOG.md"].map(|name| read(root().join(name)));
    [top.into(), files(&root().join("docs"), "md"), files(&root().join("crates"), "md")].concat()
}

#[test]
fn every_link_leads_to_a_file_and_heading_that_exist() {
    let mut links = 0;
    for (page, text) in pages() {
        for link in text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{page:?} links to {link}");
            let is_heading = |line: &str| {
                line.starts_with('#')
                    && line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-")
                        == anchor
            };
            assert!(
                anchor.is_empty() || read(target).1.lines().any(is_heading),
                "{page:?} links to {link}"
            );
            links += 1;
        }
    }
    assert!(links > 100);
}

#[test]
fn every_page_with_rust_is_compiled() {
    for (page, text) in pages().into_iter().filter(|(_, text)| text.contains("```rust")) {
        // Its pieces are one program together.
        if page.ends_with("tutorial.md") {
            let pieces = text.split("```rust\n").skip(1).map(|it| it.split_once("```").unwrap().0);
            assert!(include_str!("tutorial.rs").ends_with(&pieces.collect::<Vec<_>>().join("\n")));
            continue;
        }
        let path = page.strip_prefix(root()).unwrap().to_str().unwrap().replace('\\', "/");
        assert!(include_str!("docs.rs").contains(&format!("\"../{path}\"")), "{path}");
    }
}

#[test]
fn the_table_of_names_has_only_items_that_exist_and_that_a_search_finds() {
    let sources = files(&root().join("crates"), "rs").into_iter();
    let is_library =
        |path: &Path| path.iter().any(|it| it == "src") && !path.iter().any(|it| it == "bench");
    let code: String = sources.filter(|(path, _)| is_library(path)).map(|(_, text)| text).collect();
    let is_item = |name: &str| {
        let mut declarations =
            ["fn", "pub struct", "pub trait", "pub type", "pub enum", "pub mod"].into_iter();
        declarations.any(|kind| {
            ["(", "<", " ", ":", ";"]
                .iter()
                .any(|end| code.contains(&format!("{kind} {name}{end}")))
        })
    };
    let cells = include_str!("../docs/names.md").lines().flat_map(|line| line.split('|').take(4));
    let names =
        cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).flat_map(|path| path.split("::"));
    let is_crate = |name: &str| root().join("crates").join(name).exists();
    let unknown: Vec<_> = names
        .filter(|name| !name.contains(' ') && !is_crate(name))
        .filter(|name| !is_item(name) && !code.contains(&format!("alias = \"{name}\"")))
        .collect();
    assert_eq!(unknown, [""; 0]);
}
