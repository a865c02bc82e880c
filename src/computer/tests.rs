use rand::SeedableRng;
use rand::rngs::StdRng;

use super::expert::{OPENING, ROUNDS_A_CALL};
use super::payoffs::Payoffs;
use super::*;
use crate::rules::Gesture::{Lizard, Paper, Rock, Scissors, Spock};
use crate::rules::{Outcome, decide};

fn expert(ruleset: Ruleset) -> Computer {
    Computer::new(Level::Expert, ruleset)
}

fn outcome(ruleset: Ruleset, own: Gesture, theirs: Gesture) -> Outcome {
    decide(ruleset, own, theirs).unwrap().outcome
}

/// The last gesture in the menu that beats this one.
fn beating(ruleset: Ruleset, gesture: Gesture) -> Gesture {
    ruleset.gestures().filter(|&other| outcome(ruleset, other, gesture) == Outcome::Win).last().unwrap()
}

fn random_rounds(ruleset: Ruleset, count: usize, seed: u64) -> Vec<Seen> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut draw = || ruleset.gestures().choose(&mut rng).unwrap();
    (0..count).map(|_| Seen { own: draw(), theirs: draw() }).collect()
}

/// Plays the expert against a player, and returns the rounds.
fn play(ruleset: Ruleset, count: usize, mut player: impl FnMut(&[Seen]) -> Gesture) -> Vec<Seen> {
    let (mut computer, mut rng, mut rounds) = (expert(ruleset), StdRng::seed_from_u64(1), Vec::new());
    for _ in 0..count {
        let own = computer.choose(rounds.iter().copied(), &mut rng);
        rounds.push(Seen { own, theirs: player(&rounds) });
    }
    rounds
}

/// The computer's net wins a round.
fn net(ruleset: Ruleset, rounds: &[Seen]) -> f64 {
    let count = |wanted| rounds.iter().filter(|seen| outcome(ruleset, seen.own, seen.theirs) == wanted).count() as f64;
    (count(Outcome::Win) - count(Outcome::Loss)) / rounds.len() as f64
}

/// Checks, in each rule set, the expert's net wins in the last 50 of so many rounds.
fn assert_beats(count: usize, least: f64, player: impl Fn(Ruleset, &[Seen]) -> Gesture) {
    for ruleset in Ruleset::all() {
        let rounds = play(ruleset, count, |rounds| player(ruleset, rounds));
        let net = net(ruleset, &rounds[count - 50..]);
        assert!(net >= least, "{net} a round under the {ruleset} rules");
    }
}

#[test]
fn a_new_computer_is_small_and_holds_nothing() {
    assert!(size_of::<Computer>() <= 16);
    assert_eq!(expert(Ruleset::Classic).heap_bytes(), 0);
}

#[test]
fn the_random_level_draws_each_gesture_equally_whatever_it_has_seen() {
    let (rounds, mut rng) = ([Seen { own: Paper, theirs: Rock }; 50], StdRng::seed_from_u64(1));
    for ruleset in Ruleset::all() {
        let (mut computer, mut counts) = (Computer::new(Level::Random, ruleset), vec![0; ruleset.gestures().len()]);
        for _ in 0..1000 * counts.len() {
            counts[computer.choose(rounds.into_iter(), &mut rng) as usize] += 1;
        }
        assert!(counts.iter().all(|count| (900..1100).contains(count)), "{counts:?}");
        assert_eq!(computer.heap_bytes(), 0);
    }
}

#[test]
fn no_gesture_beats_the_equilibrium() {
    fn check<const N: usize>(ruleset: Ruleset, expected: [f32; N]) {
        let payoffs = Payoffs::<N>::new(ruleset);
        assert_eq!((payoffs.equilibrium, ruleset.gestures().len()), (expected, N));
        assert!((0..N).all(|theirs| payoffs.expected(payoffs.equilibrium, theirs) >= 0.0));
    }
    check(Ruleset::Classic, [1.0 / 3.0; 3]);
    check(Ruleset::Spock, [0.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0]);
    check(Ruleset::LizardSpock, [0.2; 5]);
}

