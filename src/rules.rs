//! The engine: gestures, rule sets as tables, and one pure [`decide`].
//!
//! ```
//! use rps::rules::{Gesture, Outcome, Ruleset, decide};
//!
//! let verdict = decide(Ruleset::Classic, Gesture::Paper, Gesture::Scissors)?;
//! assert_eq!(verdict.outcome, Outcome::Loss);
//! assert_eq!(verdict.rule.unwrap().to_string(), "Scissors beats paper.");
//! # Ok::<(), rps::rules::NotInRuleset>(())
//! ```

use std::fmt;

use serde::{Deserialize, Serialize};

use Gesture::{Lizard, Paper, Rock, Scissors, Spock};

/// What a player throws.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Gesture {
    Rock,
    Paper,
    Scissors,
    Spock,
    Lizard,
}

/// A result, seen from one player's side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Win,
    Loss,
    Tie,
}

/// One line of a rule set: paper "disproves" Spock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub winner: Gesture,
    pub verb: &'static str,
    pub loser: Gesture,
}

/// Which gestures are in play. Each rule set extends the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ruleset {
    #[default]
    Classic,
    Spock,
    LizardSpock,
}

/// What [`decide`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// From the player's side.
    pub outcome: Outcome,
    /// `None` for a tie.
    pub rule: Option<Rule>,
}

/// A gesture that the rule set does not have, such as Spock in the classic game.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{gesture} is not part of the {ruleset} rules")]
pub struct NotInRuleset {
    pub gesture: Gesture,
    pub ruleset: Ruleset,
}

/// Every gesture in menu order, and its name.
const GESTURES: &[(Gesture, &str)] =
    &[(Rock, "rock"), (Paper, "paper"), (Scissors, "scissors"), (Spock, "Spock"), (Lizard, "lizard")];

/// Every rule. A rule set has those whose two gestures it has.
const RULES: &[(Gesture, &str, Gesture)] = &[
    (Rock, "beats", Scissors),
    (Scissors, "beats", Paper),
    (Paper, "beats", Rock),
    (Spock, "smashes", Scissors),
    (Paper, "disproves", Spock),
    (Spock, "vaporizes", Rock),
    (Rock, "crushes", Lizard),
    (Scissors, "decapitates", Lizard),
    (Lizard, "eats", Paper),
    (Lizard, "poisons", Spock),
];

/// Every rule set, its name, and how many of the gestures it has.
const RULESETS: &[(Ruleset, &str, usize)] =
    &[(Ruleset::Classic, "classic", 3), (Ruleset::Spock, "spock", 4), (Ruleset::LizardSpock, "lizard-spock", 5)];

/// Judges the player's gesture against the opponent's.
pub fn decide(ruleset: Ruleset, player: Gesture, opponent: Gesture) -> Result<Verdict, NotInRuleset> {
    let (player, opponent) = (ruleset.admit(player)?, ruleset.admit(opponent)?);
    let by = |outcome: Outcome, winner: Gesture, loser: Gesture| {
        let rule = ruleset.rules().find(|rule| (rule.winner, rule.loser) == (winner, loser))?;
        Some(Verdict { outcome, rule: Some(rule) })
    };
    let decided = by(Outcome::Win, player, opponent).or_else(|| by(Outcome::Loss, opponent, player));
    Ok(decided.unwrap_or(Verdict { outcome: Outcome::Tie, rule: None }))
}

impl Gesture {
    /// The name as it stands in the middle of a sentence.
    pub fn name(self) -> &'static str {
        GESTURES[self as usize].1
    }
}

impl Ruleset {
    /// Every rule set, smallest first.
    pub fn all() -> impl Iterator<Item = Self> {
        RULESETS.iter().map(|row| row.0)
    }

