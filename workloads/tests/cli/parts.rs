//! `--part` and `merge`.

use super::*;
use std::fs;

const MATRIX: &str = "matrix --workload append,register --nemesis none --seeds 2 --seed 5 --jobs 4 \
    --time-limit 1 --groups 1 --replicas 1 --concurrency 4 --rate 400";

fn names(batch: &Value) -> Vec<&str> {
    let mut names: Vec<&str> =
        batch["runs"].as_array().unwrap().iter().map(|run| run["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

#[test]
fn three_parts_merge_into_the_whole_and_what_is_amiss_is_named() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    let whole = json(0, root, &format!("{MATRIX} --out whole"));
    (1..=3).for_each(|part| drop(json(0, root, &format!("{MATRIX} --part {part}/3 --out p{part}"))));
    assert_eq!(names(&json(0, root, "merge p3 p1 p2 --out merged")), names(&whole));

    assert_eq!(
        json(2, root, "merge p1 never-ran p3 --out lacking")["missing"],
        serde_json::json!(["part 2/3 is missing"])
    );
    assert!(fs::read_to_string(root.join("lacking/junit.xml")).unwrap().contains(r#"errors="1""#));
    json(2, root, "merge lacking");
    refused(root, "merge p1 p2 p3 p2", "part 2/3 is given twice");
    refused(root, "merge p1 whole", "different numbers of parts");
    refused(root, "merge nowhere", "is not the folder of a part");
    edit(&root.join("p2/batch.json"), r#""is_finished":true"#, r#""is_finished":false"#);
    assert_eq!(json(2, root, "merge p1 p2 p3")["missing"][0], "part 2/3 did not finish");
    edit(&root.join("p2/batch.json"), r#""rate":400"#, r#""rate":300"#);
    refused(root, "merge p1 p2 p3", "rate is 400.0 in one and 300.0 in the other");
    refused(root, "matrix --part 4/3", "expected K/N");

    (1..=3).for_each(|part| fs::remove_dir_all(root.join(format!("p{part}"))).unwrap());
    fs::rename(root.join("merged"), root.join("moved")).unwrap();
    let index = fs::read_to_string(root.join("moved/index.html")).unwrap();
    for name in names(&whole) {
        assert!(index.contains(&format!(r#"href="./{name}/report.html""#)));
        json(0, root, &format!("check moved/{name}"));
    }
}
