//! Features of small functions, against counts worked out from their IR.

use crate::{assert_features, fixture, named, read, read_new};

#[test]
fn a_loop_has_all_65_features() {
    let sum = named(&read(&fixture("opaque.ll")), "sum");
    // Blocks, as (predecessors, successors, instructions, phis): entry (1, 2, 2, 0), before (1, 1, 2, 0),
    // loop (2, 2, 6, 2), done (2, 0, 1, 1). Entry-done, loop-done and loop-loop are critical.
    let graph = [6, 1, 2, 0, 2, 2, 0, 1, 1, 0, 1, 0, 4, 0, 0, 7, 3, 0];
    let operations = [0, 2, 7, 2, 0, 11];
    let phis = [2, 0, 2, 2, 0];
    // Constants: 0 as i32 three times, 0 and 1 as i64. Locals: 12, used 16 times, of which %a and %p are pointers.
    let kinds = [0, 1, 1, 1, 0, 0, 0, 3, 1, 0, 0, 0, 0, 4, 3, 1, 2, 16, 0, 12, 0, 2, 0, 1];
    // Operands: 16 locals, 5 constants and 10 results. Operators: icmp, br, zext, phi, getelementptr, load, add, ret.
    let halstead = [3, 31, 14, 10, 14, 8];
    for (first, counts) in [(1, &graph[..]), (19, &operations), (28, &phis), (33, &kinds), (57, &halstead)] {
        assert_features(&sum, &(first..).zip(counts.iter().map(|&count| f64::from(count))).collect::<Vec<_>>());
    }
    let (difficulty, volume) = (4.0 * 31.0 / 14.0, 45.0 * 22f64.log2());
    assert_features(&sum, &[(25, 2.75), (26, 0.75), (27, 2.0)]);
    assert_features(&sum, &[(63, difficulty), (64, volume), (65, difficulty * volume)]);
}

#[test]
fn calls_variables_and_addresses_are_told_apart() {
    let calls = named(&read(&fixture("opaque.ll")), "calls");
    assert_features(&calls, &[(24, 11.0), (23, 1.0), (34, 1.0), (40, 2.0)]);
    assert_features(&calls, &[(19, 1.0), (39, 1.0), (42, 2.0), (43, 1.0), (44, 1.0), (45, 1.0)]);
    // Only the two stores through %1 dereference. %slot and @total are passed by address, and so is @sum.
    assert_features(&calls, &[(36, 2.0), (37, 2.0), (38, 1.0)]);
    assert_features(&calls, &[(51, 3.0), (53, 3.0), (54, 2.0), (55, 1.0)]);
}

#[test]
fn typed_and_opaque_pointers_give_the_same_features() {
    assert_eq!(read(&fixture("typed.ll")), read(&fixture("opaque.ll")));
}

#[test]
fn switches_unwinding_and_computed_jumps_make_edges() {
    let function = named(&read(&fixture("edges.ll")), "odd name");
    // Two cases share one edge. The unwind edge and both of the computed jump's are abnormal.
    assert_features(&function, &[(1, 8.0), (3, 2.0), (4, 1.0), (7, 1.0), (16, 10.0), (17, 3.0), (18, 3.0)]);
    assert_features(&function, &[(19, 1.0), (20, 0.0), (33, 1.0), (39, 0.0), (57, 5.0)]);
}

#[test]
fn blocks_are_sized_at_15_and_500_instructions() {
    for (length, class) in [(14, 13), (15, 14), (500, 14), (501, 15)] {
        let body = "fence seq_cst\n".repeat(length - 1);
        let functions = read_new("long.ll", format!("define void @f() {{\n{body}ret void\n}}")).unwrap();
        assert_features(&functions[0], &[(class, 1.0), (24, length as f64)]);
    }
}

#[test]
fn a_phi_with_one_argument_is_only_another_name() {
    let text = "define i32 @f(i32 %x) {\nstart:\n br label %end\nend:\n %y = phi i32 [ %x, %start ]\n ret i32 %y\n}";
    assert_features(&read_new("copy.ll", text).unwrap()[0], &[(26, 0.0), (30, 2.0), (50, 1.0), (56, 1.0)]);
}

#[test]
fn broken_ir_names_its_line() {
    for (text, expected) in [
        ("define void @f() {\n  br label %gone\n}", "bad.ll, line 2: there is no block %gone"),
        ("\ndefine void @f() {\n  %x = add i32 1, 2\n", "bad.ll, line 2: the file ends within @f"),
        (
            "define void @f() {\n  %x = add i32 1\n  ret void\n}",
            "bad.ll, line 2: cannot read the operands of this `add`",
        ),
        ("define void @f() {\n  jump\n}", "bad.ll, line 2: expected an instruction, found `jump`"),
        ("hello", "bad.ll, line 1: expected LLVM IR"),
    ] {
        let message = read_new("bad.ll", text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_file_cut_anywhere_is_refused_or_gives_whole_functions() {
    let text = std::fs::read_to_string(fixture("edges.ll")).unwrap();
    let whole = read(&fixture("edges.ll"));
    for length in 0..text.len() {
        if let Ok(functions) = read_new("cut.ll", &text[..length]) {
            assert!(whole.starts_with(&functions), "cut at {length}");
        }
    }
}
