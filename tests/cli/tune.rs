use std::process::Stdio;

use kernsmith_core::plan::Plan;

use crate::user::{QUICK, Ran, User, column, list, skip};

#[test]
fn each_row_has_a_result_in_input_order_and_twins_are_tuned_once() {
    let user = User::new();
    let problems =
        ["gemm:24x40x16,trans=NT", "gemm:0x5x5", "gemm:40x24x16,order=col,trans=TN", "gemm:7x9x0,dtype=f64,beta=1"];
    let results = user.tune(&problems.join(" "));
    assert_eq!(column(&results, "problem"), problems);
    assert_eq!(column(&results, "status"), ["ok"; 4]);
    for key in ["class", "config", "origin", "time_us", "vendor", "floor_us", "served", "evaluations", "spread"] {
        assert!(results[0].get(key).is_some(), "{key}");
    }
    assert!(results[0]["vendor"].is_null() && results[0]["untuned_us"].is_number());
    assert_eq!(results[0]["time_us"], results[2]["time_us"]);
    assert_eq!(Plan::read(&user.path("store.db.plan")).unwrap().devices[0].entries.len(), 3);

    let before = user.measurements("");
    let again = user.tune(&problems.join(" "));
    assert!(again.iter().all(|row| row["reused"] == true));
    assert_eq!(user.measurements(""), before);
}

#[test]
fn the_table_has_means_by_class_and_says_what_it_compares_with() {
    let user = User::new();
    user.write("in.csv", "class,m,n,k,colour\nthin,2,40,40,red\n\u{1b}[2Jsquare,16,16,16,blue\n");
    let ran =
        user.run(&format!("tune in.csv {QUICK}")).expect(0).says("no vendor library").says("ignored columns: `colour`");
    let starts: Vec<_> = ran.stdout.lines().filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(starts, ["problem", "gemm:2x40x40", "gemm:16x16x16", "class", "thin", r"\u{1b}[2Jsquare", "all"]);
}

#[test]
fn a_vendor_that_is_found_is_raced() {
    let user = User::new();
    let Some(vendor) = list(&user.json("devices")["devices"][0], "vendors").into_iter().next() else {
        return skip("no BLAS library is installed");
    };
    let mut command = user.command("tune gemm:32x32x32 --device cpu --evaluations 2 --budget 10m --json --vendor");
    let row =
        &Ran::from(command.arg(vendor["path"].as_str().unwrap()).output().unwrap()).expect(0).json()["results"][0];
    assert_eq!(row["vendor"]["name"], vendor["name"]);
    assert!(row["vendor"]["time_us"].as_f64().unwrap() <= row["vendor"]["default_us"].as_f64().unwrap());
}

#[test]
fn impossible_problems_are_reported_and_the_rest_go_on() {
    let words = format!("tune gemm:1000000x1000000x1000000 gemm:8x8x8 {QUICK} --json");
    let ran = User::new().run(&words).expect(1).says("its operands take");
    assert_eq!(column(&list(&ran.json(), "results"), "status"), ["too_big", "ok"]);
}

