use kernsmith_tune::search::{Recording, Runs, Strategy};

const MODEL: Runs = Runs { strategy: Strategy::Model, evaluations: 100, seed: 0, runs: 1, batch: 1 };

fn parse(text: &str) -> Recording {
    Recording::parse(text).unwrap()
}

#[test]
fn the_search_nears_the_optimum_of_recorded_spaces() {
    let names = ["convolution_a100", "convolution_mi250x", "gemm_rtx2080ti", "gemm_rtx3090", "pnpoly_rtx3090"];
    let mut means = [[0.0; 2]; 2];
    for name in names {
        let Some(bytes) = crate::corpus(&format!("spaces/{name}.csv")) else { return };
        let recording = parse(str::from_utf8(&bytes).unwrap());
        for (strategy, means) in [Strategy::Model, Strategy::Random].into_iter().zip(&mut means) {
            let replay = recording.replay(Runs { strategy, runs: 8, ..MODEL });
            for (mean, evaluations) in means.iter_mut().zip([50, 100]) {
                *mean += replay.convergence[evaluations - 1] / names.len() as f64;
            }
        }
    }
    let [model, random] = means;
    assert!(model[0] >= 0.88 && model[1] >= 0.93, "{model:?}");
    assert!(random[1] < model[0], "{random:?}");
}

#[test]
fn a_csv_reads_alike_however_it_was_saved() {
    let clean = "size,order,time_ms\n8,rows,2.5\n16,rows,\n16,columns,1.5\n";
    let texts = [
        "size;order;Time_ms\r\n8;rows;2,5\r\n16;rows;\r\n;;\r\n16;columns;1,5\r\n",
        "# A100\ntime_ms\t size\torder\n2.5\t8\trows\nNaN\t16\trows\n1.5\t16\t\"columns\"",
        "Timings, March\n\nsize,order,time_ms,\n8.0,rows,2.5,\n16.0,rows\n16.0,columns,1.5,\n",
    ];
    assert_eq!(parse("size\ttime_ms\n1,024\t1").configs(), parse("size,time_ms\n1024,1").configs());
    for text in texts {
        let recording = parse(text);
        assert_eq!((recording.configs(), recording.optimum_ms()), (parse(clean).configs(), 1.5));
    }
}

#[test]
fn a_kernel_tuner_cache_reads_with_its_failures_even_if_never_closed() {
    let open = r#"{"device_name": "NaN \" GPU", "tune_params_keys": ["block", "scale"], "cache": {
        "32,0.5": {"block": 32, "scale": 0.5, "time": 3.25, "GFLOP/s": NaN},
        "64,0.5": {"block": 64, "scale": 0.5, "time": "RuntimeFailedConfig"},
        "96,0.5": {"block": 96, "scale": 0.5, "time": 1e20},
        "64,2.5": {"block": 64, "scale": 2.5, "time": 1.75},"#;
    for text in [open.to_owned(), format!("{}}}}}", open.trim_end_matches(','))] {
        let recording = parse(&text);
        let replay = recording.replay(MODEL);
        assert_eq!((replay.runs.evaluations, replay.fraction_of_optimum), (4, 1.0));
        assert_eq!(replay.config.unwrap(), "block=64,scale=2.5");
    }
}

#[test]
fn t4_results_read_in_any_unit_and_without_their_failures() {
    let result = |block: u32, invalidity: &str, rest: &str| {
        format!(
            r#"{{"configuration": {{"block": {block}}}, "invalidity": "{invalidity}", "objectives": ["time"], {rest}}}"#
        )
    };
    let measured = |value: &str, unit: &str| {
        format!(r#""measurements": [{{"name": "time", "value": {value}, "unit": "{unit}"}}]"#)
    };
    let file = |results: &[String]| {
        format!(r#"{{"metadata": {{"timeunit": "seconds"}}, "results": [{}]}}"#, results.join(","))
    };
    let failures =
        [result(1, "correctness", &measured("0.1", "ms")), result(2, "compile", &measured("\"Failed\"", ""))];
    for best in [measured("2000", "us"), measured("0.002", ""), r#""times": {"runtimes": [0.001, 0.003]}"#.to_owned()] {
        let good = [result(3, "correct", &best), result(4, "correct", &measured("5", "ms"))];
        let recording = parse(&file(&[failures.clone(), good].concat()));
        assert_eq!((recording.configs().len(), recording.optimum_ms()), (4, 2.0), "{best}");
    }
    let error = Recording::parse(&file(&[result(1, "correct", &measured("1", "GFLOP/s"))])).err().unwrap();
    assert_eq!(error.to_string(), "result 1 has its time in \"GFLOP/s\"; expected s, ms, us or ns");
}

#[test]
fn a_space_too_sparse_to_hit_by_chance_is_still_searched() {
    let rows = (0..300).map(|i: usize| format!("{i},{},{},{},{}\n", 3 * i, i * i, 900 - i, 1 + i.abs_diff(211)));
    let recording = parse(&rows.fold("a,b,c,d,time_ms\n".to_owned(), |text, row| text + &row));
    assert_eq!(recording.replay(Runs { evaluations: 40, ..MODEL }).fraction_of_optimum, 1.0);
}

#[test]
fn errors_name_their_cause() {
    let cases = [
        ("", "empty"),
        ("a,b\n1,2\n", "time_ms"),
        ("time_ms\n1\n", "no parameters"),
        ("a,a,time_ms\n1,2,3\n", "twice"),
        ("a,time_ms\n1,\n", "no configuration has a time"),
        ("a,time_ms\n1,2\n2,-1\n", "line 3"),
        ("a,time_ms\n1,2,5\n", "line 2: expected 2 cells"),
        ("{\"cache\": {}}", "tune_params_keys"),
    ];
    for (text, cause) in cases {
        let error = Recording::parse(text).err().unwrap().to_string();
        assert!(error.contains(cause), "{text:?}: {error}");
    }
}
