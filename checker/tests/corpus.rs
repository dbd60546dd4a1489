//! Public histories with known verdicts.

use checker::{History, Options};
use std::path::PathBuf;

#[test]
#[ignore = "needs the corpus: set SHARDQUAKE_CORPUS to its folder"]
fn every_file_gets_its_verdict() {
    let corpus = PathBuf::from(std::env::var_os("SHARDQUAKE_CORPUS").expect("SHARDQUAKE_CORPUS"));
    let listing = std::fs::read_to_string(corpus.join("verdicts.tsv")).unwrap();
    let mut checked = 0;
    for line in listing.lines().skip(1) {
        let [path, model, initial, verdict] = line.split('\t').take(4).collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let mut options = Options::default();
        (options.initial, options.allow_empty) = (serde_json::from_str(initial).unwrap_or_default(), true);
        let model: checker::Builtin = model.parse().unwrap();
        let check = |history: &History| {
            checker::check(history, model, &options).unwrap_or_else(|error| panic!("{path}: {error}"))
        };
        let history = History::read(corpus.join(path), None).unwrap_or_else(|error| panic!("{path}: {error}"));
        let report = check(&history);
        assert_eq!(report.verdict.to_string(), verdict, "{path}: {report}");
        assert!(!report.notes.iter().any(|note| note.contains("second method")), "{path}: {report}");
        for anomaly in &report.anomalies {
            let size = checker::short_witness(&history, anomaly, &model, &options).operations().len();
            assert!(size <= 16, "the witness of {path} has {size} operations");
            assert_eq!(check(&history.witness(&anomaly.witness)).verdict, report.verdict, "the witness of {path}");
        }
        checked += 1;
    }
    assert!(checked > 100);
}

#[test]
#[ignore = "needs the corpus: set SHARDQUAKE_CORPUS to its folder"]
fn so_does_every_file_of_transactions_sets_counters_and_banks() {
    let corpus = PathBuf::from(std::env::var_os("SHARDQUAKE_CORPUS").expect("SHARDQUAKE_CORPUS"));
    let listing = std::fs::read_to_string(corpus.join("other-models.tsv")).unwrap();
    assert!(listing.lines().count() > 5);
    for line in listing.lines().skip(1) {
        let [path, flags, verdict] = line.split('\t').take(3).collect::<Vec<_>>()[..] else { panic!("{line}") };
        let flag = |name: &str| flags.split(' ').skip_while(|word| *word != name).nth(1);
        let mut options = Options::default();
        options.consistency = flag("--consistency").map(|level| level.parse().unwrap());
        options.allow_empty = flags.contains("--allow-empty");
        let check =
            |history: &History| checker::check(history, flag("--model").unwrap().parse().unwrap(), &options).unwrap();
        let history = History::read(corpus.join(path), None).unwrap_or_else(|error| panic!("{path}: {error}"));
        let report = check(&history);
        assert_eq!(report.verdict.to_string(), verdict, "{path}: {report}");
        for anomaly in &report.anomalies {
            assert_eq!(check(&history.witness(&anomaly.witness)).verdict, report.verdict, "the witness of {path}");
        }
    }
}