#[test]
fn it_never_plays_rock_in_the_spock_game() {
    let noise = random_rounds(Ruleset::Spock, 200, 2);
    let against_noise = play(Ruleset::Spock, 200, |rounds| noise[rounds.len()].theirs);
    let against_scissors = play(Ruleset::Spock, 50, |_| Scissors);
    assert!(against_noise.iter().chain(&against_scissors).all(|seen| seen.own != Rock));
}

#[test]
fn it_beats_a_favourite_gesture_within_a_few_rounds() {
    for ruleset in Ruleset::all() {
        for gesture in ruleset.gestures() {
            let net = net(ruleset, &play(ruleset, 15, |_| gesture)[5..]);
            assert!(net >= 0.9, "{net} a round against {gesture} under the {ruleset} rules");
        }
    }
}

#[test]
fn it_beats_a_long_cycle() {
    assert_beats(150, 0.9, |ruleset, rounds| random_rounds(ruleset, 17, 3)[rounds.len() % 17].theirs);
}

#[test]
fn it_beats_staying_after_a_win_and_shifting_after_a_loss() {
    assert_beats(100, 0.9, |ruleset, rounds| match rounds.last() {
        Some(last) if outcome(ruleset, last.own, last.theirs) == Outcome::Loss => last.theirs,
        Some(last) => beating(ruleset, last.theirs),
        None => Rock,
    });
}

#[test]
fn it_beats_a_player_who_counts_its_gestures() {
    assert_beats(200, 0.5, |ruleset, rounds| {
        let count = |&gesture: &Gesture| rounds.iter().filter(|seen| seen.own == gesture).count();
        beating(ruleset, ruleset.gestures().max_by_key(count).unwrap())
    });
}

#[test]
fn it_follows_a_change_of_plan() {
    assert_beats(170, 0.9, |_, rounds| if rounds.len() < 100 { Rock } else { [Paper, Scissors][rounds.len() % 2] });
}

/// What a player who runs the same code, and so knows the chances exactly, can expect to gain a round over 1,000
/// rounds. `strike` says, from the best gain on offer, whether to take it or to throw the round.
fn gain_of_a_copy<const N: usize>(ruleset: Ruleset, strike: impl Fn(f32) -> bool) -> f32 {
    let (mut copy, payoffs, mut gained) = (Expert::<N>::new(ruleset), Payoffs::<N>::new(ruleset), 0.0);
    play(ruleset, 1000, |rounds| {
        let chances = copy.chances(rounds.iter().copied());
        let gain = |gesture: Gesture| -payoffs.expected(chances, gesture as usize);
        let best = ruleset.gestures().max_by(|&a, &b| gain(a).total_cmp(&gain(b))).unwrap();
        let gesture = if strike(gain(best)) { best } else { Paper };
        gained += gain(gesture);
        gesture
    });
    gained / 1000.0
}

fn assert_a_copy_gains_little(strike: fn(f32) -> bool) {
    let gains = [
        gain_of_a_copy::<3>(Ruleset::Classic, strike),
        gain_of_a_copy::<4>(Ruleset::Spock, strike),
        gain_of_a_copy::<5>(Ruleset::LizardSpock, strike),
    ];
    println!("a copy gains {gains:?} a round");
    assert!(gains.iter().all(|&gain| gain < 0.05));
}

#[test]
fn a_copy_of_its_code_gains_little() {
    assert_a_copy_gains_little(|_| true);
}

#[test]
fn a_copy_gains_little_by_baiting_it_while_it_plays_the_equilibrium() {
    assert_a_copy_gains_little(|gain| gain > 0.02);
}

#[test]
fn it_plays_the_equilibrium_once_it_is_out_guessed() {
    let (mut expert, payoffs) = (Expert::<3>::new(Ruleset::Classic), Payoffs::<3>::new(Ruleset::Classic));
    let (mut chances, mut rounds) = (expert.chances([].into_iter()), Vec::new());
    while rounds.is_empty() || chances != payoffs.equilibrium {
        let own = Ruleset::Classic.gestures().max_by(|&a, &b| chances[a as usize].total_cmp(&chances[b as usize]));
        rounds.extend(own.map(|own| Seen { own, theirs: beating(Ruleset::Classic, own) }));
        chances = expert.chances(rounds.iter().copied());
        assert!(rounds.len() < 30);
    }
}

