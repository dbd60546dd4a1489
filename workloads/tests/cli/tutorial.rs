//! Follows `docs/tutorial.md` as a reader would, with the files and commands that the page shows.

#![cfg(target_os = "linux")]

use crate::{as_printed, edit, exits};

const PAGE: &str = include_str!("../../../docs/tutorial.md");

/// A fenced block of the page.
struct Block<'a> {
    /// The prose between the previous block and this one.
    introduction: &'a str,
    language: &'a str,
    text: &'a str,
}

impl Block<'_> {
    /// The page names a file at the end of the sentence that introduces it, as in "Save this as `server.py`:".
    fn file(&self) -> &str {
        let sentence = self.introduction.trim_end().strip_suffix("`:");
        sentence.and_then(|sentence| sentence.rsplit('`').next()).expect("the block's file should be named above it")
    }

    /// One side of a diff: the unchanged lines, and those that start with `sign`.
    fn side(&self, sign: char) -> String {
        self.text.split_inclusive('\n').filter_map(|line| line.strip_prefix([' ', sign])).collect()
    }
}

fn blocks() -> Vec<Block<'static>> {
    let pieces: Vec<&str> = PAGE.split("```").collect();
    let block = |&[introduction, fenced]: &[&'static str; 2]| {
        let (language, text) = fenced.split_once('\n').unwrap();
        Block { introduction, language, text }
    };
    pieces.as_chunks().0.iter().map(block).collect()
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn the_tutorial_finds_a_bug_and_fixes_it() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path();
    let mut verdicts = Vec::new();
    let mut blocks = blocks().into_iter();
    while let Some(block) = blocks.next() {
        match block.language {
            "python" | "toml" => std::fs::write(folder.join(block.file()), block.text).unwrap(),
            "diff" => edit(&folder.join(block.file()), &block.side('-'), &block.side('+')),
            "sh" => {
                let shown = blocks.next().expect("a command should be followed by its output").text;
                let verdict = shown.split(':').next().unwrap();
                let (printed, _) = exits(i32::from(verdict == "INVALID"), as_printed(folder, block.text));
                // Counts and keys vary between runs, so only each line's first word is compared.
                for word in shown.lines().filter_map(|line| line.split_whitespace().next()) {
                    assert!(printed.lines().any(|line| line.trim_start().starts_with(word)), "{word}: {printed}");
                }
                assert!(folder.join("runs/latest/report.html").is_file());
                verdicts.push(verdict);
            }
            other => panic!("the tutorial has a block of {other:?}, which this test cannot follow"),
        }
    }
    assert_eq!(verdicts, ["VALID", "INVALID", "VALID"]);
}
