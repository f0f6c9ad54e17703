//! Quantised products in ONNX models.

use kernsmith_workload::Profile;

use crate::inputs::{Message, message, read_bytes};
use crate::models::{model, node};

const TYPES: [(&str, i64); 8] =
    [("f32", 1), ("u8", 2), ("i8", 3), ("f16", 10), ("bf16", 16), ("e4m3", 17), ("e5m2", 19), ("i4", 22)];

/// Has a 4 x 256 `x`, a 256 x 64 `w`, a scalar `s`, and 64 scales `c`, in every type: as `x_f32` and so on.
fn profile(nodes: &[Message]) -> Profile {
    let shapes: [(&str, &[i64]); 4] = [("x", &[4, 256]), ("w", &[256, 64]), ("s", &[]), ("c", &[64])];
    let tensor = |(name, sizes): (&str, &[i64]), (suffix, code): (&str, i64)| {
        message().ints(1, sizes).ints(2, &[code]).with(8, format!("{name}_{suffix}").as_str())
    };
    let tensors = Vec::from_iter(shapes.into_iter().flat_map(|shape| TYPES.map(|of| tensor(shape, of))));
    read_bytes(model(message().each(1, nodes).each(5, &tensors))).unwrap()
}

fn with(node: Message, attributes: &[(&str, i64)]) -> Message {
    let attribute = |&(name, value): &(&str, i64)| message().with(1, name).ints(3, &[value]).ints(20, &[2]);
    node.each(5, &Vec::from_iter(attributes.iter().map(attribute)))
}

#[test]
fn products_move_their_stored_bytes_and_pose_the_problems_that_have_kernels() {
    let wide = |from: &str, scale: &str, to: &str| node("DequantizeLinear", &[from, scale], to);
    let product = |a: &str| node("MatMul", &[a, "b"], "y");
    let packed = |a: &str, block| {
        let attributes = [("K", 256), ("N", 64), ("bits", 4), ("block_size", block)];
        with(node("MatMulNBits", &[a, "w_u8", "c_bf16"], "y"), &attributes)
    };
    let blocks = |axis| with(wide("w_i4", "c_bf16", "b"), &[("axis", axis), ("block_size", 64)]);
    let linear = node("QLinearMatMul", &["x_u8", "s_f32", "s_u8", "w_i8", "c_f32", "c_i8", "s_f32", "s_u8"], "y");
    // The bits of an element of A, of B and of the result.
    let cases = [
        (vec![node("MatMulInteger", &["x_u8", "w_i8"], "y")], [8, 8, 32], "a=int8,b=int8"),
        (vec![linear], [8, 8, 8], "a=int8,b=int8"),
        (vec![node("DynamicQuantizeMatMul", &["x_f32", "w_i8", "s_f32"], "y")], [32, 8, 32], "a=int8,b=int8"),
        (vec![packed("x_bf16", 32)], [16, 4, 16], "b=int4,group=32"),
        (vec![packed("x_bf16", 16)], [16, 4, 16], ""),
        (vec![packed("x_f32", 32)], [32, 4, 32], ""),
        (vec![wide("x_u8", "s_f32", "a"), wide("w_i8", "c_f32", "b"), product("a")], [8, 8, 32], "a=int8,b=int8"),
        (
            vec![wide("x_e5m2", "s_f16", "a"), wide("w_e4m3", "s_f16", "b"), product("a")],
            [8, 8, 16],
            "a=e5m2,b=e4m3,dtype=f16",
        ),
        (vec![wide("w_i8", "c_f16", "b"), product("x_f16")], [16, 8, 16], "b=int8,dtype=f16"),
        (vec![blocks(0), product("x_bf16")], [16, 4, 16], "b=int4,group=64"),
        (vec![blocks(1), product("x_bf16")], [16, 4, 16], ""),
    ];
    for (nodes, [a, b, c], expected) in cases {
        let profile = profile(&nodes);
        let bytes: u64 = profile.rows.iter().map(|row| row.cost.bytes.unwrap()).sum();
        assert_eq!(8 * bytes, 4 * 256 * a + 256 * 64 * b + 4 * 64 * c, "{expected}");
        let problems = String::from_iter(profile.tuning().candidates.iter().map(|it| it.problem.to_string()));
        assert_eq!(problems.trim_start_matches("qgemm:4x64x256,"), expected);
    }
}

#[test]
fn weights_that_are_also_needed_wide_make_a_plain_product() {
    let profile = profile(&[
        node("DequantizeLinear", &["x_u8", "s_f32"], "a"),
        node("DequantizeLinear", &["w_i8", "s_f32"], "b"),
        node("MatMul", &["a", "b"], "y"),
        node("Relu", &["b"], "z"),
    ]);
    assert_eq!(profile.tuning().candidates[0].problem.to_string(), "gemm:4x64x256");
    assert!(profile.rows.iter().all(|row| row.cost.bytes > Some(0)));
}
