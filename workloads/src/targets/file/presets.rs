//! The target files that come with Shardquake.

pub(super) struct Preset {
    pub name: &'static str,
    pub text: &'static str,
    /// The Cargo feature that has its client.
    pub feature: &'static str,
    pub is_built: bool,
}

macro_rules! preset {
    ($name:literal, $feature:literal) => {
        Preset {
            name: $name,
            text: include_str!(concat!("../../../presets/", $name, ".toml")),
            feature: $feature,
            is_built: cfg!(feature = $feature),
        }
    };
}

const PRESETS: &[Preset] = &[
    Preset { name: "consul", text: include_str!("../../../presets/consul.toml"), feature: "", is_built: true },
    preset!("etcd", "etcd"),
    preset!("etcd-single", "etcd"),
    preset!("etcd-serializable", "etcd"),
    preset!("mariadb", "mariadb"),
    preset!("mongodb", "mongodb"),
    preset!("mongodb-sharded", "mongodb"),
    preset!("nats", "nats"),
    preset!("nats-cluster", "nats"),
    preset!("postgres", "postgres"),
    preset!("postgres-standby-reads", "postgres"),
    preset!("redis", "redis"),
    preset!("redis-cluster", "redis"),
    preset!("redis-replicas", "redis"),
    preset!("redis-sentinel", "redis"),
    preset!("redis-streams", "redis"),
    preset!("zookeeper", "zookeeper"),
    preset!("zookeeper-local-reads", "zookeeper"),
    preset!("zookeeper-sequential", "zookeeper"),
];

pub(super) fn named(name: &str) -> Option<&'static Preset> {
    PRESETS.iter().find(|preset| preset.name == name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|preset| preset.name)
}
