//! Real traces against the figures of the tools that recorded them.

use std::collections::BTreeMap;

use kernsmith_workload::{By, Direction, Family, Profile, Row, RowKind, TensorCores, Verdict};

use crate::inputs::{corpus, fixture, json_file, read};

fn nanoseconds(microseconds: f64) -> u64 {
    (microseconds * 1e3).round() as u64
}

fn recorded(name: &str) -> Option<Profile> {
    corpus(&format!("traces/recorded/{name}.json.gz")).map(|path| read(&path))
}

#[test]
fn recorded_traces_have_pytorchs_times_and_flops() {
    let names = [
        "bert-infer-f32",
        "bert-infer-no-shapes",
        "gpt2-train-bf16",
        "llama-generate-bf16",
        "resnet18-cuda-graph",
        "resnet50-train-bf16",
    ];
    for name in names {
        let Some(path) = corpus(&format!("traces/recorded/{name}.expected.json")) else { return };
        let (expected, profile) = (json_file(&path), recorded(name).unwrap());
        let totals = serde_json::to_value(profile.totals()).unwrap();
        assert_eq!(totals["kernel_time_ns"], nanoseconds(expected["kernel_time_us"].as_f64().unwrap()), "{name}");
        for key in ["kernels", "matmul_flops", "conv_flops", "attention_flops"]
            .into_iter()
            .filter(|key| !expected[key].is_null())
        {
            assert_eq!(totals[key], expected[key], "{key} of {name}");
        }
        let groups = profile.groups(By::Op).into_iter().filter(|group| !group.first.op.is_empty());
        let by_op: BTreeMap<_, _> = groups.map(|group| (&*group.first.op, group.time_ns.unwrap())).collect();
        let wanted = expected["device_time_us_by_op"].as_object().unwrap().iter();
        assert_eq!(
            by_op,
            wanted.map(|(op, time)| (op.as_str(), nanoseconds(time.as_f64().unwrap()))).collect(),
            "{name}"
        );
    }
}

#[test]
fn public_traces_have_their_kernel_counts_and_times() {
    let Some(folder) = corpus("traces/public") else { return };
    let expected = std::fs::read_to_string(folder.join("expected.csv")).unwrap();
    assert_eq!(expected.lines().count(), 11);
    for line in expected.lines().skip(1) {
        let [file, kernels, time] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let profile = read(&folder.join(file));
        let totals = profile.totals();
        assert_eq!(
            (totals.kernels, totals.kernel_time_ns),
            (kernels.parse().ok(), time.parse().ok().map(nanoseconds)),
            "{file}"
        );
        if file.starts_with("mi250") {
            // Its second `ProfilerStep` is empty.
            assert_eq!(profile.steps, 1);
        }
        if file.starts_with("old_schema") {
            // Six steps of ResNet-50 on 32 images: the forward pass, and both gradients but the first layer's input's.
            let (forward, first_layer) = (32 * (8_178_368_512 - 4_096_000), 32 * 236_027_904);
            assert_eq!((profile.steps, totals.conv_flops), (6, Some(6 * (3 * forward - first_layer))));
        }
    }
}

#[test]
fn a_folder_is_read_as_its_ranks() {
    let Some(folder) = corpus("traces/public/multirank") else { return };
    let profile = read(&folder);
    assert_eq!(profile.totals().kernels, Some(1154 + 1104));
    assert_eq!(profile.groups(By::Rank).iter().map(|group| group.first.rank).collect::<Vec<_>>(), [Some(1), Some(0)]);
    // These kernels' external ids are not their ops'.
    let first_reduction = profile.rows.iter().find(|row| &*row.op == "nccl:all_reduce").unwrap();
    assert_eq!((first_reduction.family, first_reduction.cost.bytes), (Family::Collective, Some(4 * 19_618_307)));
}

