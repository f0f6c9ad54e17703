use std::collections::HashSet;
use std::sync::Arc;

use kernsmith_core::{Config, FailureKind, Family, Outcome, Param, Space};
use kernsmith_tune::search::Search;

use crate::geometric_mean;
use crate::simulated::{Simulated, members, problems, timed};

fn space(params: Vec<Param>, starts: Vec<Config>, is_legal: fn(&Config) -> bool) -> Space {
    Space { families: vec![Family { name: "test".into(), version: 1, params, starts, rules: Arc::new(is_legal) }] }
}

fn grid(side: usize, is_legal: fn(&Config) -> bool) -> Space {
    space(vec![Param::sizes("x", 0..side), Param::sizes("y", 0..side)], Vec::new(), is_legal)
}

fn numbers(config: &Config) -> Vec<usize> {
    config.values().map(|(name, _)| config.size(name).unwrap()).collect()
}

fn formula(mut outcome: impl FnMut(&[usize]) -> Outcome) -> impl FnMut(&Config) -> Outcome {
    move |config| outcome(&numbers(config))
}

fn bowl(values: &[usize], bottom: usize) -> Outcome {
    timed(10.0 + values.iter().map(|value| value.abs_diff(bottom).pow(2)).sum::<usize>() as f64)
}

#[test]
fn every_member_is_proposed_once_even_if_none_is_observed() {
    let space = grid(7, |config| config.size("x") != config.size("y"));
    let mut search = Search::new(space.clone(), 0);
    let mut proposed: Vec<_> = (0..10).flat_map(|_| search.propose(5)).collect();
    let mut all = members(&space.families[0]);
    proposed.sort();
    all.sort();
    assert_eq!(proposed, all);
    assert_eq!(search.expected_gain(), 0.0);
}

#[test]
fn odd_spaces_end_without_a_panic() {
    assert!(Search::new(Space::default(), 0).propose(3).is_empty());
    assert!(Search::new(grid(5, |_| false), 0).propose(3).is_empty());
    assert_eq!(Search::new(space(Vec::new(), Vec::new(), |_| true), 0).propose(3).len(), 1);
    for time_us in [0.0, 1.0, f64::NAN] {
        let mut search = Search::new(grid(5, |_| true), 0);
        search.run(formula(|_: &[usize]| timed(time_us)), 100, 2);
        assert_eq!(search.evaluations(), 25);
    }
}

#[test]
fn a_seed_repeats_its_search() {
    let device = Simulated::of(&"gemm:300x700x900".parse().unwrap());
    let log = |seed| {
        let mut evaluator = device.evaluator(0);
        Search::new(device.space(), seed).run(|config| evaluator.evaluate(config), 30, 4);
        evaluator.log
    };
    assert_eq!(log(1), log(1));
    assert_ne!(log(1), log(2));
}

#[test]
fn suggestions_come_first_and_resumed_work_is_not_repeated() {
    let config = |x: i64| Config::new("test").with("x", x).with("y", 1);
    let mut search = Search::new(grid(4, |_| true), 0);
    [3, 9, 0, 2].into_iter().for_each(|x| search.suggest(config(x)));
    search.observe(&config(0), &timed(5.0));
    search.observe(&config(1), &Err(FailureKind::Surroundings.because("busy")));
    assert_eq!(search.propose(2), [config(3), config(2)]);
    let rest: HashSet<_> = search.propose(100).into_iter().collect();
    assert!(rest.len() == 13 && rest.contains(&config(1)));
    assert_eq!((search.evaluations(), search.best().unwrap().0), (1, &config(0)));

    search.observe(&config(0), &Err(FailureKind::Wrong.because("found out later")));
    assert!(search.best().is_none());
}

#[test]
fn a_trillion_points_of_which_few_are_legal_are_searched_from_one_start() {
    let names = ('a'..='l').map(String::from);
    let start = names.clone().fold(Config::new("test"), |config, name| config.with(name, 2));
    let is_smooth = |config: &Config| numbers(config).windows(2).all(|pair| pair[0].abs_diff(pair[1]) <= 1);
    let mut search =
        Search::new(space(names.map(|name| Param::sizes(&name, 0..10)).collect(), vec![start], is_smooth), 0);
    search.run(formula(|values: &[usize]| bowl(values, 5)), 100, 4);
    // The start takes 118, and the optimum 10.
    assert!(search.best().unwrap().1.time_us <= 20.0, "{:?}", search.best());
}

#[test]
fn it_learns_where_configurations_fail() {
    let mut failures = 0;
    let evaluate = |values: &[usize]| {
        failures += usize::from(values[0] < 20);
        if values[0] < 20 { Err(FailureKind::Build.because("too small")) } else { bowl(values, 25) }
    };
    let mut search = Search::new(grid(30, |_| true), 0);
    search.run(formula(evaluate), 45, 1);
    // Chance would give 30.
    assert!(failures <= 15, "{failures}");
    assert_eq!(search.best().unwrap().1.time_us, 10.0);
}

#[test]
fn starts_and_estimates_make_a_few_evaluations_enough() {
    let fraction = |evaluations: usize, batch: usize| {
        geometric_mean(problems(24, 1).iter().map(Simulated::of).map(|device| {
            let mut search = Search::new(device.space(), 0);
            let mut evaluator = device.evaluator(0);
            search.run(|config| evaluator.evaluate(config), evaluations, batch);
            device.optimum_us() / device.time_us(search.best().unwrap().0)
        }))
    };
    let fractions = [fraction(1, 1), fraction(16, 1), fraction(32, 8)];
    assert!(fractions[0] < 0.85 && fractions[1] > 0.95 && fractions[2] > 0.95, "{fractions:?}");
}

#[test]
fn it_stops_by_itself_near_the_optimum() {
    let fractions = problems(8, 2).into_iter().map(|problem| {
        let device = Simulated::of(&problem);
        let (mut search, mut evaluator) = (Search::new(device.space(), 0), device.evaluator(0));
        while !search.has_converged() {
            search.run(|config| evaluator.evaluate(config), search.evaluations() + 2, 2);
            assert!(search.evaluations() < 200, "{problem}");
        }
        device.optimum_us() / device.time_us(search.best().unwrap().0)
    });
    assert!(geometric_mean(fractions) > 0.98);
}