#[test]
fn after_a_restart_it_catches_up_in_steps_and_then_plays_as_before() {
    let ruleset = Ruleset::Spock;
    let rounds =
        play(ruleset, 2 * ROUNDS_A_CALL + 10, |rounds| [Rock, Spock, Spock, Paper, Scissors][rounds.len() % 5]);
    let (mut steady, equilibrium) = (Expert::<4>::new(ruleset), Payoffs::<4>::new(ruleset).equilibrium);
    for played in 0..=rounds.len() {
        let so_far = || rounds[..played].iter().copied();
        let chances = steady.chances(so_far());
        if [3, OPENING - 1, OPENING, OPENING + 1, ROUNDS_A_CALL].contains(&played) {
            assert_eq!(Expert::<4>::new(ruleset).chances(so_far()), chances);
        } else if played == rounds.len() {
            let mut restarted = Expert::<4>::new(ruleset);
            assert_ne!(chances, equilibrium);
            assert_eq!([(); 3].map(|()| restarted.chances(so_far())), [equilibrium, equilibrium, chances]);
        }
    }
}

#[test]
fn rounds_that_make_no_sense_still_get_a_legal_gesture() {
    let (mut computer, mut rng) = (expert(Ruleset::Classic), StdRng::seed_from_u64(1));
    for count in [5, 40, 0, 7, 41] {
        let gesture = computer.choose(vec![Seen { own: Lizard, theirs: Spock }; count].into_iter(), &mut rng);
        assert!(Ruleset::Classic.admit(gesture).is_ok());
    }
}

/// Weighs computers by the growth of the process, which also checks what `heap_bytes` claims.
#[cfg(target_os = "linux")]
mod memory {
    use std::process::Command;
    use std::{env, fs, thread};

    use super::*;

    fn resident_bytes() -> usize {
        let memory = fs::read_to_string("/proc/self/smaps_rollup").unwrap();
        let kib = memory.lines().find_map(|line| line.strip_prefix("Anonymous:")?.strip_suffix("kB"));
        kib.unwrap().trim().parse::<usize>().unwrap() * 1024
    }

    /// Random rounds are the worst case, since they bring up the most situations.
    fn assert_fits(ruleset: Ruleset, played: usize, limit: usize) -> Vec<Computer> {
        let (rounds, mut rng) = (random_rounds(ruleset, played, 4), StdRng::seed_from_u64(1));
        let mut computer = expert(ruleset);
        for _ in 0..played.div_ceil(ROUNDS_A_CALL) {
            computer.choose(rounds.iter().copied(), &mut rng);
        }
        let (claimed, before) = (computer.heap_bytes(), resident_bytes());
        let mut copies = vec![computer.clone(); (16 << 20) / limit];
        let measured = (resident_bytes() - before) / copies.len();
        println!("{ruleset}, {played} rounds: {claimed} bytes claimed, {measured} measured");
        assert!(claimed <= limit && measured <= limit);
        // The allocator adds a header to each block.
        assert!(measured.abs_diff(claimed) <= 256 + claimed / 10);
        copies.push(computer);
        copies
    }

    #[test]
    fn a_match_fits_in_4_kib_after_5_rounds_and_256_kib_after_10_000() {
        // Other tests allocate too, so this one runs again in a process of its own.
        if env::var_os("RPS_TEST_ALONE").is_none() {
            let name = thread::current().name().unwrap().to_owned();
            let mut command = Command::new(env::current_exe().unwrap());
            let output = command.args([&name, "--exact", "--nocapture"]).env("RPS_TEST_ALONE", "1").output().unwrap();
            let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            println!("{report}");
            return assert!(output.status.success() && report.contains("measured"));
        }
        // Everything stays alive to the end, so that no case is handed memory that another has freed.
        let cases = Ruleset::all().flat_map(|ruleset| [(ruleset, 5, 4 << 10), (ruleset, 10_000, 256 << 10)]);
        let _alive: Vec<_> = cases.map(|(ruleset, played, limit)| assert_fits(ruleset, played, limit)).collect();
    }
}
