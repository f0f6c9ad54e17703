//! Sharing the rest of the budget among the searches.
//!
//! Batches of proposals wait in one queue, which the compilers and the timer both work through in order, so that later
//! batches compile while earlier ones are timed. A visit to a problem ends with a race if it found something faster.
//! Whenever a run stops, then, every stored winner is raced and verified, and only one race needs time kept for it.

use std::collections::VecDeque;
use std::thread;
use std::time::Duration;

use kernsmith_core::{Config, DeviceKind, Timing};

use super::task::Task;
use super::training::borrow_winners;
use super::trials::seconds;
use super::workers::Side;
use super::{Event, Session, SessionError, Shortfall, Stage};
use crate::store::Winner;

/// This share of the budget is divided evenly, and the rest by the time to gain. Without it, a small problem beside a
/// large one would never be searched, though its evaluations cost next to nothing.
const EVEN_SHARE: f64 = 0.4;
/// A problem is visited about this often, so that the shares can follow what the searches find.
const VISITS: f64 = 2.0;
/// First visits are equally long, and take this share of the time between them.
const FIRST_VISITS_SHARE: f64 = 0.6;
/// A later visit lasts at least this many times what arriving and racing cost.
const LEAST_VISIT_RATIO: u32 = 2;
/// A challenger must have been faster than the winner by this ratio to be worth a race.
const CHALLENGE_RATIO: f64 = 1.005;

struct Batch {
    task: usize,
    configs: Vec<Config>,
}

/// One task's claim on the budget.
#[derive(Clone, Copy, Default)]
struct Account {
    /// The time used, with the estimated time of its queued batches.
    charged: Duration,
    queued: usize,
    is_visited: bool,
    /// The search's last estimate of the share of time still to gain.
    gain: f64,
}

struct Schedule {
    queue: VecDeque<(Batch, Duration)>,
    accounts: Vec<Account>,
    /// The task whose visit is being planned, and what its account may be charged before that visit ends.
    visit: Option<(usize, Duration)>,
    /// The time that the searches share.
    total: Duration,
    first_visit: Duration,
    /// What an evaluation has lately cost beyond its estimate, which is mostly the wait for a compiler.
    wait: Duration,
    batch_size: usize,
    /// How many configurations to keep queued.
    depth: usize,
}

