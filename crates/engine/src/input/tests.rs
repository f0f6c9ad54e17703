//! Files as people really save them.

use super::Inputs;
use crate::tuning::TuningError;

const CLEAN: &str = "class,dtype,trans_b,m,n,k\nwide,f16,T,8,4096,768\ndeep,f32,N,16,16,50000\n";

fn read(bytes: impl AsRef<[u8]>) -> Result<Inputs, TuningError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Inputs::read(&[file.path()], &[])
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
        format!("```\n{}```\n", CLEAN.replace(',', " | ").replace("k\n", "k\n---|:--|--:\n")),
        CLEAN.replace("dtype", "Data type").replace("f16,T", "FP16,1"),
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
fn convolutions_are_read_in_the_columns_that_people_use() {
    for text in [
        "op,n,c,size,k,window,stride,pad\nconv,8,3,32x20,1,5x3,2x1,1\n",
        "Size, pass and stride\nN,C,H,W,K,R,S,stride_h,pad_h,pad_w\n8,3,32,20,1,5,3,2,1,1\n",
        "batch;in_channels;out_channels;size;kernel_size;stride;padding\n8;3;1;(32, 20);(5, 3);(2, 1);(1, 1)\n",
        "op,m,n,k,batch,trans_a,c,size,window,stride,pad\nConv,,8,1,1,N,3,32x20,5x3,2x1,1\n",
    ] {
        let problem = read(text).unwrap().rows[0].problem.to_string();
        assert_eq!(problem, "conv:8x3x32x20,k=1,window=5x3,stride=2x1,pad=1", "{text}");
    }
    for (text, message) in [
        ("n,c,h,w,k,r\n1,3,8,8,4,3\n", "line 2: field `s`"),
        ("batch,c,size,k,window\nall,3,8,4,1\n", "line 2: field `batch`"),
        ("n,c,size,k\n1,3,8,4\n", "line 2: field `window`"),
        ("n,c,size,k,window,pad,pad_h\n1,3,8x8,4,3,1,2\n", "line 2: field `pad_h`"),
        ("n,c,size,k,window,groups\n1,3,8,4,3,2\n", "line 2: field `groups`"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn other_operations_ignore_the_columns_of_a_convolution() {
    let inputs = read("m,n,k,size,pass\n1,2,3,small,backward\n").unwrap();
    assert_eq!(inputs.rows[0].problem.to_string(), "gemm:1x2x3");
    assert!(inputs.warnings[0].ends_with("ignored columns: `size`, `pass`"), "{:?}", inputs.warnings);

    let inputs = read("op,m,n,k,c,size,window,pass\n,1,2,3,,,,data\ndot,,5,,,,,\nconv,,1,2,3,4,1,data\n").unwrap();
    let problems: Vec<_> = inputs.rows.iter().map(|row| row.problem.to_string()).collect();
    assert_eq!(problems, ["gemm:1x2x3", "dot:5", "conv:1x3x4,k=2,window=1,pass=data"]);
    assert_eq!(inputs.warnings, [""; 0]);
}

#[test]
fn ambiguities_are_named() {
    for (text, message) in [
        (CLEAN.replace("4096", "4,096"), "line 2: expected 6 cells, found 7"),
        (CLEAN.replace("4096", "4.096"), "either thousands or a fraction"),
        (CLEAN.replace("class", "M"), "two columns are named `m`"),
        (CLEAN.replace(",k", ",depth"), "line 2: field `k`"),
        ("m,n,k,class\n1,1,1,\"a\n2,2,2,b\n".to_owned(), "line 2: a quote is never closed"),
        ("m,n,k\n#DIV/0!,8,8\n8,8,8\n".to_owned(), "line 2: field `m`"),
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
fn a_lone_column_of_problems_needs_no_quotes() {
    assert_eq!(read("Problem\ngemm:1x2x3,dtype=f64\n\"dot:5,incx=2\"\n").unwrap().rows.len(), 2);
}

#[test]
fn what_is_past_a_limit_is_refused() {
    for (text, message) in [
        (",".repeat(1 << 20), "line 1: it is longer than the limit of 64 KiB"),
        ("# a note\n".repeat(100) + CLEAN, "line 101: the header is past the limit of 100 lines"),
        ("A title\n".repeat(150) + CLEAN, "line 151: the header is past the limit of 100 lines"),
        (format!("gemm:1..9x1x1{}", ",a=1".repeat(2000)), "at most 4096 bytes"),
        (format!("problem\nexpr:8,y={}x", "+".repeat(5000)), "at most 4096 bytes"),
        (format!("expr:8,y={}x", "(".repeat(1000)), "nested at most 48 deep"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_mistake_in_an_argument_is_not_taken_for_a_missing_file() {
    let error = |argument: &str| Inputs::read(&[argument], &[]).unwrap_err().to_string();
    assert!(error("expr:8,y=x/").contains("a number, a name or `(`"));
    assert!(["shapes.csv", "runs/10:30", r"C:\shapes"].into_iter().all(|path| error(path).ends_with("no such file")));
}
