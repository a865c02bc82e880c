//! What a person may type.

use crate::client::printable;
use crate::rules::{Gesture, Ruleset};

pub fn menu(ruleset: Ruleset) -> String {
    (1..).zip(ruleset.gestures()).map(|(number, gesture)| format!("{number}) {gesture}")).collect::<Vec<_>>().join("  ")
}

/// A number, a word in any case, or an unambiguous start of one. Otherwise, what is wrong.
pub fn gesture(ruleset: Ruleset, line: &str) -> Result<Gesture, String> {
    let (typed, count) = (tidy(line), ruleset.gestures().len());
    let hint = format!("Type a number from 1 to {count}, a gesture's name, or q to quit.");
    if typed.is_empty() {
        return Err(format!("You typed nothing. {hint}"));
    }
    let shown: String = printable(&typed).chars().take(40).collect();
    if typed.parse::<f64>().is_ok_and(f64::is_finite) {
        let numbered = typed.parse().ok().and_then(|number| ruleset.numbered(number));
        return numbered.ok_or_else(|| format!("{shown} is not on the menu. {hint}"));
    }
    match ruleset.gestures().filter(|gesture| gesture.name().to_lowercase().starts_with(&typed)).collect::<Vec<_>>()[..]
    {
        [gesture] => Ok(gesture),
        [] => Err(format!("\"{shown}\" is not a gesture in the {ruleset} game. {hint}")),
        ref several => {
            let names: Vec<_> = several.iter().map(|gesture| gesture.name()).collect();
            Err(format!("\"{shown}\" could be {}. Type more of it.", names.join(" or ")))
        }
    }
}

pub fn yes_or_no(line: &str) -> Option<bool> {
    let typed = Some(tidy(line)).filter(|typed| !typed.is_empty())?;
    [("yes", true), ("no", false), ("quit", false)]
        .into_iter()
        .find(|(word, _)| word.starts_with(&typed))
        .map(|(_, yes)| yes)
}

pub fn is_quit(line: &str) -> bool {
    matches!(&*tidy(line), "q" | "quit" | "exit")
}

/// A file of moves that was saved on Windows may begin with a byte-order mark.
fn tidy(line: &str) -> String {
    line.trim_start_matches('\u{FEFF}').trim().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_words_and_starts_are_taken() {
        for typed in ["3", " 3\r\n", "scissors", "SCISSORS", "Sc", "s", "\u{FEFF}s"] {
            assert_eq!(gesture(Ruleset::Classic, typed), Ok(Gesture::Scissors));
        }
        assert_eq!(gesture(Ruleset::Spock, "sp"), Ok(Gesture::Spock));
        assert_eq!(["Y", "yes ", "N", "", "maybe"].map(yes_or_no), [Some(true), Some(true), Some(false), None, None]);
    }

    #[test]
    fn anything_else_is_told_what_is_wrong() {
        for (ruleset, typed, message) in [
            (Ruleset::Classic, " \r\n", "typed nothing"),
            (Ruleset::Classic, "4", "4 is not on the menu"),
            (Ruleset::Classic, "0", "0 is not on the menu"),
            (Ruleset::Classic, "-1", "-1 is not on the menu"),
            (Ruleset::Classic, "99999999999999999999999", "is not on the menu"),
            (Ruleset::Classic, "spock", "\"spock\" is not a gesture in the classic game"),
            (Ruleset::Classic, "\x1b[2J", "\"\u{FFFD}[2j\" is not a gesture"),
            (Ruleset::Spock, "s", "could be scissors or Spock"),
        ] {
            assert!(gesture(ruleset, typed).unwrap_err().contains(message), "{typed}");
        }
    }
}