#[test]
fn mistakes_exit_with_2_and_make_no_store() {
    let user = User::new();
    user.write("bad.csv", "m,n,k\n1,2,3\n\n4,five,6\n");
    user.write("bad.txt", "# shapes\ngemm:1x2x3\ngemm:1x2\n");
    user.write("empty.csv", "m,n,k\n");
    for (words, message) in [
        ("bad.csv", "bad.csv, line 4: field `n`: expected a whole number"),
        ("bad.txt", "bad.txt, line 3: field `sizes`"),
        ("empty.csv", "holds no problems"),
        ("missing.csv", "no such file"),
        ("gemm:8x8x8,lda=2", "field `lda`: expected at least 8"),
        ("gemm:8x8x8 --device cuda:99", "there is no device cuda:99"),
        ("gemm:8x8x8 --vendor nobody", "--vendor nobody"),
        ("gemm:8x8x8 --fix colour=red", "no kernel has a parameter `colour`"),
        ("gemm:8x8x8 --budget soon", "such as 90s"),
        ("gemm:8x8x8 --shard 0/2", "I from 1 to N"),
    ] {
        user.run(&format!("tune {words}")).expect(2).says(message);
        assert!(!user.path("store.db").exists(), "{words}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_row_takes_little_memory_and_none_is_dropped() {
    let user = User::new();
    let rows: String = (0..60_000).map(|row| format!("{},{},3\n", row % 1000 + 1, row / 1000 + 1)).collect();
    user.write("many.csv", format!("m,n,k\n{rows}"));
    // At the 34 kB of a problem's space, these would take 2 GB.
    let script = "ulimit -v 1200000; exec $KERNSMITH tune many.csv --device cpu --threads 1 --vendor none --budget 1s";
    let ran = Ran::from(user.program("sh").args(["-c", script]).output().unwrap()).expect(1).says("no time for");
    let listed = ran.stdout.lines().filter(|line| line.starts_with("gemm:")).count();
    let (_, counts) = ran.stdout.lines().find_map(|line| line.split_once("only --json lists: ")).unwrap();
    assert_eq!(listed + counts.split(' ').filter_map(|word| word.parse::<usize>().ok()).sum::<usize>(), 60_000);
}

#[test]
fn messages_come_as_json_on_request() {
    let user = User::new();
    let levels = |words: &str| {
        let ran = Ran::from(user.command(words).env("KERNSMITH_MESSAGES", "json").output().unwrap());
        let messages: Vec<_> = ran.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        column(&messages, "level").join(" ")
    };
    assert_eq!(["tune gemm:8x8", "tune --budget soon"].map(levels), ["bad_input"; 2]);
    assert_eq!(levels(&format!("tune gemm:1000000x1000000x1000000 {QUICK} --dim a=1")), "warning note error");
    user.write("file", "");
    assert_eq!(levels(&format!("tune gemm:8x8x8 {QUICK} --store file/store.db")), "failed");
}

#[test]
fn a_pinned_parameter_holds() {
    let results = User::new().tune("gemm:32x32x32 --fix kernel=dot");
    assert!(column(&results, "config")[0].starts_with("kernel=dot,"));
}

#[test]
fn a_search_does_not_open_with_the_winner_for_fewer_threads() {
    let user = User::new();
    let first = |threads: usize| {
        let flags = format!("--device cpu --vendor none --threads {threads} --evaluations 1 --budget 10m");
        column(&list(&user.json(&format!("tune gemm:192x192x192 {flags}")), "results"), "config")[0].to_string()
    };
    assert!(first(1).contains("threads=1") && first(2).contains("threads=2"));
}

#[test]
fn a_call_log_names_the_device_and_threads_and_what_cannot_be_tuned() {
    let user = User::new();
    user.write(
        "log.csv",
        "op,m,n,k,calls,device,threads,unsupported\ngemm,8,8,8,50,cpu,1,\nsyrk,,8,8,7,cpu,1,no kernel\n",
    );
    let json = user.json("tune log.csv --vendor none --evaluations 1 --budget 10m");
    assert_eq!((&json["devices"][0]["id"], &json["devices"][0]["threads"]), (&"cpu".into(), &1.into()));
    assert_eq!((&json["results"][0]["calls"], &json["untuned"][0]["calls"]), (&50.0.into(), &7.0.into()));
}

#[test]
fn shards_cover_every_row_once() {
    let user = User::new();
    let problems = ["gemm:4x4x4", "gemm:5x4x4", "gemm:6x4x4", "gemm:7x4x4", "gemm:8x4x4"];
    let shards = [1, 2, 3].map(|shard| user.tune(&format!("{} --shard {shard}/3", problems.join(" "))));
    assert_eq!(shards.each_ref().map(Vec::len), [1, 2, 2]);
    let all = shards.concat();
    let mut covered = column(&all, "problem");
    covered.sort_unstable();
    assert_eq!(covered, problems);
}

#[test]
fn equal_devices_split_the_problems_and_share_their_results() {
    let user = User::new();
    let run = |words: &str| {
        Ran::from(user.command(words).env("POCL_DEVICES", "basic basic").output().unwrap()).expect(0).json()
    };
    let devices = list(&run("devices --json"), "devices");
    let Some(pair) = devices.windows(2).find(|pair| pair[0]["model"] == pair[1]["model"]) else {
        return skip("it needs two equal devices, which PoCL can provide");
    };
    let ids = column(pair, "id");
    let tune = |flags: String| {
        list(
            &run(&format!("tune gemm:8x8x8 gemm:7x8x8 --vendor none --evaluations 1 --budget 10m --json {flags}")),
            "results",
        )
    };
    assert_eq!(column(&tune(format!("--device {} --device {}", ids[0], ids[1])), "device"), ids);
    assert!(tune(format!("--device {}", ids[1])).iter().all(|row| row["reused"] == true));

    let level =
        format!("tune --level blas1=simple --vendor none --budget 1ms --json --device {} --device {}", ids[0], ids[1]);
    let ran = Ran::from(user.command(&level).env("POCL_DEVICES", "basic basic").output().unwrap()).expect(0);
    let announced = |line: &str| line.split_once(" problems")?.0.rsplit(' ').next()?.parse::<usize>().ok();
    let [one, other, whole] = ran.stderr.lines().filter_map(announced).collect::<Vec<_>>().try_into().unwrap();
    assert!(one + other == whole && one.abs_diff(other) <= 1, "{}", ran.stderr);
    assert_eq!(list(&ran.json(), "levels").len(), 1);
}

#[test]
fn devices_are_described_as_in_results_and_an_unknown_vendor_or_device_is_refused() {
    let user = User::new();
    let keys: Vec<_> = user.json("devices")["devices"][0].as_object().unwrap().keys().cloned().collect();
    assert_eq!(keys, ["default", "id", "memory_bytes", "model", "software", "threads", "vendors"]);
    for words in ["devices --vendor nobody", "serve --port 0 --vendor nobody"] {
        user.run(words).expect(2).says("--vendor nobody");
    }
    user.run("serve --port 0 --device cpu --device cuda:99").expect(2).says("no device cuda:99");
}

#[test]
#[cfg(target_os = "linux")]
fn an_empty_store_variable_is_as_good_as_none() {
    let user = User::new();
    let output = user.command("store list").env("KERNSMITH_STORE", "").env("XDG_DATA_HOME", user.path("data")).output();
    Ran::from(output.unwrap()).expect(0).says("data/kernsmith/store.db");
}

#[test]
fn a_report_replaces_only_a_page_and_no_output_is_a_file_named_dash() {
    let user = User::new();
    user.write("mine.csv", "m,n,k\n1,2,3\n");
    for words in ["tune --report mine.csv gemm:8x8x8", "report -o mine.csv gemm:8x8x8"] {
        user.run(words).expect(2).says("is not a report");
    }
    assert_eq!(user.read("mine.csv"), b"m,n,k\n1,2,3\n");
    for _ in 0..2 {
        user.run("report mine.csv -o page").expect(0);
    }
    for words in ["tune mine.csv --report -", "store pack -o -", "record -o - -- true", "export dot:9 -o -"] {
        user.run(words).expect(2).says("not standard output");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    for words in ["devices", "devices --json", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = User::new().command(words).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(Ran::from(output).expect(0).stderr, "");
    }
}

#[test]
fn selftest_counts_what_passed_by_family() {
    let json = User::new().json("selftest --device cpu --cases 6 --max-size 20 --dtype f32 --kernel dot");
    assert_eq!(json["passed"].as_object().unwrap().keys().collect::<Vec<_>>(), ["dot"]);
    assert!(list(&json, "violations").is_empty());
}

#[test]
fn selftest_runs_the_group_that_is_named_and_counts_what_it_leaves_out() {
    let (user, flags) = (User::new(), "--device cpu --cases 4 --max-size 12 --dtype f32");
    let [products, formulas] = ["products", "formulas"].map(|op| user.json(&format!("selftest --op {op} {flags}")));
    assert!(products["cases"] == 4 && formulas["cases"] == 4 && products["passed"] != formulas["passed"]);
    assert_eq!(user.json(&format!("selftest --formulas {flags}"))["passed"], formulas["passed"]);
    let ran = user.run(&format!("selftest --kernel outer {flags}")).expect(0);
    assert!(ran.stderr.contains("more that no kernel computes"), "{}", ran.stderr);
    assert!(user.run("selftest --op sorting").expect(2).stderr.contains("products"));
}