impl Session<'_> {
    /// Searches until the budget is spent or every search has converged.
    pub(super) fn search(&mut self, tasks: &mut [Task]) -> Result<(), SessionError> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let (batch_size, depth) =
            if self.key.kind == DeviceKind::Cpu { (2, 1) } else { (cores.clamp(2, 8), 2 * cores) };
        let accounts = vec![Account { gain: 1.0, ..Account::default() }; tasks.len()];
        let (total, wait) = (self.remaining(), Duration::ZERO);
        let searches = tasks.iter().filter(|task| task.wants_search).count();
        let first_visit = total.mul_f64(FIRST_VISITS_SHARE) / searches.max(1) as u32;
        let mut schedule =
            Schedule { queue: VecDeque::new(), accounts, visit: None, total, first_visit, wait, batch_size, depth };

        // A run that was killed may have left a challenger that never raced.
        for task in tasks.iter_mut().filter(|task| task.wants_search && !task.has_raced) {
            if self.remaining() > schedule.total / 2 {
                self.end_visit(task)?;
            }
        }
        let mut current = None;
        loop {
            self.plan_ahead(&mut schedule, tasks)?;
            let Some((Batch { task: index, configs }, estimate)) = schedule.queue.pop_front() else { break };
            if current != Some(index) {
                current.replace(index).map(|last| self.end_visit(&mut tasks[last])).transpose()?;
                self.tell(Event::Working { problem: &tasks[index].problem, stage: Stage::Search });
                borrow_winners(tasks, index);
            }
            let start = self.clock.elapsed();
            self.evaluate_batch(&mut tasks[index], &configs)?;
            let took = self.clock.elapsed().saturating_sub(start);
            let wait = (took / configs.len() as u32).saturating_sub(self.evaluation_cost(&tasks[index]));
            if self.key.kind != DeviceKind::Cpu {
                schedule.wait = (3 * schedule.wait + wait) / 4;
            }
            let account = &mut schedule.accounts[index];
            account.charged = account.charged.saturating_sub(estimate) + took;
            account.queued -= configs.len();
            account.gain = tasks[index].search.expected_gain();
            if tasks[index].initial.is_empty()
                && tasks[index].search.has_converged()
                && self.effort.max_evaluations.is_none()
            {
                account.gain = 0.0;
            }
        }
        current.map_or(Ok(()), |last| self.end_visit(&mut tasks[last]))
    }

    fn evaluate_batch(&mut self, task: &mut Task, configs: &[Config]) -> Result<(), SessionError> {
        for config in configs {
            if !self.has_time_for(task) || task.shortfall.is_some() {
                break;
            }
            // The search can propose an initial configuration that was queued and not yet observed.
            if task.tried.contains(config) {
                continue;
            }
            match self.workers.turn(Side::Ours).open(&task.problem)? {
                Ok(()) => self.evaluate(task, config)?,
                Err(failure) => task.give_up(Shortfall::Failed(failure)),
            }
        }
        Ok(())
    }

    /// Races the task again if its search has a new best.
    fn end_visit(&mut self, task: &mut Task) -> Result<(), SessionError> {
        let Some((winner, (challenger, timing))) = task.winner.as_ref().zip(task.passed.first()) else { return Ok(()) };
        let holder = task.passed.iter().find(|(config, _)| *config == winner.config);
        let holder_us = holder.map_or(winner.timing.time_us, |(_, timing)| timing.time_us);
        // The holder's time in the search may have been a lucky one, so any newcomer that beats its race counts too.
        let is_newcomer_ahead = |(config, timing): &(Config, Timing)| {
            !task.outraced.contains(config) && timing.time_us * CHALLENGE_RATIO < winner.timing.time_us
        };
        let is_challenged = (!task.outraced.contains(challenger) && timing.time_us * CHALLENGE_RATIO < holder_us)
            || task.passed.iter().take(2).any(is_newcomer_ahead);
        if is_challenged && let Err(failure) = self.race(task)? {
            task.give_up(Shortfall::Failed(failure));
        }
        Ok(())
    }

    /// Whether the cap on evaluations allows another.
    pub(super) fn may_evaluate(&self, task: &Task) -> bool {
        self.effort.max_evaluations.is_none_or(|most| task.evaluations < most)
    }

    fn has_time_for(&self, task: &Task) -> bool {
        self.remaining() > self.evaluation_cost(task) + self.race_cost(task)
    }

    fn evaluation_cost(&self, task: &Task) -> Duration {
        // An evaluation makes at least four calls. One that hung or waited for a compiler says little about the next.
        let call_us = task.best_us().filter(|_| !task.problem.is_of_size()).unwrap_or_default();
        let least = seconds(4.0 * call_us / 1e6).max(Duration::from_millis(2));
        task.costs.evaluation.min(task.costs.arrival).max(least)
    }

    fn race_cost(&self, task: &Task) -> Duration {
        if task.has_raced { task.costs.race } else { self.race_allowance + 6 * self.evaluation_cost(task) }
    }

    /// Fills the queue, and has what is added compiled.
    fn plan_ahead(&mut self, schedule: &mut Schedule, tasks: &mut [Task]) -> Result<(), SessionError> {
        while schedule.accounts.iter().map(|account| account.queued).sum::<usize>() < schedule.depth {
            let Some(index) = self.next_task(schedule, tasks) else { break };
            let (task, account) = (&mut tasks[index], &mut schedule.accounts[index]);
            let configs = task.next_batch(schedule.batch_size.min(self.evaluations_left(task, account)));
            if configs.is_empty() {
                account.gain = 0.0;
                continue;
            }
            let estimate = (self.evaluation_cost(task) + schedule.wait) * configs.len() as u32;
            account.charged += estimate;
            account.queued += configs.len();
            let wanted = configs.iter().map(|config| (task.problem.clone(), config.clone())).collect();
            self.workers.turn(Side::Ours).compile_ahead(wanted)?;
            schedule.queue.push_back((Batch { task: index, configs }, estimate));
        }
        Ok(())
    }

    fn evaluations_left(&self, task: &Task, account: &Account) -> usize {
        self.effort.max_evaluations.map_or(usize::MAX, |most| most.saturating_sub(task.evaluations + account.queued))
    }

    /// The task being visited, or once its visit is over, the one that is furthest behind its share.
    fn next_task(&self, schedule: &mut Schedule, tasks: &[Task]) -> Option<usize> {
        let accounts = &schedule.accounts;
        let is_open = |index: usize| {
            let (task, account) = (&tasks[index], &accounts[index]);
            let is_alive = task.wants_search && task.winner.is_some() && account.gain > 0.0;
            is_alive && self.evaluations_left(task, account) > 0 && self.has_time_for(task)
        };
        if let Some((index, _)) =
            schedule.visit.filter(|&(index, until)| accounts[index].charged < until && is_open(index))
        {
            return Some(index);
        }
        let can_arrive = |task: &Task| self.remaining() > task.costs.arrival + self.race_cost(task);
        let open: Vec<_> = (0..tasks.len()).filter(|&index| is_open(index) && can_arrive(&tasks[index])).collect();
        // A search's own estimate is rough, so it tilts the shares only within a factor of five.
        let stake = |index: usize| self.time_to_gain(&tasks[index]) * accounts[index].gain.clamp(0.01, 0.25).sqrt();
        let stakes: f64 = open.iter().map(|&index| stake(index)).sum();
        let share = |index: usize| EVEN_SHARE / open.len() as f64 + (1.0 - EVEN_SHARE) * stake(index) / stakes;
        let overhead = |index: usize| tasks[index].costs.arrival + self.race_cost(&tasks[index]);
        let lead = |index: usize| (accounts[index].charged + overhead(index)).as_secs_f64() / share(index);
        // No problem has a second visit while one that an even share can pay for has had none.
        let even = schedule.first_visit;
        let is_due = |index: usize| !accounts[index].is_visited && overhead(index) <= 2 * even;
        let order = |&a: &usize, &b: &usize| is_due(b).cmp(&is_due(a)).then(lead(a).total_cmp(&lead(b)));
        let index = open.iter().copied().min_by(order)?;

        let length = match accounts[index].is_visited {
            false => even.saturating_sub(overhead(index)).max(overhead(index)),
            true => {
                seconds(schedule.total.as_secs_f64() * share(index) / VISITS).max(LEAST_VISIT_RATIO * overhead(index))
            }
        };
        let charged = accounts[index].charged + overhead(index);
        schedule.accounts[index] = Account { charged, is_visited: true, ..accounts[index] };
        schedule.visit = Some((index, charged + length));
        Some(index)
    }

    /// The microseconds that the workload spends in a problem beyond what no kernel can avoid.
    fn time_to_gain(&self, task: &Task) -> f64 {
        let time_us = task.best_us().or(task.winner.as_ref().map(|winner| winner.timing.time_us)).unwrap_or_default();
        let least_us = self.floor_us(&task.problem).max(self.limits.as_ref().map_or(0.0, |limits| limits.launch_us));
        (task.calls * (time_us - least_us).max(0.02 * time_us)).max(f64::MIN_POSITIVE.sqrt())
    }

    /// Notes that the searches have had their budget, so that the same command has nothing left to do.
    pub(super) fn mark_finished(&self, tasks: &mut [Task]) -> Result<(), SessionError> {
        let budget_s = self.effort.budget.unwrap_or(self.budget).as_secs_f64();
        let share_s = budget_s / tasks.len() as f64;
        for task in tasks.iter_mut().filter(|task| task.wants_search) {
            let Some(winner) = task.winner.take() else { continue };
            let is_stored = task.stored.as_ref() == Some(&winner);
            let most = |now_s: f64, earlier_s: Option<f64>| {
                (!task.restricted).then_some(now_s.max(earlier_s.filter(|_| !self.effort.retune).unwrap_or_default()))
            };
            let winner = Winner {
                evaluations: task.evaluations,
                finished_budget_s: most(budget_s, winner.finished_budget_s),
                finished_share_s: most(share_s, winner.finished_share_s),
                ..winner
            };
            if is_stored {
                self.store.save_winner(&self.key, &task.problem, &winner, &[])?;
            }
            task.winner = Some(winner);
        }
        Ok(())
    }
}
