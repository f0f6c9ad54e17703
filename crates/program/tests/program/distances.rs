//! Both metrics.

use std::io::Write;
use std::path::PathBuf;

use kernsmith_program::features::Function;
use kernsmith_program::similarity::{Metric, Ruler};

use crate::{fixture, named, read, read_new};

fn vector(text: &str) -> Function {
    read_new("f.ft", text).unwrap().remove(0)
}

#[test]
fn the_original_distances_are_reproduced() {
    let Some(corpus) = std::env::var_os("KERNSMITH_CORPUS") else {
        return writeln!(std::io::stderr(), "skipped: KERNSMITH_CORPUS is not set").unwrap();
    };
    let folder = PathBuf::from(corpus).join("milepost");
    let function = |program: &str, name: &str| named(&read(&folder.join(format!("{program}.json"))), name);
    let mut reader = csv::Reader::from_path(folder.join("distances.csv")).unwrap();
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 66);
    for row in rows {
        let (a, b) = (function(&row[0], &row[1]), function(&row[2], &row[3]));
        let found = Ruler::new(Metric::Milepost, []).between(&a, &b).unwrap().value;
        assert!((found - row[4].parse::<f64>().unwrap()).abs() < 1e-6, "{found} for {row:?}");
    }
}

#[test]
fn the_original_metric_scales_all_but_the_means_and_takes_missing_features_as_zero() {
    let (a, b) = (vector("ft24=10, ft1=30, ft25=5, ft60=9"), vector("ft24=20, ft25=1"));
    let distance = Ruler::new(Metric::Milepost, []).between(&a, &b).unwrap();
    assert_eq!(distance.value, 5.0);
    assert_eq!(
        distance.differences.iter().map(|one| (one.feature, one.share)).collect::<Vec<_>>(),
        [(25, 0.64), (1, 0.36)]
    );
}

#[test]
fn standardising_keeps_the_means_from_drowning_the_rest() {
    let query = vector("ft24=100, ft23=50, ft19=0, ft25=10");
    let known = [vector("ft24=100, ft23=0, ft19=50, ft25=10"), vector("ft24=100, ft23=50, ft19=0, ft25=12")];
    let nearest = |metric| Ruler::new(metric, &known).rank(&query, &known)[0].0;
    assert_eq!((nearest(Metric::Milepost), nearest(Metric::Standardised)), (0, 1));
}

#[test]
fn an_empty_function_has_no_distance() {
    let full = named(&read(&fixture("opaque.ll")), "sum");
    for empty in [vector("ft24=0, ft1=2"), vector("ft1=3"), named(&read(&fixture("edges.ll")), "nothing")] {
        for metric in [Metric::Milepost, Metric::Standardised] {
            let ruler = Ruler::new(metric, [&empty, &full]);
            assert_eq!(ruler.between(&empty, &full), None);
            assert_eq!(ruler.between(&full, &full).unwrap().value, 0.0);
        }
    }
}
