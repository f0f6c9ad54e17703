//! A program under `run` or `record` gets the signals that it would get without them.

use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};

use crate::user::User;

/// Runs each script in turn with the command's process as `$RUN`, waits for the program to name a signal after each, and
/// returns all that it named. Real-time signals queue up, so a second delivery cannot hide behind the first.
fn received(command: &str, scripts: &[&str]) -> Vec<String> {
    let user = User::new();
    user.shell("cc -o count $PROGRAMS/count_signals.c").expect(0);
    let mut command = user.shell_command(&format!("exec {command}"));
    let mut run = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    let send = |script: &str| {
        // The second child of the command is the one that it consults about each signal.
        let children = "until set -- $(cat /proc/$RUN/task/$RUN/children); [ $# = 2 ]; do sleep 0.01; done";
        user.shell(&format!("RUN={}; {children}; {script}", run.id())).expect(0);
    };
    let mut named = Vec::new();
    for script in scripts {
        send(script);
        named.extend(lines.next());
    }
    send("kill -USR1 $RUN");
    named.extend(lines);
    assert!(run.wait().unwrap().success());
    named
}

#[test]
fn each_signal_arrives_once_whether_it_is_sent_to_the_command_its_group_or_each_process() {
    let scripts = ["kill -TERM -$RUN", "kill -40 -$RUN", "kill -TERM $RUN", "kill -40 $RUN", "kill -40 $2 $1 $RUN"];
    for command in ["kernsmith run -- ./count", "kernsmith record -- ./count"] {
        assert_eq!(received(command, &scripts.repeat(3)), ["15", "40", "15", "40", "40"].repeat(3));
    }
}

#[test]
fn a_signal_is_passed_on_to_a_program_that_left_the_group_or_that_started_with_it_ignored_or_blocked() {
    assert_eq!(received("kernsmith run -- ./count apart", &["kill -TERM -$RUN"]), ["15"]);
    let command = "env --ignore-signal=INT --block-signal=TERM kernsmith run -- ./count";
    assert_eq!(received(command, &["kill -INT $RUN", "kill -TERM $RUN"]), ["2", "15"]);
}

#[test]
fn the_program_inherits_dispositions_and_the_mask() {
    let user = User::new();
    for env in ["env", "env --ignore-signal=PIPE,HUP,CHLD --block-signal=TERM,USR2,CHLD"] {
        let signals =
            |run| user.shell(&format!("{env} {run} grep -E '^Sig(Blk|Ign)' /proc/self/status")).expect(0).stdout;
        assert_eq!(signals("kernsmith run --"), signals(""));
        assert_eq!(signals("kernsmith record --"), signals(""));
    }
}

#[test]
fn the_command_ends_by_the_signal_that_ended_the_program() {
    let status = User::new().shell_command("exec kernsmith run -- sh -c 'kill -TERM $$'").output().unwrap().status;
    assert_eq!(status.signal(), Some(15));
}

#[test]
fn a_signal_for_the_programs_parent_goes_to_whoever_started_the_command() {
    let program = "kill -USR1 $PPID; until [ -e told ]; do sleep 0.01; done";
    User::new().shell(&format!("trap 'touch told' USR1; kernsmith run -- sh -c '{program}' & wait; wait $!")).expect(0);
}

#[test]
fn a_stop_signal_that_the_program_handles_arrives_once_and_stops_nothing() {
    for (name, number) in [("TSTP", "20"), ("TTIN", "21"), ("TTOU", "22")] {
        let scripts = [format!("kill -{name} -$RUN"), format!("kill -{name} $RUN")];
        assert_eq!(received("kernsmith run -- ./count", &[&scripts[0], &scripts[1]]), [number; 2]);
    }
}

/// A command in a group of its own, as a shell starts it.
struct Job {
    user: User,
    run: Child,
}

impl Job {
    fn start(command: &str) -> Self {
        let user = User::new();
        let mut command = user.shell_command(&format!("exec {command}"));
        let run = command.process_group(0).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { user, run }
    }

    /// Runs a script, then waits until the command and the program are in this state of `/proc/PID/stat`.
    #[track_caller]
    fn after(&self, script: &str, state: char) {
        let children = "set -- $(cat /proc/$RUN/task/$RUN/children)";
        let started = soon(&format!("{children}; [ $# = 2 ]"));
        let is_in_state = |pid| format!("grep -q ') {state}' /proc/{pid}/stat");
        // A program that has ended is no longer there to look at.
        let both = soon(&format!("{children}; {} && {}", is_in_state("$RUN"), is_in_state("${1:-$RUN}")));
        let run = self.run.id();
        self.user.shell(&format!("echo '{script}'; RUN={run}; {started}; PROGRAM=$1; {script}; {both}")).expect(0);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.run.kill().and_then(|()| self.run.wait());
    }
}

/// A script that waits for a condition, and fails if that takes long.
fn soon(condition: &str) -> String {
    format!("n=0; until {condition}; do [ $((n += 1)) -lt 1000 ] || exit 1; sleep 0.01; done")
}

#[test]
fn the_command_and_the_program_stop_and_go_on_together_whichever_is_signalled() {
    for command in ["kernsmith run -- cat", "kernsmith record -- cat"] {
        let job = Job::start(command);
        for stop in ["-TSTP $RUN", "-TSTP -$RUN", "-TTIN $RUN", "-TTOU $PROGRAM", "-STOP $PROGRAM"] {
            for target in ["$RUN", "-$RUN", "$PROGRAM"] {
                job.after(&format!("kill {stop}"), 'T');
                job.after(&format!("kill -CONT {target}"), 'S');
            }
        }
    }
}

#[test]
fn a_stop_that_is_undone_at_once_leaves_nothing_stopped() {
    let job = Job::start("kernsmith run -- cat");
    for stop in ["-TSTP $RUN", "-TSTP -$RUN", "-STOP -$RUN"] {
        for target in ["$RUN", "-$RUN"] {
            job.after(&format!("kill {stop}; sleep 0.005; kill -CONT {target}; sleep 0.1"), 'S');
        }
    }
}

#[test]
fn a_program_that_stops_itself_stops_the_command_which_still_ends_when_the_program_is_killed() {
    let mut job = Job::start("kernsmith run -- sh -c 'kill -TSTP $$'");
    job.after("true", 'T');
    job.after("kill -KILL $PROGRAM", 'Z');
    assert_eq!(job.run.wait().unwrap().signal(), Some(9));
}

#[test]
fn the_other_end_of_a_pipe_sees_when_the_program_closes_it() {
    let told = soon("[ -e told ]");
    for command in ["kernsmith run", "kernsmith record"] {
        let closing = |pipe| format!("exec {command} -- sh -c 'exec {pipe}>&-; {told}; touch heard'");
        for pipeline in [
            format!("{} | {{ cat; touch told; }}", closing(1)),
            format!("{} 7>&1 >/dev/null | {{ cat; touch told; }}", closing(7)),
            format!("{{ yes; touch told; }} | {}", closing(0)),
        ] {
            User::new().shell(&format!("{pipeline}; [ -e heard ]")).expect(0).says("no BLAS");
        }
    }
}
