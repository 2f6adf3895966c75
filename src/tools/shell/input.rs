//! Where commands come from: a terminal, a file or a pipe.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use tokio::sync::mpsc::Receiver;

use super::PROMPT;
use super::completion::Names;
use crate::config::properties::decode;
use crate::tools::cli::kafka::input::{Lines, read_lines};

const SCRIPT_MAX_BYTES: u64 = 16 << 20;
const HISTORY_FILE: &str = ".klamm_history";

type LineEditor = Box<Editor<Names, FileHistory>>;

pub struct Input {
    /// Read, and not yet run.
    lines: VecDeque<String>,
    source: Source,
}

enum Source {
    /// The editor is away while it reads.
    Terminal(Option<LineEditor>),
    /// Its lines are run as they come.
    Pipe(Receiver<io::Result<Lines>>),
    File,
}

impl Input {
    pub fn open(script: Option<&Path>) -> io::Result<Self> {
        let mut lines = VecDeque::new();
        let source = match script.filter(|it| *it != Path::new("-")) {
            Some(path) => {
                let unreadable = |error| io::Error::other(format!("cannot read {path:?}: {error}"));
                lines = lines_of(&read_script(path).map_err(unreadable)?);
                Source::File
            }
            None if io::stdin().is_terminal() => {
                Source::Terminal(Some(editor().map_err(io::Error::other)?))
            }
            None => Source::Pipe(read_lines(None)?),
        };
        Ok(Self { lines, source })
    }

    pub fn is_typed(&self) -> bool {
        matches!(self.source, Source::Terminal(_))
    }

    /// Also tells whether the user has just typed the line, and so has it on the screen.
    pub async fn next(&mut self, names: Names) -> io::Result<Option<(String, bool)>> {
        if let Source::Terminal(home) = &mut self.source
            && let Some(mut editor) = home.take_if(|_| self.lines.is_empty())
        {
            editor.set_helper(Some(names));
            // On another thread, so that requests that are under way go on meanwhile.
            let read = move || (read_line(&mut editor), editor);
            let (text, editor) = tokio::task::spawn_blocking(read).await?;
            *home = Some(editor);
            // What is pasted may be many lines.
            self.lines
                .extend(text?.iter().flat_map(|it| lines_of(it.trim().as_bytes())));
            if self.lines.len() == 1 {
                return Ok(self.lines.pop_front().map(|line| (line, true)));
            }
        }
        while self.lines.is_empty()
            && let Source::Pipe(pipe) = &mut self.source
            && let Some(arrived) = pipe.recv().await
        {
            self.lines
                .extend(arrived?.iter().flat_map(|it| lines_of(it)));
        }
        Ok(self.lines.pop_front().map(|line| (line, false)))
    }
}

fn read_script(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(SCRIPT_MAX_BYTES + 1)
        .read_to_end(&mut bytes)?;
    match bytes.len() as u64 > SCRIPT_MAX_BYTES {
        true => Err(io::Error::other("a script may have at most 16 MiB")),
        false => Ok(bytes),
    }
}

fn lines_of(bytes: &[u8]) -> VecDeque<String> {
    // A page that is copied from has spaces that do not break, and Windows may end a file with Ctrl-Z.
    let text = decode(bytes).replace("\r\n", "\n").replace('\u{a0}', " ");
    let lines = text.trim_end_matches('\x1a').split(['\n', '\r']);
    lines
        .map(|it| it.trim().trim_start_matches(PROMPT).to_owned())
        .collect()
}

fn editor() -> rustyline::Result<LineEditor> {
    let config = Config::builder().completion_type(CompletionType::List);
    let mut editor = Editor::with_config(config.max_history_size(1000)?.build())?;
    // A shell works as well without a history from before.
    let _ = std::env::home_dir().map(|home| editor.load_history(&home.join(HISTORY_FILE)));
    Ok(Box::new(editor))
}

fn read_line(editor: &mut LineEditor) -> io::Result<Option<String>> {
    match editor.readline(PROMPT) {
        Ok(line) => {
            let _ = editor.add_history_entry(&line);
            let _ =
                std::env::home_dir().map(|home| editor.append_history(&home.join(HISTORY_FILE)));
            Ok(Some(line))
        }
        Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
        Err(ReadlineError::Eof) => Ok(None),
        Err(error) => Err(io::Error::other(error)),
    }
}