    /// The name as it is typed on a command line.
    pub fn name(self) -> &'static str {
        RULESETS[self as usize].1
    }

    /// The gestures in play, in menu order.
    pub fn gestures(self) -> impl ExactSizeIterator<Item = Gesture> + Clone {
        GESTURES[..RULESETS[self as usize].2].iter().map(|row| row.0)
    }

    /// The rules in play.
    pub fn rules(self) -> impl Iterator<Item = Rule> {
        let rules = RULES.iter().map(|&(winner, verb, loser)| Rule { winner, verb, loser });
        rules.filter(move |rule| self.admit(rule.winner).and(self.admit(rule.loser)).is_ok())
    }

    /// The gesture at a place in the menu, counting from 1.
    pub fn numbered(self, number: usize) -> Option<Gesture> {
        self.gestures().nth(number.checked_sub(1)?)
    }

    /// Checks that a gesture is in play.
    pub fn admit(self, gesture: Gesture) -> Result<Gesture, NotInRuleset> {
        self.gestures().nth(gesture as usize).ok_or(NotInRuleset { gesture, ruleset: self })
    }
}

impl fmt::Display for Gesture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Ruleset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A whole sentence: "Scissors beats paper."
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (initial, rest) = self.winner.name().split_at(1);
        write!(f, "{}{rest} {} {}.", initial.to_uppercase(), self.verb, self.loser)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The player's gesture is the row. Both run rock, paper, scissors, Spock, lizard.
    const EXPECTED: [(Ruleset, &[&str]); 3] = [
        (Ruleset::Classic, &["TLW", "WTL", "LWT"]),
        (Ruleset::Spock, &["TLWL", "WTLW", "LWTL", "WLWT"]),
        (Ruleset::LizardSpock, &["TLWLW", "WTLWL", "LWTLW", "WLWTL", "LWLWT"]),
    ];
    const ORDER: [Gesture; 5] = [Rock, Paper, Scissors, Spock, Lizard];

    #[test]
    fn every_pair_matches_the_table() {
        let mut pairs = 0;
        for (ruleset, rows) in EXPECTED {
            assert!(ruleset.gestures().eq(ORDER.into_iter().take(rows.len())));
            for (player, row) in ORDER.into_iter().zip(rows) {
                for (opponent, letter) in ORDER.into_iter().zip(row.chars()) {
                    let verdict = decide(ruleset, player, opponent).unwrap();
                    let expected = match letter {
                        'W' => (Outcome::Win, Some(player)),
                        'L' => (Outcome::Loss, Some(opponent)),
                        _ => (Outcome::Tie, None),
                    };
                    assert_eq!((verdict.outcome, verdict.rule.map(|rule| rule.winner)), expected);
                    pairs += 1;
                }
            }
        }
        assert_eq!(pairs, 9 + 16 + 25);
    }

    #[test]
    fn rules_read_as_sentences() {
        let sentences: Vec<_> = Ruleset::LizardSpock.rules().map(|rule| rule.to_string()).collect();
        assert_eq!(
            sentences.join(" "),
            "Rock beats scissors. Scissors beats paper. Paper beats rock. Spock smashes scissors. \
             Paper disproves Spock. Spock vaporizes rock. Rock crushes lizard. Scissors decapitates lizard. \
             Lizard eats paper. Lizard poisons Spock."
        );
        assert_eq!(Ruleset::all().map(|ruleset| ruleset.rules().count()).collect::<Vec<_>>(), [3, 6, 10]);
    }

    #[test]
    fn the_classic_menu_has_three_places() {
        let menu = [0, 1, 2, 3, 4].map(|number| Ruleset::Classic.numbered(number));
        assert_eq!(menu, [None, Some(Rock), Some(Paper), Some(Scissors), None]);
    }

    #[test]
    fn a_gesture_from_a_larger_game_is_refused() {
        assert!(decide(Ruleset::Classic, Spock, Rock).is_err());
        assert!(decide(Ruleset::Spock, Rock, Lizard).is_err());
    }

    #[test]
    fn the_engine_has_no_if() {
        let (source, _tests) = include_str!("rules.rs").split_once("#[cfg(test)]").unwrap();
        assert!(!source.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "if"));
    }
}
