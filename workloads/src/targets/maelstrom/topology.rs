//! The neighbours that the broadcast workload suggests.

use serde_json::{Map, Value};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Topology {
    Grid,
    Line,
    Total,
    Tree,
    Tree2,
    Tree3,
    Tree4,
}

impl Topology {
    /// For `low < high`, of `count` nodes.
    fn joins(self, low: usize, high: usize, count: usize) -> bool {
        let side = (count - 1).isqrt() + 1;
        let is_parent = |children: usize| low == (high - 1) / children;
        match self {
            Topology::Grid => high == low + side || (high == low + 1 && !high.is_multiple_of(side)),
            Topology::Line => high == low + 1,
            Topology::Total => true,
            Topology::Tree | Topology::Tree2 => is_parent(2),
            Topology::Tree3 => is_parent(3),
            Topology::Tree4 => is_parent(4),
        }
    }

    /// Each node's neighbours.
    pub fn of(self, nodes: &[String]) -> Value {
        let neighbours = |one: usize| {
            let is_joined = |&other: &usize| other != one && self.joins(one.min(other), one.max(other), nodes.len());
            (0..nodes.len()).filter(is_joined).map(|other| &*nodes[other]).collect::<Value>()
        };
        nodes.iter().enumerate().map(|(place, node)| (node.clone(), neighbours(place))).collect::<Map<_, _>>().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_shape_joins_the_right_nodes() {
        let nodes = ["a", "b", "c", "d", "e"].map(String::from);
        let grid = json!({"a": ["b", "d"], "b": ["a", "c", "e"], "c": ["b"], "d": ["a", "e"], "e": ["b", "d"]});
        assert_eq!(Topology::Grid.of(&nodes), grid);
        assert_eq!(Topology::Line.of(&nodes)["c"], json!(["b", "d"]));
        assert_eq!(Topology::Tree.of(&nodes)["b"], json!(["a", "d", "e"]));
        assert_eq!(Topology::Tree4.of(&nodes)["a"], Topology::Total.of(&nodes)["a"]);
        assert_eq!(Topology::Grid.of(&nodes[..1]), json!({"a": []}));
    }
}
