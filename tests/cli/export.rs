//! `kernsmith export`, and tuning what is not a product on the CPU.

use crate::user::{User, column, list, skip};

#[test]
fn the_cpu_has_no_source_to_export() {
    let user = User::new();
    user.run("export gemm:8x8x8 -o out --device cpu").expect(2).says("Rust API").says("drop-in");
    assert!(!user.path("out").exists());
}

#[test]
fn the_tuned_opencl_kernel_is_exported_and_no_edit_is_lost() {
    let user = User::new();
    if user.run("export dot:9 -o probe --device opencl:0").stderr.contains("there is no device") {
        return skip("there is no OpenCL device");
    }
    let tuned =
        list(&user.json("tune dot:500 --device opencl:0 --vendor none --evaluations 2 --budget 10m"), "results");
    let exported = user.json("export dot:500 -o out --device opencl:0");
    assert_eq!((&exported["config"], exported["origin"].as_str()), (&tuned[0]["config"], Some("tuned")));

    user.write("out/kernel.cl", "my edits");
    user.run("export dot:500 -o out --device opencl:0").expect(2).says("--force");
    assert_eq!(user.read("out/kernel.cl"), b"my edits");
    let given = user.json("export dot:500 -o out --device opencl:0 --force --config vector=2,unroll=1");
    assert!(given["config"].as_str().unwrap().contains("unroll=1,vector=2"));
    user.run("export dot:500 -o other --device opencl:0 --config vector=3").expect(2).says("it takes 1, 2, 4");
}

#[test]
fn routines_and_expressions_are_tuned_from_a_list_or_a_table() {
    let user = User::new();
    user.write("list.txt", "nrm2:100,incx=2\ngemv:9x7,trans=T\nexpr:8x40,y=sum(exp(a*x+b),axis=1)\n");
    user.write("table.csv", "op,m,n,k,expr\naxpy,1,50,1,\nexpr,3,20,,\"y=max(x,r),r=row\"\n");
    assert_eq!(column(&user.tune("list.txt table.csv"), "origin"), ["tuned"; 5]);
    user.run("tune expr:9,y=2*(x+").expect(2).says("column 15");
}
