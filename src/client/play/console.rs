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
    /// A line that was read only to learn that there is one.
    ahead: Option<String>,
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
        Self { lines, ahead: None, prompting: false, closed: false }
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
        let line = match self.ahead.take() {
            _ if self.closed => None,
            None => self.lines.recv().await,
            ahead => ahead,
        }?;
        // A terminal has echoed the end of the line.
        self.prompting &= !(stdin().is_terminal() && stdout().is_terminal());
        Some(line)
    }

    /// Whether the input is known to have nothing more.
    pub fn is_spent(&self) -> bool {
        self.ahead.is_none() && self.lines.is_closed() && self.lines.is_empty()
    }

    /// What comes while nothing is asked for. A person's line is given, so that it cannot become their
    /// next move. A pipe's lines are kept, and its end is given only if `unseated`.
    pub async fn unasked(&mut self, unseated: bool) -> Option<String> {
        if stdin().is_terminal() {
            return self.line().await;
        }
        if unseated && self.ahead.is_none() {
            self.ahead = Some(self.lines.recv().await?);
        }
        std::future::pending().await
    }

    fn write(&mut self, text: impl Display) {
        let start = if std::mem::take(&mut self.prompting) { "\n" } else { "" };
        // This strips the colours unless they go to a terminal.
        let mut out = anstream::stdout();
        self.closed |= write!(out, "{start}{text}").and_then(|()| out.flush()).is_err();
    }
}
