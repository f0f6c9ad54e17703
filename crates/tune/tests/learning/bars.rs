//! A kernel that failed stays out of service, whichever predictor a store comes to hold.

use kernsmith_core::plan::DeviceKey;
use kernsmith_core::predict::Predictor;
use kernsmith_core::{Config, DeviceKind};
use kernsmith_tune::store::{Bar, Store};

use crate::predictor::{PREDICTOR, parse};
use crate::simulated::Simulated;

const PROBLEM: &str = "gemm:500x600x700";

fn key(threads: usize) -> DeviceKey {
    DeviceKey { kind: DeviceKind::Cpu, model: "simulated".to_owned(), threads }
}

fn choice(predictor: &Predictor) -> Config {
    let problem = parse(PROBLEM);
    predictor.choose(&problem, &Simulated::of(&problem)).unwrap().config.into_owned()
}

fn served(store: &Store) -> Predictor {
    Predictor::from_bytes(&store.plan_of(&[key(1)], |_, _| true).unwrap().devices[0].predictor).unwrap()
}

/// Of the predictor's choice, which failed on another shape.
fn bar() -> Bar {
    let software = PREDICTOR.software.clone();
    Bar { software, kernel: choice(&PREDICTOR), family_version: 1, problem: parse("gemm:1x3x5") }
}

#[test]
fn a_bar_holds_for_later_predictors_of_its_device_software_and_family_version() {
    let cases = [
        (key(1), bar(), true),
        (key(2), bar(), false),
        (key(1), Bar { software: "another driver".to_owned(), ..bar() }, false),
        (key(1), Bar { family_version: 0, ..bar() }, false),
    ];
    for (device, bar, holds) in cases {
        let store = Store::in_memory().unwrap();
        store.add_bar(&device, &bar).unwrap();
        store.save_predictor(&key(1), PREDICTOR.to_bytes(), &[]).unwrap();
        assert_eq!(choice(&served(&store)) != bar.kernel, holds, "{device:?}, {bar:?}");
    }
}

#[test]
fn a_merge_in_any_order_keeps_out_what_failed_in_either_store() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["earlier.db", "later.db"].map(|name| folder.path().join(name));
    let [earlier, later] = paths.each_ref().map(|path| Store::open(path).unwrap());
    // The stores number their devices differently.
    earlier.save_predictor(&key(2), PREDICTOR.to_bytes(), &[]).unwrap();
    earlier.save_predictor(&key(1), PREDICTOR.to_bytes(), &[]).unwrap();
    earlier.add_bar(&key(1), &bar()).unwrap();
    later.save_predictor(&key(1), PREDICTOR.to_bytes(), &[]).unwrap();
    assert_eq!(choice(&served(&later)), bar().kernel);

    let merged = [[0, 1, 0], [1, 0, 1]].map(|order| {
        let store = Store::in_memory().unwrap();
        order.into_iter().for_each(|index| drop(store.merge(&paths[index]).unwrap()));
        served(&store)
    });
    assert_ne!(choice(&merged[0]), bar().kernel);
    assert_eq!(merged[0], merged[1]);
}
