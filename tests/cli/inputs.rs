//! Files as people really save them.

use kernsmith::input::{InputError, Inputs};

use crate::user::User;

const CLEAN: &str = "class,dtype,trans_b,m,n,k\nwide,f16,T,8,4096,768\ndeep,f32,N,16,16,50000\n";

fn read(bytes: impl AsRef<[u8]>) -> Result<Inputs, InputError> {
    let user = User::new();
    user.write("input", bytes);
    Inputs::read(&[user.path("input")], &[])
}

#[test]
fn untidy_tables_read_like_the_clean_one() {
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{CLEAN}").encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let texts = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', ";").replace("4096", "4096,0"),
        CLEAN.replace(',', "\t").replace("50000", "50,000"),
        CLEAN.replace(',', " , "),
        format!("{CLEAN}Total,,,24,4112,50768\n"),
        CLEAN.replace('\n', ",,\n\n,,,,\n"),
        CLEAN.replace("4096", "\"4,096\"").replace("768", "768.0"),
        CLEAN
            .replace("dtype,trans_b,m,n,k", "DType,TransB,M,N,K")
            .replace("f16,T", "half,true")
            .replace("f32,N", "float32,0"),
        CLEAN.replace("deep", "# a comment, with a comma\nclass,dtype,trans_b,m,n,k\ndeep"),
        format!("sep=,\nShapes of our model\n\n{}", CLEAN.trim_end()),
        "problem,class\n\"gemm:8x4096x768,dtype=f16,trans=NT\",wide\ngemm:16x16x50000,deep\n".to_owned(),
    ];
    let expected = read(CLEAN).unwrap().rows;
    assert_eq!(expected[0].problem.to_string(), "gemm:8x4096x768,dtype=f16,trans=NT");
    for bytes in texts.into_iter().map(String::into_bytes).chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
        assert_eq!(read(&bytes).unwrap().rows, expected, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn ambiguities_are_named() {
    for (text, message) in [
        (CLEAN.replace("4096", "4,096"), "line 2: expected 6 cells, found 7"),
        (CLEAN.replace("4096", "4.096"), "either thousands or a fraction"),
        (CLEAN.replace("class", "M"), "two columns are named `m`"),
        (CLEAN.replace(",k", ",depth"), "line 2: field `k`"),
        ("8,8,8\n".to_owned(), "a CSV needs a header"),
        ("PK\u{3}\u{4}\0\0".to_owned(), "save a table as CSV"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_list_mixes_problems_geometries_and_comments() {
    let list = "# mine\n\n\"gemm:1x2x3,dtype=f64\",,\ntC0_tA0_tB0_colMaj0_m4_n5_k6_lda6_ldb5_ldc5_ws0_f32 # theirs\n";
    let problems: Vec<_> = read(list).unwrap().rows.iter().map(|row| row.problem.to_string()).collect();
    assert_eq!(problems, ["gemm:1x2x3,dtype=f64", "gemm:4x5x6,ws=0"]);
}

#[test]
fn mangled_text_gives_an_error_or_problems_that_parse_back() {
    const PIECES: [&str; 14] = [
        ",",
        ";",
        "\"",
        "\n",
        "\r",
        "\t",
        "#",
        "=",
        "x",
        "é",
        "-1",
        "0",
        "99999999999999999999",
        "18446744073709551615",
    ];
    let samples =
        [CLEAN, "gemm:8x9x10,batch=2,lda=16,stride_c=99\ntC1_tA0_tB0_colMaj0_m4_n5_k6_lda6_ldb5_ldc5_ws0_f32\n"];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut readable = 0;
    for round in 0..4_000 {
        let mut text = samples[round % 2].to_owned();
        for _ in 0..rng.usize(1..4) {
            let start = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.ceil_char_boundary(start + rng.usize(..3));
            text.replace_range(start..end, PIECES[rng.usize(..PIECES.len())]);
        }
        let mut inputs = Inputs::default();
        readable += usize::from(inputs.add_text("mangled", &text).is_ok());
        for row in inputs.rows {
            assert_eq!(row.problem.to_string().parse().as_ref(), Ok(&row.problem), "{text:?}");
            assert!(row.problem.footprint() >= 0.0);
        }
    }
    assert!(readable > 100);
}
