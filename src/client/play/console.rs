//! The terminal, or the pipes that stand in for it.

use std::fmt::Display;
use std::io::{BufRead, IsTerminal, Read, Write, stdin, stdout};

use anstyle::{AnsiColor, Style};
use tokio::sync::mpsc;

use crate::rules::Outcome;

pub const FAINT: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
const LONGEST_LINE: u64 = 4096;

pub fn colour(outcome: Outcome) -> Style {
    let colour = match outcome {
        Outcome::Win => AnsiColor::Green,
        Outcome::Loss => AnsiColor::Red,
        Outcome::Tie => AnsiColor::Yellow,
    };
    colour.on_default().bold()
}

pub struct Console {
    lines: mpsc::Receiver<String>,
    /// The cursor stands after a prompt.
    prompting: bool,
    /// Nobody is reading any more, as after `| head`.
    closed: bool,
}

impl Console {
    pub fn open() -> Self {
        // A read cannot be interrupted, so it gets a thread that nothing waits for.
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || {
            let (mut input, mut line) = (stdin().lock(), Vec::new());
            while input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
                if line.len() as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
                    let _ = input.skip_until(b'\n');
                }
                if sender.blocking_send(String::from_utf8_lossy(&std::mem::take(&mut line)).into()).is_err() {
                    return;
                }
            }
        });
        Self { lines, prompting: false, closed: false }
    }

    pub fn say(&mut self, text: impl Display) {
        self.write(format_args!("{text}\n"));
    }

    pub fn prompt(&mut self, text: impl Display) {
        self.write(format_args!("{text} "));
        self.prompting = true;
    }

    /// `None` at the end of input.
    pub async fn line(&mut self) -> Option<String> {
        let line = if self.closed { None } else { self.lines.recv().await }?;
        // A terminal has echoed the end of the line.
        self.prompting &= !(stdin().is_terminal() && stdout().is_terminal());
        Some(line)
    }

    fn write(&mut self, text: impl Display) {
        let start = if std::mem::take(&mut self.prompting) { "\n" } else { "" };
        // This strips the colours unless they go to a terminal.
        let mut out = anstream::stdout();
        self.closed |= write!(out, "{start}{text}").and_then(|()| out.flush()).is_err();
    }
}