#[test]
fn the_vocabulary_products_of_gpt2_are_its_top_candidates() {
    let Some(profile) = recorded("gpt2-train-bf16") else { return };
    let summary = profile.summary();
    let mut top: Vec<_> = summary.tuning.candidates[..3]
        .iter()
        .map(|candidate| (candidate.problem.to_string(), candidate.calls))
        .collect();
    top.sort();
    let expected = [
        "gemm:4096x50257x768,dtype=bf16,trans=NT",
        "gemm:4096x768x50257,dtype=bf16",
        "gemm:50257x768x4096,dtype=bf16,trans=TN",
    ];
    assert_eq!(top, expected.map(|problem| (problem.to_owned(), 1)));
    // At this batch size the host cannot keep the GPU busy.
    assert_eq!(summary.verdict, Verdict::HostBound);
    assert!(summary.max_gain_share > Some(0.15));

    let with_bias = "gemm:4096x2304x768,dtype=bf16,epilogue=bias".parse().unwrap();
    assert_eq!(summary.tuning.candidates.iter().find(|candidate| candidate.problem == with_bias).unwrap().calls, 12);
    let shares =
        summary.tuning.candidates.iter().map(|c| c.share).chain(summary.tuning.untuned.iter().map(|u| u.share));
    assert!((shares.sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn backward_kernels_have_their_forward_ops_layer_and_line() {
    let Some(profile) = recorded("gpt2-train-bf16") else { return };
    let products: Vec<&Row> =
        profile.rows.iter().filter(|row| row.family == Family::MatMul && row.cost.flops > Some(0)).collect();
    let (forward, backward): (Vec<&Row>, Vec<&Row>) =
        products.iter().partition(|row| row.direction == Direction::Forward);
    assert_eq!((forward.len(), backward.len()), (49, 98));
    assert_eq!(forward[0].layer.join(":"), "GPT2LMHeadModel_0:GPT2Model_0:GPT2Block_0:GPT2Attention_0:Conv1D_0");
    assert_eq!(&**forward[0].stack.last().unwrap(), "transformers/pytorch_utils.py:117");
    assert_eq!(forward[0].cost.bytes, Some(2 * (4096 * 768 + 768 * 2304 + 4096 * 2304)));
    for row in forward {
        let gradients: Vec<_> = backward.iter().filter(|gradient| gradient.seq == row.seq).collect();
        assert_eq!(gradients.len(), 2);
        for gradient in gradients {
            assert_eq!(
                (&gradient.layer, &gradient.stack, gradient.forward_op.as_ref()),
                (&row.layer, &row.stack, Some(&row.op))
            );
            assert_eq!((gradient.cost, gradient.tensor_cores), (row.cost, TensorCores::Used));
        }
    }
}

#[test]
fn strides_become_leading_dimensions_and_f32_stays_f32() {
    let Some((llama, bert)) = recorded("llama-generate-bf16").zip(recorded("bert-infer-f32")) else { return };
    let last_token = "gemm:8x128256x4096,dtype=bf16,trans=NT,lda=262144".parse().unwrap();
    assert!(llama.tuning().candidates.iter().any(|candidate| candidate.problem == last_token));
    let product = bert.rows.iter().find(|row| &*row.op == "aten::addmm").unwrap();
    assert_eq!(product.problems(), ["gemm:512x768x768,trans=NT,epilogue=bias".parse().unwrap()]);
    assert_eq!(product.tensor_cores, TensorCores::Unused);
}

#[test]
fn traces_without_shapes_say_so_and_claim_no_flops() {
    for (name, advice) in [("bert-infer-no-shapes", "record_shapes=True"), ("resnet18-cuda-graph", "without graphs")] {
        let Some(profile) = recorded(name) else { return };
        assert!(profile.warnings.iter().any(|warning| warning.contains(advice)), "{:?}", profile.warnings);
        assert_eq!((profile.totals().flops, profile.totals().matmul_flops), (None, None));
        assert_eq!(profile.summary().verdict, Verdict::ShapesMissing);
    }
}

#[test]
fn cpu_traces_have_a_row_for_each_op_and_count_each_flop_once() {
    for (name, expected) in json_file(&fixture("expected.json"))["traces"].as_object().unwrap() {
        let profile = read(&fixture(name));
        let totals = serde_json::to_value(profile.totals()).unwrap();
        assert_eq!(
            [&totals["matmul_flops"], &totals["conv_flops"]],
            [&expected["matmul_flops"], &expected["conv_flops"]],
            "{name}"
        );
        assert!(profile.rows.iter().all(|row| row.kind == RowKind::Op));
        // Own times add up to the time in which any op ran.
        assert_eq!(totals["time_ns"], profile.summary().activity.unwrap().busy_ns);
        let mut gradients =
            profile.rows.iter().filter(|row| row.direction == Direction::Backward && row.family.multiplies_matrices());
        assert!(
            gradients.clone().count() > 3 && gradients.all(|row| !row.layer.is_empty() && row.forward_op.is_some())
        );
    }
}
